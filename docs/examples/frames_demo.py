"""1,000 random delayed jobs beside a 60 FPS loop that changes pace and is overloaded. Takes [seconds per stage]."""

import asyncio
import random
import sys
import time
from collections.abc import Generator

from jobserver import FrameLoop, JobTimer

JOBS = 1000
STAGES = [("60 FPS", 60, 0.0), ("30 FPS", 30, 0.0), ("slow render", 60, 0.03), ("stalls", 60, 0.1), ("60 FPS", 60, 0.0)]


class Demo:
    def __init__(self, timer: JobTimer, stage_seconds: float) -> None:
        self.stage, self.render_takes, self.game_time = "", 0.0, 0.0
        self.lateness: list[float] = []
        self.done = asyncio.Event()
        self.frames = FrameLoop(timer, fps=60, update=self.update, render=self.render)
        for _ in range(JOBS):
            delay = random.uniform(0, stage_seconds * len(STAGES) * 0.95)
            timer.after(delay, self.job, time.monotonic() + delay)
        timer.script(self.direct(stage_seconds))
        timer.every(0.1 if sys.stdout.isatty() else stage_seconds / 2, self.show)

    def direct(self, seconds: float) -> Generator[float, None, None]:
        for stage in STAGES:
            self.stage, self.frames.fps, self.render_takes = stage
            yield seconds
            self.show(end="\n")
        self.done.set()

    def update(self, dt: float) -> None:
        self.game_time += dt

    def render(self) -> None:
        time.sleep(self.render_takes)

    def job(self, due: float) -> None:
        self.lateness.append(time.monotonic() - due)

    def show(self, end: str = "\r" if sys.stdout.isatty() else "\n") -> None:
        frames, stats = self.frames, self.frames.stats()
        print(
            f"{self.stage:<11} {frames.measured_fps:3.0f} FPS  lag {frames.lag * 1000:4.1f} ms  "
            f"skipped {stats.skipped_renders:3}  dropped {stats.dropped_frames:3}  jobs {len(self.lateness):4}",
            end=end,
            flush=True,
        )


async def main(stage_seconds: float) -> None:
    async with JobTimer() as timer:
        demo = Demo(timer, stage_seconds)
        await demo.done.wait()
    print(f"{len(demo.lateness)} jobs ran, {sum(late < 0 for late in demo.lateness)} early.")
    print(f"Game time is {demo.game_time:.2f} s, and real time {timer.now:.2f} s.")


if __name__ == "__main__":
    asyncio.run(main(float(sys.argv[1]) if sys.argv[1:] else 2))
