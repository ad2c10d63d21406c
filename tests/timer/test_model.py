"""A tree of timers against a naive model, with calls made from inside jobs too.

The model keeps one list of jobs and exact fractions. The order across timers within one moment is left open, so
the model follows the real timer: each real run must be one that the model allows just then, and after a step
nothing that the model holds may be overdue.
"""

from dataclasses import dataclass
from fractions import Fraction
from itertools import count

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from jobserver import ManualTimer

index = st.integers(0, 7)
delay = st.integers(0, 12).map(lambda quarters: Fraction(quarters, 4))
key = st.sampled_from([None, None, "a", "b"])
plain_call = st.one_of(
    st.tuples(st.just("after"), index, delay, key, st.none()),
    st.tuples(st.just("cancel"), index),
    st.tuples(st.just("reschedule"), index, delay.filter(bool)),
    st.tuples(st.sampled_from(["child", "pause", "resume", "resume", "clear"]), index),
    st.tuples(st.just("scale"), index, st.sampled_from([Fraction(1, 2), 1, 2])),
)
call = st.one_of(
    plain_call,
    st.tuples(st.just("after"), index, delay, key, plain_call),
    st.tuples(st.just("every"), index, delay.filter(bool), key, st.none() | plain_call, st.integers(1, 4)),
)


@dataclass(eq=False)
class Clock:
    real: object
    parent: object = None
    now: Fraction = Fraction(0)
    scale: Fraction = Fraction(1)
    paused: bool = False

    def speed(self):
        return 0 if self.paused else self.scale * (self.parent.speed() if self.parent else 1)

    def within(self, other):
        return self is other or (self.parent is not None and self.parent.within(other))


@dataclass(eq=False)
class Entry:
    clock: Clock
    due: Fraction
    order: object  # None once rescheduled: its place in a tie is then open
    key: object
    inside: object
    interval: object = None
    left: int = 1
    real: object = None


class Timers(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.root = ManualTimer()
        self.time = Fraction(0)
        self.clocks = [Clock(self.root.child())]
        self.entries, self.orders = [], count()

    def pass_time(self):
        now = Fraction(self.root.now).limit_denominator(512)
        for clock in self.clocks:
            clock.now += (now - self.time) * clock.speed()
        self.time = now

    def ran(self, entry):
        self.pass_time()
        assert entry in self.entries and entry.clock.speed() and entry.due == entry.clock.now
        rivals = [other for other in self.entries if other.clock is entry.clock and other.order is not None]
        assert entry.order is None or min(rivals, key=lambda other: (other.due, other.order)) is entry
        entry.left -= 1
        if entry.interval:
            entry.due, entry.order = entry.due + entry.interval, next(self.orders)
        due = entry.due
        if entry.inside:
            inside = entry.inside
            entry.inside = inside if entry.interval else None
            self.make(inside)
        if entry in self.entries and entry.left <= 0 and (entry.interval or entry.due == due):
            self.entries.remove(entry)

    @rule(call=call)
    def make(self, call):
        name, number, *arguments = call
        clock = self.clocks[number % len(self.clocks)]
        if name in ("after", "every"):
            self.schedule(clock, name == "every", *arguments)
        elif name == "child" and len(self.clocks) < 5:
            self.clocks.append(Clock(clock.real.child(), clock))
        elif name in ("pause", "resume"):
            getattr(clock.real, name)()
            clock.paused = name == "pause"
        elif name == "scale":
            clock.real.scale = clock.scale = arguments[0]
        elif name == "clear":
            clock.real.clear()
            self.entries = [entry for entry in self.entries if not entry.clock.within(clock)]
        elif name == "cancel" and self.entries:
            assert self.entries.pop(number % len(self.entries)).real.cancel()
        elif name == "reschedule" and self.entries:
            entry = self.entries[number % len(self.entries)]
            entry.real.reschedule(arguments[0])
            entry.due, entry.order = entry.clock.now + arguments[0], None

    def schedule(self, clock, repeat, delay, key, inside, times=1):
        entry = Entry(clock, clock.now + delay, next(self.orders), key, inside, delay if repeat else None, times)
        for old in [other for other in self.entries if key and (other.clock, other.key) == (clock, key)]:
            self.entries.remove(old)
            if repeat and old.interval == delay:
                entry.due, entry.order = old.due, old.order
        self.entries.append(entry)
        if repeat:
            entry.real = clock.real.every(delay, self.ran, entry, times=times, key=key)
        else:
            entry.real = clock.real.after(delay, self.ran, entry, key=key)

    @rule(seconds=delay)
    def advance(self, seconds):
        self.root.advance(seconds)
        self.pass_time()
        assert not [entry for entry in self.entries if entry.clock.speed() and entry.due <= entry.clock.now]

    @invariant()
    def both_agree(self):
        for clock in self.clocks:
            assert abs(clock.real.now - clock.now) < 2e-6
            assert clock.real.pending == sum(entry.clock.within(clock) for entry in self.entries)
        for entry in self.entries:
            assert entry.real.active
            assert abs(entry.real.remaining - (entry.due - entry.clock.now)) < 2e-6
            if entry.key:
                assert entry.clock.real.remaining(entry.key) == entry.real.remaining


TestTimers = Timers.TestCase
TestTimers.settings = settings(max_examples=150, stateful_step_count=60)
