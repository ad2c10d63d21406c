"""A `ManualTimer` in a loop of your own, with no asyncio, as in pygame."""

import time
from collections.abc import Generator

from jobserver import ManualTimer

timer = ManualTimer()


def fuse() -> Generator[float, None, None]:
    for count in (3, 2, 1):
        print(f"{timer.now:.1f} s: {count}")
        yield 0.3
    print(f"{timer.now:.1f} s: boom")


timer.script(fuse())
last = time.monotonic()
while timer.pending:
    time.sleep(1 / 60)  # read input and draw here
    now = time.monotonic()
    timer.advance(now - last)  # each job sees its own time, however long the frame took
    last = now
