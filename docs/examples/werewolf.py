"""Werewolf, for three to five. werewolf_web.py serves it; stop that in the middle of a night, and start it again.

Players are known by `user_id`, which outlives a restart, as `state` and the phase's timer do. A session's name may
not, so once the roles are dealt the game keeps its own.
"""

import secrets
from collections import Counter
from datetime import timedelta
from typing import Any

from jobserver import Room, SavedRoom, Session

FEWEST, MOST = 3, 5
SECONDS = {"night": 40, "day": 90, "over": 20}
SECONDS_TO_COME_BACK = 30
TASKS = {
    ("night", "wolf"): "Choose your prey: kill NAME.",
    ("night", "seer"): "Learn what someone is: see NAME.",
    **{("day", role): "Talk, then: vote NAME." for role in ("wolf", "seer", "villager")},
}


class Lobby(Room):
    help = "host                make a table for your friends"

    def on_join(self, session: Session) -> None:
        session.send("* Type /match to play with anyone, host to get an invite code, or /join CODE.")

    def on_message(self, session: Session, text: str) -> None:
        if text.lower() == "host":
            session.move(f"werewolf:{secrets.token_hex(5)}")  # a saved kind is private, so its name is the code
        else:
            self.broadcast(text, sender=session)


class Werewolf(SavedRoom):
    while_asleep = "pause"  # a deploy takes no time off a phase
    quick_match = True
    max_sessions = MOST
    help = "start, look, kill NAME, see NAME, vote NAME; by day, anything else is talk"

    def on_create(self) -> None:
        self.state.update(phase="waiting", players={}, choices={})
        self.timer.at(self.timer.utcnow + timedelta(days=1), self.delete)  # in case everyone walks away

    def on_load(self) -> None:
        # The clock starts when the first player is back, so leave the others time.
        if self.state["phase"] in ("night", "day") and self.timer.remaining("phase") < SECONDS_TO_COME_BACK:
            self.timer.after(SECONDS_TO_COME_BACK, self._end_phase, key="phase")

    # Coming and going. Whoever has a role keeps it, connected or not.

    def on_admit(self, session: Session) -> str | None:
        is_stranger = session.user_id not in self.state["players"]
        return "that game has begun" if self.state["phase"] != "waiting" and is_stranger else None

    def on_join(self, session: Session) -> None:
        self.broadcast(f"* {self._name(session)} sits down.", skip=session)
        self._look(session)
        if self.state["phase"] == "waiting" and len(self._present()) == MOST:
            self._deal()

    def on_connection_lost(self, session: Session) -> None:
        self.broadcast(f"* {self._name(session)} has lost the connection.", skip=session)

    def on_connection_restored(self, session: Session, fresh: bool) -> None:
        self.broadcast(f"* {self._name(session)} is back.", skip=session)
        if fresh:
            self._look(session)

    def on_leave(self, session: Session, reason: str) -> None:
        self.broadcast(f"* {self._name(session)} gets up.")
        if self.state["phase"] != "over" and session.user_id in self._living():
            session.send(f"* You are still in the game. To come back, /join {self.name}")

    def _present(self) -> list[Session]:
        return [session for session in self.sessions if session.connected]

    def _name(self, session: Session) -> str:
        return self.state["players"].get(session.user_id, {}).get("name", session.name)

    # What players type

    def on_message(self, session: Session, text: str) -> None:
        phase = self.state["phase"]
        match phase, text.casefold().split():
            case _, ["look"]:
                self._look(session)
            case "waiting", ["start"] if len(self._present()) < FEWEST:
                session.send(f"! too_few: it takes {FEWEST} players")
            case "waiting", ["start"]:
                self._deal()
            case "night" | "day", _ if session.user_id not in self._living():
                session.send("! dead: only the living play")
            case ("night", ["kill" | "see" as verb, *name]) | ("day", ["vote" as verb, *name]):
                self._choose(session, verb, " ".join(name))
            case "night", _:
                session.send("! night: the village is asleep")
            case _:
                self.broadcast(f"<{self._name(session)}> {text}")

    def _look(self, session: Session) -> None:
        phase, me = self.state["phase"], self.state["players"].get(session.user_id)
        if phase == "waiting":
            session.send(f"* {len(self.sessions)} of {MOST} are here. Type start, or have friends /join {self.name}")
        elif phase == "over" or me is None:
            session.send("* There is nothing more for you to do here. Type /leave.")
        else:
            living = ", ".join(player["name"] for player in self._living().values())
            session.send(f"* It is {phase}, for {max(self.timer.remaining('phase'), 1):.0f} s. Alive: {living}.")
            task = TASKS.get((phase, me["role"]), "") if me["alive"] else "You are dead."
            session.send(" ".join(filter(None, [f"* You are {me['name']} the {me['role']}.", *me["visions"], task])))

    def _choose(self, session: Session, verb: str, name: str) -> None:
        phase, choices, me = self.state["phase"], self.state["choices"], self.state["players"][session.user_id]
        target = next((user for user, player in self._living().items() if player["name"].casefold() == name), None)
        if f"{verb} NAME" not in TASKS.get((phase, me["role"]), ""):
            session.send(f"! not_yours: a {me['role']} can't {verb}")
        elif session.user_id in choices:
            session.send("! chosen: you have made your choice already")
        elif target in (None, session.user_id):
            session.send(f"! nobody: write {verb} and the name of another living player; see look")
        else:
            choices[session.user_id], chosen = target, self.state["players"][target]
            if verb == "vote":
                self.broadcast(f"* {me['name']} votes for {chosen['name']}.")
            elif verb == "see":
                me["visions"].append(f"{chosen['name']} is a {chosen['role']}.")
                session.send(f"* {me['visions'][-1]}")
            else:
                session.send(f"* You will kill {chosen['name']} at dawn.")
            if phase == "day" and len(choices) == len(self._living()):  # a short night would give the roles away
                self._end_phase()

    # Day and night

    def _living(self) -> dict[str, dict[str, Any]]:
        return {user: player for user, player in self.state["players"].items() if player["alive"]}

    def _deal(self) -> None:
        self.stop_matching()
        roles = ["wolf", "seer", *["villager"] * (len(self._present()) - 2)]
        self.rng.shuffle(roles)
        for session, role in zip(self._present(), roles, strict=True):
            self.state["players"][session.user_id] = {"name": session.name, "role": role, "alive": True, "visions": []}
        self._begin("night" if len(roles) > FEWEST else "day")  # among three, one night would end it

    def _begin(self, phase: str) -> None:
        self.state.update(phase=phase, choices={})
        self.timer.after(SECONDS[phase], self._end_phase, key="phase")
        for session in self.sessions:
            self._look(session)

    def _end_phase(self) -> None:
        players, choices, was_night = self.state["players"], self.state["choices"], self.state["phase"] == "night"
        counted = [target for user, target in choices.items() if not was_night or players[user]["role"] == "wolf"]
        match Counter(counted).most_common(2):
            case [(victim, most), *others] if not others or others[0][1] < most:
                players[victim]["alive"] = False
                self.broadcast(f"* {players[victim]['name']} is {'found dead' if was_night else 'hanged'}.")
            case _:
                self.broadcast("* Nobody dies.")
        roles = [player["role"] for player in self._living().values()]
        if "wolf" in roles and len(roles) > 2:
            self._begin("day" if was_night else "night")
            return
        everyone = ", ".join(f"{player['name']} the {player['role']}" for player in players.values())
        self.broadcast(f"* The {'wolf' if 'wolf' in roles else 'village'} wins! They were: {everyone}.")
        self.state["phase"] = "over"
        self.timer.after(SECONDS["over"], self.delete, key="phase")


KINDS = {"werewolf": Werewolf, "lobby": Lobby}
