"""All that enters a room, and all that leaves it.

A *seat* is the number of one stay of one client. A record with a `question` number gets exactly one `Reply` with that
number, whatever becomes of the room. What passes between a client and a room holds only plain values and messages,
so it can cross to another node as it is.
"""

from __future__ import annotations

from asyncio import Task
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextvars import Context
from enum import StrEnum
from typing import Any, NamedTuple, TypeAlias

from jobserver.wire import Message, Problem

Data: TypeAlias = dict[Any, Any]

INTERNAL_ERROR = Problem("internal_error", "the room failed at that; the server's log has the cause")
ROOM_GONE = Problem("room_gone", "")  # never shown: nothing was done, and the asker looks the room up again
NOT_MATCHING = Problem("room_full", "every match that was tried had filled or begun; try again")


# The reasons of evictions for which no `on_leave` has run.
LOST = "lost"  # the room's node is gone, or going
UNSAVED = "unsaved"  # a saved room could not commit
TAKEN = "taken"  # another process has loaded a saved room, and committed

RETURN_SECONDS = 15  # how long a client looks for a saved room that it has lost, and how long that waits for it


class LeaveReason(StrEnum):
    QUIT = "quit"
    MOVED = "moved"
    KICKED = "kicked"
    DROPPED = "dropped"
    CLOSED = "closed"


# Questions


class Admit(NamedTuple):
    """Asks for a seat, and is answered with the room's `max_rate` and `resume_timeout`. `Leave` gives it up."""

    question: int
    seat: int
    session_id: int
    name: str
    data: Data
    user_id: str | None
    address: str
    connected: bool
    matched: bool  # it comes by /match


class Enter(NamedTuple):
    """It has left its old room with this data, and takes its seat. `balance` is that of its `Allowance`."""

    question: int
    seat: int
    name: str
    data: Data
    greeting: str
    balance: list[float] | None
    address: str
    connected: bool


class Settle(NamedTuple):
    """Answered with the session's data, once its lines have run and their output has been written."""

    question: int
    seat: int


class Leave(NamedTuple):
    """Answered with the data that travels on. Its `question` is 0 if the client's node is out of reach."""

    question: int
    seat: int
    reason: str


class Call(NamedTuple):
    """A `call_room`, which needs no seat. Answered with its `Ending`."""

    question: int
    target: str
    method: str
    args: list[Any]
    create: bool
    request_id: str | None = None


class Hold(NamedTuple):
    """Counts a task in (1) or out (-1) of those that keep a saved room awake."""

    question: int
    change: int


class Recall(NamedTuple):
    """Asks a saved room about a seat that was lost, or about a user.

    Answered with the data as committed; with True for a user who has dropped out of it; or with None.
    """

    question: int
    seat: int
    user_id: str | None


# What a member says. If the room has sent it away meanwhile, the record comes out again, unrun.


class Line(NamedTuple):
    seat: int
    text: str


class GamePacket(NamedTuple):
    seat: int
    packet_id: int
    payload: bytes


class Who(NamedTuple):
    seat: int


class Help(NamedTuple):
    seat: int
    commands: str  # what the room's own help is added to


class Echo(NamedTuple):
    """Has the room send this back, behind the output of earlier lines. The gate sets `at_once` if there is none."""

    seat: int
    text: str
    at_once: bool = False


# What happens to a member


class Rename(NamedTuple):
    seat: int
    name: str


class Dropped(NamedTuple):
    """It has no connection, and keeps its seat for now."""

    seat: int


class Returned(NamedTuple):
    """It has a connection again. If that is `fresh`, it has missed what was sent meanwhile."""

    seat: int
    address: str
    fresh: bool


# What the game does. Inside a job that takes effect at once; from anywhere else it enters like any other record.


class Send(NamedTuple):
    """Written with the next `Write`; or now, if `at_once` or to someone who is not a member."""

    seat: int
    message: Message
    at_once: bool = False


class Broadcast(NamedTuple):
    message: Message
    skip: int | None


class Kick(NamedTuple):
    seat: int
    reason: str


class Move(NamedTuple):
    seat: int
    target: str


class Charge(NamedTuple):
    """`session.afford` has spent a line of this size."""

    seat: int
    size: int


class Close(NamedTuple):
    notice: str


class Matching(NamedTuple):
    wanted: bool


class Push(NamedTuple):
    fn: Callable[..., object]
    args: tuple[Any, ...]
    result: Future[Any] | None


class Spawn(NamedTuple):
    awaitable: Awaitable[Any]
    then: Callable[[Task[Any]], object] | None
    context: Context


# What the server and the clocks do


class SpawnDone(NamedTuple):
    spawn: Spawn  # one that has a `then`
    task: Task[Any]


class Deliver(NamedTuple):
    """A post for a saved room, as the store has it."""

    number: int
    body: bytes
    sender: str = ""
    tries: int = 0  # that have failed
    held_until: int | None = None  # the date at which an earlier post from its sender is tried again
    last: bool = True  # of those that come together; they run once it has come


class Stop(NamedTuple):
    """Closes the room, the lobby too, without waiting for a flush. With `halt`, not even the queued jobs run.

    A saved room runs no hooks for it. It commits, unless it is to halt.
    """

    notice: str
    halt: bool = False


class Flush(NamedTuple):
    """Ends a turn that is on the grid. Posting one asks for such a turn now."""


class CatchUp(NamedTuple):
    """Ends a turn between flushes. Posting one asks for such a turn."""


class Jump(NamedTuple):
    """The room's clock skips to this time, as it is too far behind to visit every moment."""

    time: float


class Away(NamedTuple):
    """A saved room was asleep or stalled. Its saved jobs catch up to this date at time 0, and then to this time."""

    start: int
    time: float


class DateStep(NamedTuple):
    """The system clock was stepped. `start` is the room's new date at time 0."""

    start: int


class TimerChanged(NamedTuple):
    """Something outside the room's jobs has scheduled, cancelled or paused. That is done already.

    It changes nothing, but marks where the room's records alone no longer say what it does.
    """


# What only comes out


class Reply(NamedTuple):
    question: int
    value: Any = None
    problem: Problem | None = None


class Entered(NamedTuple):
    """It gets the broadcasts from here on."""

    seat: int


class Stood(NamedTuple):
    """It gets no more broadcasts, and what waits for it is written now."""

    seat: int


class Kept(NamedTuple):
    """A saved room has committed this as the session's data. The client goes on with it if the room is lost."""

    seat: int
    data: Data


class Evicted(NamedTuple):
    """The room has ended this stay. With no data, the client keeps what it came with."""

    seat: int
    reason: str
    data: Data | None


class Write(NamedTuple):
    """Write what has been sent, once to each member."""


class Outcome(NamedTuple):
    """Of a `room.call`."""

    result: Future[Any]
    value: object
    error: BaseException | None


class Posted(NamedTuple):
    """Tells of a `room.post`. The post itself goes with the commit."""

    room: str
    method: str
    args: list[Any]


class TaskQueued(NamedTuple):
    """Likewise, of a `room.run_task`."""

    method: str
    args: list[Any]


class Vacancy(NamedTuple):
    """How many seats are taken in a room that /match may fill. None if it may not."""

    taken: int | None


class Closed(NamedTuple):
    """`on_close` has run."""


Question: TypeAlias = Admit | Enter | Settle | Leave | Call | Hold | Recall
Said: TypeAlias = Line | GamePacket | Who | Help | Echo
News: TypeAlias = Rename | Dropped | Returned
Act: TypeAlias = Send | Broadcast | Kick | Move | Charge | Close | Matching | Push | Spawn
Timing: TypeAlias = Flush | CatchUp | Jump | Away | DateStep | TimerChanged
Input: TypeAlias = Question | Said | News | Act | SpawnDone | Deliver | Stop | Timing

ForSeat: TypeAlias = Entered | Stood | Send | Move | Charge | Kept | Evicted | Said
Output: TypeAlias = ForSeat | Reply | Broadcast | Write | Spawn | Outcome | Posted | TaskQueued | Vacancy | Closed
