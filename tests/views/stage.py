"""Rooms with views and actions, and runs of JSON values."""

import copy
import random
from collections import Counter
from dataclasses import dataclass, field

from jobserver import CallError, Room, SavedRoom, action, private_view, shared_view


class Scripted:
    """`do` runs Python as an action, and answers with `result` if the code sets that."""

    @action
    def do(self, session, code: str):
        names = {"room": self, "me": session, "timer": self.timer, "CallError": CallError, "value_run": value_run}
        exec(code, names)
        return names.get("result")


class Board(Scripted, Room):
    """It shows all `value`, and each member its own `data["secret"]`."""

    quick_match = True
    empty_timeout = 60
    value = None

    def __init__(self, name):
        super().__init__(name)
        self.heard = []

    @shared_view
    def shown(self):
        return self.value

    @private_view
    def own(self, session):
        return session.data.get("secret")

    @action
    def add(self, session, number: int):
        self.heard.append(number)
        self.value = len(self.heard)
        return number

    def on_connection_lost(self, session):
        self.emit("lost", session.name)


class Atlas(Board):
    """Its views together are more than `--max-backlog`. `scribble` changes them faster than a slow link can follow."""

    @shared_view
    def east(self):
        return "e" * 500_000

    @shared_view
    def west(self):
        return "w" * 500_000

    @private_view
    def north(self, session):
        return "n" * 500_000

    def scribble(self, steps):
        for step in range(steps):
            self.value = str(step).ljust(100_000)
            self.emit("step", step)
            yield 0.02


@dataclass
class Table:
    hands: dict[str, list[int]] = field(default_factory=dict)
    scores: Counter[str] = field(default_factory=Counter)


class Cards(Scripted, SavedRoom[Table]):
    open_on_join = True

    def on_join(self, session):
        self.state.hands.setdefault(session.user_id, [3, 7])

    @shared_view
    def scores(self):
        return self.state.scores

    @shared_view
    def clock(self):
        return self.timer.job("turn")

    @private_view
    def hand(self, session):
        return self.state.hands.get(session.user_id)

    @action
    def play(self, session, card: int):
        """Play a card.

        It scores its number.
        """
        self.state.scores[session.user_id] += card
        self.emit("played", card)
        if card not in self.state.hands[session.user_id]:
            raise CallError("not_yours", "You don't hold that card.")
        self.state.hands[session.user_id].remove(card)
        self.timer.after(30, key="turn")
        return self.state.scores[session.user_id]


class Secrets(Scripted, SavedRoom):
    """Each user's private view has a word that is made of the user's id, and changes with every job."""

    open_on_join = True

    @shared_view
    def turns(self):
        return self.state.get("turns", 0)

    @private_view
    def secret(self, session):
        return {"word": f"secret-{session.user_id}-{self.turns()}", "list": [f"secret-{session.user_id}-"]}

    @action
    def turn(self, session, fail: bool = False):
        self.state["turns"] = self.turns() + 1
        if fail:
            raise CallError("undone")


FLAGS = (
    *[flag for kind in ("Board", "Atlas", "Cards", "Secrets") for flag in ("--room", f"{kind}={__name__}:{kind}")],
    *("--authenticate", "tests.sessions.returning.stage:authenticate", "--max-rate", 0, "--max-byte-rate", 0),
    *("--web-port", 0, "--packet-port", 0, "--flush-interval", 0.02),
)

KEYS = ["a", "b", "0", "", "$", "$$a", "$countdown", "$splices", "__proto__", "constructor", "length", "하늘"]
ATOMS = [None, True, False, 0, 1, 1.5, -2, 2**53 - 1, "", "1", 'a\u2028"\\', "안녕 🎲"]


def value_run(seed, length):
    """JSON values, most of them a small change of the one before."""
    rng, value, run = random.Random(seed), {}, []

    def new(depth):
        kind, size = rng.randrange(4 if depth < 3 else 2), rng.randrange(6)
        if kind == 2:
            return [new(depth + 1) for _ in range(size)]
        return {rng.choice(KEYS): new(depth + 1) for _ in range(size)} if kind == 3 else rng.choice(ATOMS)

    def changed(part, depth):
        if not isinstance(part, list | dict) or rng.random() < 0.04:
            is_bit = part in (0, 1) and rng.random() < 0.5
            return (int(part) if isinstance(part, bool) else bool(part)) if is_bit else new(depth)
        places, choice = list(part) if isinstance(part, dict) else range(len(part)), rng.random()
        if places and choice < 0.4:
            place = rng.choice(places)
            part[place] = changed(part[place], depth + 1)
        elif places and choice < 0.6:
            del part[rng.choice(places)]
        elif isinstance(part, dict):
            part[rng.choice(KEYS)] = new(depth + 1)
        elif choice < 0.7:
            rng.shuffle(part)
        elif choice < 0.8:
            part[:] = [*part[1:], new(depth + 1)]
        else:
            part.insert(rng.randint(0, len(part)), new(depth + 1))
        return part

    for _ in range(length):
        value = copy.deepcopy(value)
        for _ in range(rng.randint(1, 3)):
            value = changed(value, 0)
        run.append(value)
    return run
