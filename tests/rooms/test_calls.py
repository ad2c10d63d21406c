"""What `call_room` reaches, and what its caller gets."""

import functools
import math
from contextvars import ContextVar
from datetime import date

import pytest

from jobserver import CallError, Room
from jobserver.testing import Sim


class Ledger:
    def audit(self):
        return "from a mixin"


class Village(Ledger, Room):
    empty_timeout = math.inf
    Part = dict

    def __init__(self, name):
        super().__init__(name)
        self.store, self.heard, self.helper = [], [], print

    def keep(self, thing):
        self.store.append(thing)
        return self.store

    def run(self, code):
        return eval(code, {"room": self, "CallError": CallError})

    def refuse(self, *fields):
        self.keep("paid")
        raise CallError(*fields)

    def on_message(self, session, text):
        self.heard.append((text, self.timer.now))

    def _secret(self):
        pass

    @property
    def gold(self):
        pytest.fail("a property must not be run")

    @functools.cache  # noqa: B019
    def cached(self):
        return "cached"

    @staticmethod
    def static():
        return "static"

    @classmethod
    def kind(cls):
        return cls.__name__

    async def slow(self):
        pass


@pytest.fixture
def sim(new_sim):
    with new_sim({"village": Village, "plain": Room}) as sim:
        yield sim


def error_of(sim, *request, **options):
    with pytest.raises(CallError) as caught:
        sim.call_room(*request, **options)
    return caught.value


def test_a_call_makes_its_room_and_copies_arguments_and_result(sim):
    thing = {"밭": (1, {date(2000, 1, 2)})}
    result = sim.call_room("village:42", "keep", thing)
    assert result == [thing]
    thing.clear(), result.clear()
    assert sim.call_room("42", "keep", None) == [{"밭": (1, {date(2000, 1, 2)})}, None]


def test_a_call_runs_at_once_behind_earlier_lines_and_its_output_waits_for_the_flush(sim):
    ann = sim.connect(room="42")
    sim.advance(0.05)
    ann.send("hi")
    sim.advance(0.05)
    assert sim.call_room("42", "run", "room.broadcast('news') or (room.heard, room.timer.now)") == ([("hi", 0.05)], 0.1)
    assert ann.read() == []
    sim.advance(0.15)
    assert ann.read() == ["news"]


@pytest.mark.parametrize(
    ("target", "create"),
    [
        ("42", True),
        (":42", True),
        ("42", None),
        ("village:42", False),
        ("golf:42", True),
        ("village:a b", True),
        ("village:t", True),
    ],
)
def test_a_room_that_is_not_there_and_may_not_be_made(sim, target, create):
    sim.connect(room="plain:t")
    assert error_of(sim, target, "keep", 1, create=create).code == "no_room"
    assert list(sim.rooms) == ["t"]


@pytest.mark.parametrize("method", ["audit", "cached", "static", "kind"])
def test_any_sort_of_method_that_the_game_defines_is_reached(sim, method):
    assert sim.call_room("village:42", method) in ("from a mixin", "cached", "static", "Village")


@pytest.mark.parametrize(
    "method",
    [
        *("nothing", "", "_secret", "__init__", "on_message", "on_name_changed", "close", "broadcast", "call_room"),
        *("gold", "rng", "store", "helper", "Part", "empty_timeout", "timer.clear"),
    ],
)
def test_nothing_else_is_reached_and_trying_leaves_no_room_behind(sim, method):
    error = error_of(sim, "village:42", method)
    assert (error.code, repr(method) in error.text, list(sim.rooms)) == ("failed", True, [])


@pytest.mark.parametrize("fields", [("no_gold",), ("no_gold", "금이 부족합니다"), ("room_gone",), ("",)])
def test_a_methods_own_call_error_arrives_as_it_is_and_nothing_is_undone_or_repeated(sim, fields):
    error = error_of(sim, "village:42", "refuse", *fields)
    assert (error.code, error.text) == (*fields, "")[:2]
    assert sim.rooms["42"].store == ["paid"]
    sim.advance(1)  # would raise an error that had been reported


@pytest.mark.parametrize(
    ("call", "text"),
    [
        (("run", "1 / 0"), "ZeroDivisionError: division by zero"),
        (("run", "[room]"), "TypeError: the result[0] is of the type Village, which is not plain"),
        (("keep",), "TypeError: Village.keep() missing 1 required"),
        (("slow",), "TypeError: a room's job must be a plain def"),
    ],
)
def test_any_other_error_is_a_failure_with_its_type_and_message(sim, call, text):
    error = error_of(sim, "village:42", *call)
    assert (error.code, error.text[: len(text)]) == ("failed", text)
    assert text.startswith(type(error.__cause__).__name__)


@pytest.mark.parametrize(
    ("request_", "complaint"),
    [
        (("village:42", "keep", [object()]), r"args\[0\]\[0\] is of the type object"),
        (("village:42", Village.keep), "method's name, as in 'keep'"),
        ((42, "keep"), "target must be a str"),
    ],
)
def test_bad_arguments_fail_at_the_call(sim, request_, complaint):
    with pytest.raises(TypeError, match=complaint):
        sim.call_room(*request_)
    assert not sim.rooms


def test_a_call_behind_a_closing_line_runs_once_in_a_new_room(sim):
    sim.call_room("village:42", "keep", "old")
    first = sim.rooms["42"]
    first.close()
    assert sim.call_room("village:42", "keep", "new") == ["new"]
    assert first.store == ["old"]


def test_a_room_that_always_closes_first_is_unavailable(new_sim):
    class Shy(Village):
        def __init__(self, name):
            super().__init__(name)
            self.close()

    with new_sim(Shy) as sim:
        assert error_of(sim, "shy:42", "keep", 1).code == "unavailable"


async def test_a_room_calls_another_or_itself_through_spawn_with_its_arguments_as_they_were(sim):
    sim.call_room("village:a", "keep", "gold")
    room, endings = sim.rooms["a"], []

    def send(target):
        gift = ["gem"]
        room.spawn(
            room.call_room(target, "keep", gift), then=lambda task: endings.append(task.exception() or task.result())
        )
        gift.clear()

    for target in ("village:b", "a", "nowhere"):
        room.push(send, target)
        await sim.settle()
    assert endings[:2] == [[["gem"]], ["gold", ["gem"]]]
    assert endings[2].code == "no_room"


def test_a_callers_context_variables_do_not_reach_the_rooms_jobs(sim):
    sim.connect(room="42")
    transaction = ContextVar("transaction", default=None)
    sim.rooms["42"].peek = transaction.get
    transaction.set("the caller's")
    assert sim.call_room("42", "run", "room.peek()") is None


def test_a_job_cannot_use_the_sims_own_call():
    class Cheat(Room):
        def on_join(self, session):
            sim.call_room("r1", "anything")

    with Sim(Cheat) as sim, pytest.raises(RuntimeError, match="spawn"):
        sim.connect()
