"""Seeded play gives the stored transcripts: every hook and every line, at its time.

After a change that is meant, run this file to write them anew, and read the difference.
"""

import random
from pathlib import Path

import pytest

from jobserver import Room
from jobserver.testing import Sim

FOLDER = Path(__file__).parent / "transcripts"
CASES = {"usual": (1, 0.25), "fast": (2, 0.05), "slow": (3, 1)}
TARGETS = ["a", "a", "b", "B", "small:c", "small:a", "vip", "lobby", "no good"]
COMMANDS = ["/who", "/whoami", "/ping", "/rooms", "/encoding utf-8", "/login x", "/name ann", "/name 하늘", "/name ?"]
MOVES = ["say", "say", "whisper", "later", "beat", "push", "loot", "kick", "move"]


class Tavern(Room):
    def __init__(self, name, notes):
        super().__init__(name)
        self.notes = notes
        self.timer.after(0.4, self.broadcast, f"{name} is open")

    def note(self, *words):
        self.notes.append(f"{self.name} at {self.timer.now:.3f}: {' '.join(map(str, words))}")

    def on_admit(self, session):
        self.note("admit", session.name)
        session.data["visits"] = session.data.get("visits", 0) + 1
        return "bring gold" if self.name == "vip" and not session.data.get("gold") else None

    def on_join(self, session):
        self.note("join", session.name, sorted(session.data.items()))
        self.broadcast(f"{session.name} is here", skip=session)

    def on_message(self, session, text):
        self.note(session.name, text)
        move, number, target = text.split(maxsplit=2)
        other = self.sessions[int(number) % len(self.sessions)]
        match move:
            case "say":
                self.broadcast(number, sender=session)
            case "whisper":
                other.send(f"psst {number}")
            case "later":
                self.timer.after(0.3137, self.broadcast, f"later {number}", key=session.id)
            case "beat":
                self.timer.every(0.2113, session.send, f"beat {number}", times=2)
            case "push":
                self.push(self.note, "pushed", number)
            case "loot":
                session.data["gold"] = session.data.get("gold", 0) + 1
            case "kick":
                other.kick(number)
            case "move":
                other.move(target)
            case "close" if self.name != "lobby":
                self.close(number)

    def on_leave(self, session, reason):
        self.note("leave", session.name, reason)
        session.data["from"] = self.name
        session.send(f"bye from {self.name}")
        self.broadcast(f"{session.name} is gone")

    def on_close(self):
        self.note("close")


class Small(Tavern):
    max_sessions = 2


def play(seed, interval, turns=120):
    rng, notes, lines, clients, now = random.Random(seed), [], [], {}, 0.0
    kinds = {"tavern": lambda name: Tavern(name, notes), "small": lambda name: Small(name, notes)}

    def wait(seconds):
        nonlocal now
        sim.advance(seconds)
        now += seconds
        lines.extend(sorted(notes, key=lambda note: note.split()[0]))  # no order is promised between rooms
        notes.clear()
        for number, client in list(clients.items()):
            lines.extend(f"{now:.2f} #{number} < {line}" for line in client.read())
            if client.closed:
                lines.append(f"{now:.2f} #{number} is closed")
                del clients[number]

    def send(number, text):
        lines.append(f"{now:.2f} #{number} > {text}")
        clients[number].send(text)

    with Sim(kinds | {"lobby": kinds["tavern"]}, flush_interval=interval) as sim:
        for turn in range(turns):
            roll = rng.random()
            if len(clients) < 5:
                clients[turn] = sim.connect(f"p{turn}", rng.choice(TARGETS) if turn else "lobby")
            elif roll < 0.03:
                clients[rng.choice(list(clients))].close()
            elif roll < 0.06:
                send(rng.choice(list(clients)), "/quit")
            elif roll < 0.25:
                send(rng.choice(list(clients)), f"/join {rng.choice(TARGETS)}")
            elif roll < 0.45:
                send(rng.choice(list(clients)), rng.choice(COMMANDS))
            elif roll < 0.95:
                send(rng.choice(list(clients)), f"{rng.choice(MOVES)} {turn} {rng.choice(TARGETS)}")
            else:
                sim.advance(4 * interval)
                now += 4 * interval
                send(rng.choice(list(clients)), f"close {turn} -")
                wait(2 * interval)
            wait(rng.choice([0, 0.01, 0.07, 0.3]))
    return "\n".join([*lines, *sorted(notes), ""])


@pytest.mark.parametrize("case", CASES)
def test_seeded_play_gives_its_stored_transcript(case):
    assert play(*CASES[case]) == (FOLDER / f"{case}.txt").read_text("utf-8")


if __name__ == "__main__":
    for case, arguments in CASES.items():
        (FOLDER / f"{case}.txt").write_text(play(*arguments), "utf-8")
