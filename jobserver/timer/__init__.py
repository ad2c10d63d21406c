"""Time: jobs, repeats, scripts, child timers and frames. Usable without the rest of the package."""

from jobserver.timer._frames import FrameLoop
from jobserver.timer._job import Job
from jobserver.timer._manual import ManualTimer
from jobserver.timer._realtime import JobTimer
from jobserver.timer._timer import Timer

__all__ = ["FrameLoop", "Job", "JobTimer", "ManualTimer", "Timer"]
