"""What records do to a saved room, where that differs: it catches up, takes posts, and sleeps or is suspended."""

from __future__ import annotations

from asyncio import Task
from collections.abc import Callable
from typing import Any

from jobserver.rooms import NEW, OPEN, Core, Stay, attempt, discard, find_method, records, travelling_copy
from jobserver.saved._absent import Absent
from jobserver.saved._format import Member, unpack_post
from jobserver.saved._methods import check_post
from jobserver.saved._vault import Post
from jobserver.timer import SavedClock
from jobserver.wire import Problem

MAX_OVERDUE_RUNS = 100_000
SPAWN_PATIENCE_MICROS = 30e6


class SavedCore(Core):
    clock: SavedClock

    def __init__(self, *parts: Any) -> None:
        super().__init__(*parts)
        self.exists = False  # a new room is saved only once someone has got in
        self._wanted = False  # by a join or a call
        self.deleted = self.refuses_posts = False
        self._absent = Absent()
        self.posts: list[Post] = []
        self.taken: list[int] = []
        self._loading = self._suspended = False
        self._away: records.Away | None = None
        self._last_exact_run = 0
        self.on_jump: Callable[[float], None] = lambda seconds: None  # over overdue jobs, as there are too many
        self._spawns_out = 0

    def resume(self, absent: Absent) -> None:
        self._absent = absent
        self.exists = self._loading = True
        self._change("visited")

    @property
    def is_for_players(self) -> bool:
        """Not awake just for a job or a post."""
        return self._wanted or self._absent.awaited_for(self.clock.date) > 0

    def roll(self) -> list[Member]:
        return self._absent.still_kept(self.clock.date) + [_as_member(stay, None) for stay in self.members.values()]

    def dropped_users(self) -> dict[str, int]:
        return self._absent.dropped(self.clock.date)

    def apply(self, record: records.Input) -> None:
        match record:
            case records.Away():
                self._away, self._last_exact_run = record, self.clock.runs + MAX_OVERDUE_RUNS
                self.clock.hold_unsaved(True)
            case records.Deliver():
                self._deliver(record)
            case records.Stop():
                self._suspended |= record.halt or not self.ended
        super().apply(record)
        if isinstance(record, records.SpawnDone):
            self._spawns_out -= 1
            if not (self._spawns_out or self._wanted):
                self._close_at = None

    def act(self, record: records.Act) -> None:
        match record:
            case _ if not self.clock.running:
                pass
            case records.Close() if self._loading and not self.deleted:
                self._absent = Absent()  # it would have slept, and woken again for whatever is loading it now
                return
            case records.Close():
                self._absent.forget_all_drops()
            case records.Spawn():
                self._spawns_out += 1
                record = record._replace(then=record.then or raise_error)
        super().act(record)

    # Catching up

    @property
    def is_catching_up(self) -> bool:
        return self._away is not None

    def advance(self, until: float, deadline: float) -> bool:
        clock, away = self.clock, self._away
        if away is None or self.jobs.waiting or self.ended:
            return super().advance(until, deadline)
        goal = max(min(until, away.time), clock.time)
        if (moment := clock.unfinished) is None:
            if clock.runs >= self._last_exact_run or self.state is NEW:
                if self.state is OPEN and (skipped := goal - clock.time + away.start - clock.start) > 0:
                    self.on_jump(skipped / 1e6)
                clock.jump(goal)
                if clock.start != away.start:
                    clock.set_date(away.start)
            # One moment at a time, so that the runs can be counted.
            moment = clock.time if clock.start != away.start else min(max(clock.next_due(), clock.time), goal)
        if not super().advance(moment, deadline):
            return False
        if clock.start != away.start:
            clock.step_date_towards(away.start)
        elif moment == goal and until < away.time:
            return True
        elif moment == goal:
            self._away, self._loading = None, False
            clock.hold_unsaved(False)
        return False

    # Who has come

    def _answer(self, record: records.Question) -> Any:
        if isinstance(record, records.Recall):
            return self._recall(record)
        if isinstance(record, records.Leave):
            return self._leave(record)
        answer = super()._answer(record)
        if isinstance(record, records.Admit) and answer != records.ROOM_GONE:
            self._absent.forget_drop(record.user_id)
            self._absent.let_go(record.session_id, None) if isinstance(answer, Problem) else self._want()
        elif isinstance(record, records.Call) and self.state is OPEN:
            self._want()
        return answer

    def _leave(self, record: records.Leave) -> Any:
        stay = self._member(record.seat)
        if stay is None or (user_id := stay.user_id) is None:
            return super()._answer(record)
        node_is_gone = record.reason == records.LeaveReason.CLOSED or not record.question
        if record.reason == records.LeaveReason.DROPPED and not node_is_gone:
            self._absent.note_drop(user_id, self.clock.date)  # first, as `on_leave` may close the room
        answer = super()._answer(record)
        if node_is_gone and not self.ended:
            self._absent.add(_as_member(stay, self.clock.date))
        return answer

    def _recall(self, record: records.Recall) -> Any:
        # A user can log in anew only if the old session is gone. If that is still here, its node has yet to be missed.
        if self.ended or (record.user_id is not None and record.user_id in self._present_users()):
            return records.ROOM_GONE
        data = self._absent.recall(record.seat, record.user_id, self.clock.date)
        if data is None and record.user_id not in self.dropped_users():
            return None
        self._want()
        return True if data is None else data

    def _present_users(self) -> set[str | None]:
        return {stay.user_id for stay in self.stays.values()}

    def _seats_taken(self) -> int:
        """So that strangers are not matched into the seats of those who are about to log in again."""
        return len(self.stays) + len(self._absent.users(self.clock.date) - self._present_users())

    def _want(self) -> None:
        self.exists, self._wanted, self._close_at = True, True, None

    def _change(self, event: str) -> bool:
        self.exists |= event == "visited"
        return super()._change(event)

    def _enter(self, stay: Stay, record: records.Enter) -> None:
        self._absent.let_go(stay.session.id, stay.user_id)
        super()._enter(stay, record)

    def _deliver(self, post: records.Deliver) -> None:
        """One that is not taken stays in the store."""
        if self.ended or self.refuses_posts:
            return
        call, error = attempt(self._read, post.body)
        if error is not None:
            self.refuses_posts = True  # the later ones must not overtake it
            error.add_note(f"post {post.number} is kept, and this room's later posts wait behind it")
            self.jobs.report(error)
            return
        self._change("visited")
        self.taken.append(post.number)
        self.jobs.run(*call)

    def _read(self, post: bytes) -> tuple[Any, tuple[Any, ...]]:
        name, args = unpack_post(post)
        check_post(type(self.room), name, len(args))
        return find_method(self.room, name), tuple(args)

    # Leaving memory

    def _time_to_stay(self) -> float:
        usual = super()._time_to_stay() if self._wanted else SPAWN_PATIENCE_MICROS * bool(self._spawns_out)
        return max(usual, self._absent.awaited_for(self.clock.date))

    def _finish(self, notice: str) -> None:
        if not self._suspended:
            super()._finish(notice)
            return
        evictions = [records.Evicted(seat, records.LOST, None) for seat in self.stays]
        for stay in self.stays.values():
            stay.end()
        self.before_shut()
        self._shut()
        self.stays.clear()
        self.members.clear()
        self.output[-1:-1] = evictions

    def _shut(self) -> None:
        saved = len(self.output)
        super()._shut()
        discard(self.output[saved:-1])  # from the `finally` of scripts, which no save has seen
        del self.output[saved:-1]


def _as_member(stay: Stay, absent_since: int | None) -> Member:
    session = stay.session
    data = travelling_copy(session.data)[0]
    return Member(stay.seat, session.id, session.name, data, absent_since, stay.user_id)


def raise_error(task: Task[Any]) -> None:
    """The `then` of work that has none, so that the room hears of its end."""
    if not task.cancelled():
        task.result()
