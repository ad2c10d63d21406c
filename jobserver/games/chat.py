"""A chat room that puts the timer in a telnet user's hands."""

from __future__ import annotations

from dataclasses import dataclass, field

from jobserver.games._durations import format_duration, split_duration
from jobserver.rooms import Room, Session
from jobserver.timer import Job

_MAX_MEMBERS = 1000
_MAX_ANNOUNCED = 100
_ARRIVAL_SECONDS = 1.0
_MAX_TIMERS = 16
_SHORTEST_REPEAT = 1.0
_RETRY_SECONDS = 0.25


@dataclass
class _Timers:
    """One member's timers, by the id that `/cancel` takes."""

    last_id: int = 0
    running: dict[int, tuple[Job, str]] = field(default_factory=dict)


class Chat(Room):
    max_sessions = _MAX_MEMBERS
    max_rate = 20
    help = (
        "/after 1.5 TEXT     say TEXT later (2, 1.5, 500ms, 5 min, 1h 30m, 5분)\n"
        "/every 2s TEXT      say TEXT again and again\n"
        "/timers, /cancel ID"
    )

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._is_lobby = name == "lobby"
        self._timers: dict[Session, _Timers] = {}
        self._arriving: dict[Session, Job] = {}

    def on_join(self, session: Session) -> None:
        if len(self.sessions) > _MAX_ANNOUNCED:
            return
        if self._is_lobby and session.name.startswith("guest-"):
            # It may be a load balancer's probe, or a client that is about to resume. Those are soon dropped.
            earlier = [member for member in self.sessions if member is not session]
            self._arriving[session] = self.timer.after(
                _ARRIVAL_SECONDS, self._introduce, session, session.name, earlier
            )
        else:
            self.broadcast(f"* {session.name} joined.", skip=session)

    def on_name_changed(self, session: Session, old_name: str) -> None:
        self._introduce_now(session)
        if len(self.sessions) <= _MAX_ANNOUNCED:
            self.broadcast(f"* {old_name} is now {session.name}.", skip=session)

    def on_leave(self, session: Session, reason: str) -> None:
        for timer_id, (job, label) in self._timers.pop(session, _Timers()).running.items():
            job.cancel()
            session.send(f"* Timer {timer_id} is cancelled, as you left {self.name} ({label}).")
        if session in self._arriving and reason in ("dropped", "closed"):
            self._arriving.pop(session).cancel()
            return
        self._introduce_now(session)
        if len(self.sessions) < _MAX_ANNOUNCED and reason != "closed":
            self.broadcast(f"* {session.name} left.")

    def on_message(self, session: Session, text: str) -> None:
        if self._arriving:
            self._introduce_now(session)
        if not text.startswith("/"):
            self._say(session, text)
            return
        command, rest = _first_word(text)
        match command.lower():
            case "/after":
                self._start_timer(session, rest, repeat=False)
            case "/every":
                self._start_timer(session, rest, repeat=True)
            case "/timers":
                self._list_timers(session)
            case "/cancel":
                self._cancel_timer(session, rest)
            case _:
                session.send(f"! unknown_command: there is no {command[:40]} here; see /help")

    def _introduce_now(self, session: Session) -> None:
        if job := self._arriving.get(session):
            self._introduce(*job.args)

    def _introduce(self, session: Session, name: str, earlier: list[Session]) -> None:
        self._arriving.pop(session).cancel()
        for member in earlier:
            member.send(f"* {name} joined.")

    def _say(self, session: Session, text: str) -> None:
        # Only the lobby, which turns nobody away, can hold more than `max_sessions`.
        if self._is_lobby and len(self.sessions) > _MAX_MEMBERS:
            session.send("! lobby_crowded: too many people are here for chat; /join a room")
        else:
            self.broadcast(text, sender=session)

    def _start_timer(self, session: Session, arguments: str, *, repeat: bool) -> None:
        try:
            seconds, text = split_duration(arguments) if arguments else (0, "")
        except ValueError as error:
            session.send(f"! bad_duration: {error}")
            return
        timers = self._timers.setdefault(session, _Timers())
        if not text:
            example = "/every 2s hi" if repeat else "/after 5 min tea"
            session.send(f"! bad_duration: give a time and then a text, as in {example}")
        elif repeat and seconds < _SHORTEST_REPEAT:
            session.send("! bad_duration: a timer repeats at most once a second")
        elif len(timers.running) >= _MAX_TIMERS:
            session.send(f"! too_many_timers: you have {_MAX_TIMERS} already; see /timers and /cancel one")
        else:
            timers.last_id = timer_id = timers.last_id + 1
            if repeat:
                job = self.timer.every(seconds, self._repeat_due, session, text)
            else:
                job = self.timer.after(seconds, self._once_due, session, text, timer_id)
            label = f"{'every' if repeat else 'after'} {format_duration(seconds)}"
            timers.running[timer_id] = job, f"{label}: {text[:40]}"
            session.send(f"* Timer {timer_id} is set, {label}.")

    # What a timer says counts against its owner's rate. Over it, a repeat skips a beat and a single line waits.

    def _repeat_due(self, session: Session, text: str) -> None:
        if session.afford(text):
            self._say(session, text)

    def _once_due(self, session: Session, text: str, timer_id: int) -> None:
        running = self._timers[session].running
        if session.afford(text):
            del running[timer_id]
            self._say(session, text)
        else:
            running[timer_id][0].reschedule(_RETRY_SECONDS)

    def _list_timers(self, session: Session) -> None:
        running = self._timers.get(session, _Timers()).running
        for timer_id, (job, label) in running.items():
            left = max(job.remaining, 0.1)
            due = f"{left:.1f} s" if left < 60 else format_duration(round(left))
            session.send(f"* Timer {timer_id}, due in {due}, {label}")
        if not running:
            session.send("* You have no timers.")

    def _cancel_timer(self, session: Session, wanted: str) -> None:
        running = self._timers.get(session, _Timers()).running
        timer_id = int(wanted) if wanted.isdecimal() and len(wanted) < 20 else 0
        if timer_id in running:
            running.pop(timer_id)[0].cancel()
            session.send(f"* Timer {timer_id} is cancelled.")
        else:
            session.send("! bad_timer: you have no timer with that id; see /timers")


def _first_word(text: str) -> tuple[str, str]:
    word, rest, *_ = *text.split(maxsplit=1), "", ""
    return word, rest
