import pytest

from jobserver import FrameLoop, ManualTimer


class Game:
    def __init__(self, fps=10, update_takes=0):
        self.timer, self.calls, self.update_takes = ManualTimer(), [], update_takes
        self.frames = FrameLoop(self.timer, fps=fps, update=self.update, render=lambda: self.calls.append("render"))

    def update(self, dt):
        self.calls.append(round(dt, 9))
        self.timer.jump(self.update_takes)


def test_frames_lie_on_a_grid_that_starts_one_frame_in():
    game = Game(fps=60)
    assert game.timer.flush() == 0
    game.timer.advance(10)
    assert game.calls == [round(1 / 60, 9), "render"] * 600
    assert (game.frames.fps, game.frames.frame_time, game.frames.measured_fps, game.frames.lag) == (60, 1 / 60, 60, 0)


@pytest.mark.parametrize(
    ("stall", "calls", "dropped"),
    [
        (0.19, [0.1, "render"], 0),
        (0.2, [0.1, 0.1, "render"], 0),
        (0.3, [0.2, 0.1, "render"], 1),
        (1e7, [1e7 - 0.1, 0.1, "render"], 10**8 - 2),
    ],
)
def test_a_late_frame_skips_its_render_and_a_later_one_is_dropped(stall, calls, dropped):
    game = Game()
    other = game.timer.after(0.1, int)
    game.timer.jump(stall)
    game.timer.flush()
    assert (game.calls, game.frames.stats().dropped_frames, other.active) == (calls, dropped, False)


def test_lag_is_how_late_the_last_frame_began():
    game = Game()
    game.timer.jump(0.13)
    game.timer.flush()
    assert game.frames.lag == 0.03


def test_lasting_overload_still_renders_after_five_updates_without():
    game = Game(update_takes=0.35)
    game.timer.advance(20)
    pattern = "".join("r" if call == "render" else "u" for call in game.calls)
    assert pattern.startswith("ur" + "uuuuuur" * 5)
    stats = game.frames.stats()
    assert stats.updates == stats.renders + stats.skipped_renders
    assert sum(call for call in game.calls if call != "render") == pytest.approx(
        (stats.updates + stats.dropped_frames) / 10
    )


@pytest.mark.parametrize(("fps", "next_frame"), [(20, 0.15), (2, 0.6)])
def test_a_change_of_fps_counts_from_the_last_frame(fps, next_frame):
    game, seen = Game(), []
    game.timer.advance(0.12)
    game.frames.fps = fps
    game.frames.after_frames(1, lambda: seen.append(game.timer.now))
    game.timer.advance(1)
    assert (seen, game.calls[2]) == ([next_frame], 1 / fps)


def test_after_frames_counts_updates_and_ends_with_the_loop():
    game = Game()
    job = game.frames.after_frames(2, game.calls.append, "job")
    game.frames.after_frames(1, pytest.fail).cancel()
    never = game.frames.after_frames(99, pytest.fail)
    assert job.remaining == pytest.approx(0.2)
    game.timer.jump(5)
    game.timer.flush()
    assert game.calls == [4.9, 0.1, "render", "job"]
    game.frames.stop()
    assert (never.active, game.timer.pending) == (False, 0)


@pytest.mark.parametrize("fps", [0, -1, float("nan"), 1001])
def test_a_bad_fps_is_refused(fps):
    with pytest.raises(ValueError, match="fps"):
        Game(fps)
