"""Werewolf, for three to five. werewolf_web.py serves it; stop that in the middle of a night, and start it again.

Players are known by `user_id`, which outlives a restart, as `state` and the phase's timer do. A session's name may
not, so once the roles are dealt the game keeps its own.
"""

import secrets
from collections import Counter
from dataclasses import dataclass, field
from datetime import timedelta

from jobserver import CallError, Job, Room, SavedRoom, Session, action, private_view, shared_view

FEWEST, MOST = 3, 5
SECONDS = {"night": 40, "day": 90, "over": 20}
SECONDS_TO_COME_BACK = 30


@dataclass
class Player:
    name: str
    role: str
    alive: bool = True
    visions: list[str] = field(default_factory=list)


@dataclass
class Village:
    phase: str = "waiting"
    players: dict[str | None, Player] = field(default_factory=dict)  # by user id
    choices: dict[str | None, str | None] = field(default_factory=dict)  # who has chosen whom, in this phase


class Lobby(Room):
    def on_join(self, session: Session) -> None:
        session.send("* Play with anyone by /match, or /host a table for your friends.")

    def on_message(self, session: Session, text: str) -> None:
        self.broadcast(text, sender=session)

    @action
    def host(self, session: Session) -> str:
        """Make a table for your friends."""
        session.move(f"werewolf:{(code := secrets.token_hex(5))}")  # a saved kind is private, so its name is the code
        return f"Have your friends /join {code}"


class Werewolf(SavedRoom[Village]):
    while_asleep = "pause"  # a deploy takes no time off a phase
    quick_match = True
    max_sessions = MOST
    max_spectators = 20

    @property
    def listing(self) -> dict[str, str] | None:
        """Only quick matches are listed, as a listing would give an invite code away."""
        return {"phase": self.state.phase} if self.name.startswith("match-") else None

    def on_create(self) -> None:
        self.timer.at(self.timer.utcnow + timedelta(days=1), self.delete)  # in case everyone walks away

    def on_load(self) -> None:
        # The clock starts when the first player is back, so leave the others time.
        if self.state.phase in ("night", "day") and self.timer.remaining("phase") < SECONDS_TO_COME_BACK:
            self.timer.after(SECONDS_TO_COME_BACK, self._end_phase, key="phase")

    def on_admit(self, session: Session) -> str | None:
        """Whoever has a role keeps it, connected or not."""
        is_stranger = session.user_id not in self.state.players and not session.spectator
        return "that game has begun" if self.state.phase != "waiting" and is_stranger else None

    def on_join(self, session: Session) -> None:
        self.broadcast(f"* {self._name(session)} sits down.")
        if self.state.phase == "waiting" and len(self._present()) == MOST:
            self.start(session)

    def on_connection_lost(self, session: Session) -> None:
        self.broadcast(f"* {self._name(session)} has lost the connection.", skip=session)

    # What players see

    @shared_view
    def phase(self) -> str:
        return self.state.phase

    @shared_view
    def clock(self) -> Job | None:
        return self.timer.job("phase")

    @shared_view
    def present(self) -> list[str]:
        return [self._name(session) for session in self._present()]

    @shared_view
    def alive(self) -> list[str]:
        return [player.name for player in self._living().values()]

    @shared_view
    def watching(self) -> list[str]:
        return [session.name for session in self.spectators]

    @private_view
    def me(self, session: Session) -> Player | None:
        return self.state.players.get(session.user_id)

    # What players do

    @action
    def start(self, session: Session) -> None:
        """Deal the roles."""
        if self.state.phase != "waiting" or len(self._present()) < FEWEST:
            raise CallError("not_now", f"a game starts once, and takes {FEWEST} players")
        self.stop_matching()
        roles = ["wolf", "seer", *["villager"] * (len(self._present()) - 2)]
        self.rng.shuffle(roles)
        for each, role in zip(self._present(), roles, strict=True):
            self.state.players[each.user_id] = Player(each.name, role)
            each.send(f"* You are {each.name} the {role}.")
        self._begin("night" if len(roles) > FEWEST else "day")  # among three, one night would end it

    @action
    def kill(self, session: Session, name: str) -> None:
        """The wolf chooses its prey, by night."""
        self._choose(session, name, "night", "wolf")

    @action
    def see(self, session: Session, name: str) -> str:
        """The seer learns what someone is, by night."""
        seer, seen = self._choose(session, name, "night", "seer")
        seer.visions.append(f"{seen.name} is a {seen.role}.")
        return seer.visions[-1]

    @action
    def vote(self, session: Session, name: str) -> None:
        """Say who should hang, by day."""
        voter, chosen = self._choose(session, name, "day")
        self.broadcast(f"* {voter.name} votes for {chosen.name}.")
        if len(self.state.choices) == len(self._living()):  # a night never ends early, as that would give roles away
            self._end_phase()

    def on_message(self, session: Session, text: str) -> None:
        if self.state.phase == "night" or (self.state.phase == "day" and session.user_id not in self._living()):
            session.send("! hush: only the living talk, and only by day")
        else:
            self.broadcast(f"<{self._name(session)}> {text}")

    def _choose(self, session: Session, name: str, phase: str, role: str | None = None) -> tuple[Player, Player]:
        me = self._living().get(session.user_id)
        if me is None or self.state.phase != phase or role not in (None, me.role):
            raise CallError("not_yours", f"only a living {role or 'player'} does that, and only by {phase}")
        if session.user_id in self.state.choices:
            raise CallError("chosen", "you have made your choice already")
        for user, player in self._living().items():
            if player is not me and player.name.casefold() == name.casefold():
                self.state.choices[session.user_id] = user
                return me, player
        raise CallError("nobody", "name another living player")

    # Day and night

    def _present(self) -> list[Session]:
        return [session for session in self.sessions if session.connected]

    def _name(self, session: Session) -> str:
        return (self.me(session) or session).name

    def _living(self) -> dict[str | None, Player]:
        return {user: player for user, player in self.state.players.items() if player.alive}

    def _begin(self, phase: str) -> None:
        self.state.phase, self.state.choices = phase, {}
        self.timer.after(SECONDS[phase], self._end_phase, key="phase")
        self.broadcast(f"* It is {phase}.")

    def _end_phase(self) -> None:
        players, choices, was_night = self.state.players, self.state.choices, self.state.phase == "night"
        counted = [target for user, target in choices.items() if not was_night or players[user].role == "wolf"]
        match Counter(counted).most_common(2):
            case [(victim, most), *others] if not others or others[0][1] < most:
                players[victim].alive = False
                self.broadcast(f"* {players[victim].name} is {'found dead' if was_night else 'hanged'}.")
            case _:
                self.broadcast("* Nobody dies.")
        roles = [player.role for player in self._living().values()]
        if "wolf" in roles and len(roles) > 2:
            self._begin("day" if was_night else "night")
            return
        everyone = ", ".join(f"{player.name} the {player.role}" for player in players.values())
        self.broadcast(f"* The {'wolf' if 'wolf' in roles else 'village'} wins! They were: {everyone}.")
        self.state.phase = "over"
        self.timer.after(SECONDS["over"], self.delete, key="phase")


KINDS = {"werewolf": Werewolf, "lobby": Lobby}
