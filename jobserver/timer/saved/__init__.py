"""A tree of timers that can be written down, and set going again in another process."""
