"""A saved room's gate. It loads the room as it opens, and each turn ends with a look at what has changed."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING

from jobserver.rooms import CLOSED, STALL_MICROS, Host, World, attempt, discard, records
from jobserver.saved._absent import Absent, as_absent
from jobserver.saved._changes import Changes, check_size
from jobserver.saved._commits import NOT_SAVED, Commits
from jobserver.saved._core import SavedCore
from jobserver.saved._format import Save, pack_post
from jobserver.saved._methods import Methods
from jobserver.saved._vault import Post, Vault
from jobserver.timer import SavedClock, checks
from jobserver.wire import Problem

if TYPE_CHECKING:
    from jobserver.rooms import Room
    from jobserver.saved._room import SavedRoom

WAYS_TO_SLEEP = ("wake", "catch_up", "pause")
LONG_CATCH_UP_SECONDS = 5
DESERTED = Problem("refused", "nobody in that match is connected")
CATCHING_UP = Problem("unavailable", "that room is still running the jobs that it has missed; try again shortly")


def check_options(room: SavedRoom | type[SavedRoom], title: str) -> None:
    if checks.count(f"{title}.version", room.version) >= 2**63:
        raise ValueError(f"{title}.version must be below 2**63")
    if room.while_asleep not in WAYS_TO_SLEEP:
        raise ValueError(f"{title}.while_asleep must be 'wake', 'catch_up' or 'pause', not {room.while_asleep!r}")


class SavedRunner(Host):
    clock: SavedClock
    core: SavedCore
    vault: Vault
    _changes: Changes
    _core_type = SavedCore
    _spawns_at_once = False

    def __init__(self, room: SavedRoom, name: str) -> None:
        self._room, self._methods = room, Methods(room)
        super().__init__(room, name)
        self._loaded_at: float | None = None  # until its first turn
        self._releasing, self._turn_began = False, 0.0
        if (vault := self.opening.origin) is not None:
            self.vault, self._commits = vault, Commits(vault)
            self.core.before_shut = partial(self._note_change, last=True)
            self.core.on_jump = vault.report_jump
            if vault.loaded is not None:
                self.clock.resume(vault.loaded.time, vault.loaded.clock)

    def _clock_type(self, room: Room) -> Callable[..., SavedClock]:
        return partial(SavedClock, self._methods)

    # Coming into memory

    def open(self, world: World, interval: float) -> None:
        """Raises if it can't be loaded. Nothing has left it then."""
        loaded, self.vault.loaded = self.vault.loaded, None
        self._methods.ready = True
        self.clock.wake()
        try:
            check_options(self._room, type(self._room).__name__)
            version, while_asleep = int(self._room.version), self._room.while_asleep
            if loaded is None:
                self._run_hook(self._room.on_create)
            else:
                self._restore(loaded, version)
            self._run_hook(self._room.on_load)
        except BaseException:
            discard([*self.core.output, *self.queued])
            raise
        finally:
            self.clock.rest()
        self._changes = Changes(self.core, version, while_asleep, self.vault.max_bytes, loaded)
        self.clock.steady = self.vault.steady if while_asleep == "pause" else None
        super().open(world, interval)
        self._loaded_at = None if loaded is None else self.clock.present()
        self._want_flush()  # so that it commits or closes, even if whoever wanted it has gone

    def _restore(self, save: Save, version: int) -> None:
        room, title = self._room, type(self._room).__name__
        if save.version > version:
            raise ValueError(f"the save is of version {save.version}, which is newer than {title}'s {version}")
        room.state.clear()  # in place, as `__init__` may have given it to others
        room.state.update(save.state)
        self.clock.restore(save.clock)
        self.core.matching.wanted = save.matching
        members = [as_absent(each, self.vault.missed_since, self.vault.start_date) for each in save.members]
        self.core.resume(Absent(members, save.dropped, may_return=self.vault.members_may_return))
        if save.version < version:
            self._run_hook(room.on_migrate, save.version)
        try:
            self.clock.check_jobs()
        except (AttributeError, TypeError) as error:
            raise type(error)(
                f"{title} can't run the save's jobs: {error}; "
                "put the old method back, or raise version and replace those jobs in on_migrate"
            ) from None

    def _run_hook(self, hook: Callable[..., object], *args: object) -> None:
        checks.plain_result("a hook", result := hook(*args))
        if isinstance(result, dict) and result is not self._room.state:
            raise TypeError("a hook has returned a dict, which nothing reads; assign it to self.state")

    def _set_clock(self, now: float, *, stalled: bool) -> None:
        clock, loaded_at, self._loaded_at = self.clock, self._loaded_at, None
        self._turn_began = monotonic()
        start = clock.date_step(now) if clock.steady else None
        if start is not None and (loaded_at is not None or start - clock.start > STALL_MICROS):
            self._apply(clock.time, records.Away(start, clock.time))
            return
        super()._set_clock(now, stalled=False)
        if loaded_at is not None or (stalled and not self._pace.behind):
            self._apply(clock.time, records.Away(clock.start, now if loaded_at is None else loaded_at))

    def _pause(self, flushing: bool) -> Iterator[None]:
        if self.core.is_catching_up and monotonic() > self._turn_began + LONG_CATCH_UP_SECONDS:
            yield from self._drain(self._turn_newcomers_away())
        yield from super()._pause(flushing)

    def _turn_newcomers_away(self) -> list[records.Output]:
        """These answers tell nothing of the room's state, so they wait for no commit."""
        replies: list[records.Output] = []
        for at, (time, record) in enumerate(self._inbox.copy()):
            if isinstance(record, records.Admit | records.Call | records.Recall):
                self._inbox[at] = time, records.TimerChanged()  # which does nothing; the turn has counted its records
                replies.append(records.Reply(record.question, None, CATCHING_UP))
        return replies

    # What enters

    def post(self, record: records.Input) -> None:
        match record:
            case records.Stop(halt=True):
                self.abandon(records.LOST)
                return
            case records.Leave(reason=records.LeaveReason.CLOSED) if self.world.stopping:
                super().post(records.Stop(""))  # a shutdown is no reason to run `on_leave`
            case records.Admit(matched=True) if self.core.is_deserted:  # by an offer that has outlived its node
                self.world.scheduler.run(self._drain([records.Reply(record.question, None, DESERTED)]))
                return
            case records.TimerChanged() if self.has_opened:
                self._want_flush()
        super().post(record)

    def send_post(self, posted: records.Posted) -> None:
        """Not through the inbox, as it must be in the same commit as whatever was changed with it."""
        post = Post(posted.room, pack_post(posted.method, posted.args))
        check_size("the post", post.body, self.vault.max_bytes)
        self.core.posts.append(post)
        if self.clock.running:
            self.core.output.append(posted)
        else:
            self._want_flush()

    @property
    def takes_posts(self) -> bool:
        return not (self.core.ended or self.core.refuses_posts or self._commits.lost)

    @property
    def is_loading(self) -> bool:
        """Whether its `__init__` is running."""
        return not self._methods.ready

    def _ring(self) -> None:
        if self.clock.present() < self._grid.flush_at - 1.5:  # its clock has stood still, so the alarm is spent early
            self._grid.clear()
        super()._ring()

    # What leaves

    def committed(self) -> None:
        self._commits.committed()
        self._hand_on([])
        self.world.scheduler.run(self._release(), self.meter)

    def abandon(self, eviction: str) -> None:
        """Stop the room. If it was taken, the commit under way has not happened, so questions may be asked anew."""
        self._commits.stop(eviction, records.ROOM_GONE if eviction == records.TAKEN else NOT_SAVED)
        self._commits.abandon()
        super().post(records.Stop("", halt=True))

    def _drain_output(self, flushed: bool) -> Iterator[None]:
        if not self.jobs.waiting:  # what a job has pushed can't be saved, so it must run before the commit
            if self.core.state is not CLOSED:
                self._note_change(last=False)
            self._hand_on(self._take_output(flushed))
        yield from self._release()

    def _hand_on(self, output: list[records.Output]) -> None:
        if not self.core.exists:  # it will be created again
            discard(output)
            output = [record for record in output if type(record) is not records.Spawn]
        self._commits.hold(output)

    def _release(self) -> Iterator[None]:
        if self._releasing:
            return
        self._releasing = True
        try:
            while output := self._commits.ready:
                self._commits.ready = []
                yield from self._drain(output)
        finally:
            self._releasing = False

    def _note_change(self, *, last: bool) -> None:
        if self.core.exists and not self._commits.lost:
            change, error = attempt(lambda: self._changes.take(self._room.state, last))
            if error is not None:
                self._commits.stop(records.UNSAVED)
                self.vault.report(error)
                if not last:
                    super().post(records.Stop("", halt=True))
            elif change is not None:
                self._commits.note(change)
