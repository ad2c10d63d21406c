"""Nothing gets into a room but its opening and its records: a second room that is given those does just the same."""

import random

import pytest

from jobserver import Room
from jobserver.testing import replay
from tests.internals import clock_of, limit_rate
from tests.recording.studio import RecordedSim, contents, lines


class Casino(Room):
    empty_timeout = 3
    max_rate = 1

    def __init__(self, name):
        super().__init__(name)
        self.timer.every(0.7, self.spin, "wheel")
        self.timer.cron("* * * * *", self.spin, "minute", tz="UTC")

    def spin(self, what):
        self.broadcast(f"{what} {self.rng.random()} {self.timer.now} {self.timer.utcnow}")
        for session in self.sessions:
            session.send(str(session.afford("x")))

    def on_message(self, session, text):
        session.kick() if text == "cheat" else self.push(self.spin, text)

    def on_name_changed(self, session, old_name):
        self.spin(old_name)

    def on_close(self):
        self.closed_at = self.timer.now


def play(sim, rng):
    def connect():
        client = sim.connect(room="lobby")
        with limit_rate(client):
            client.send("/join r1")
        return client

    watcher, clients = sim.connect("watcher"), [connect() for _ in range(3)]
    for number in range(200):
        room, who = sim.rooms["r1"], rng.randrange(3)
        if clients[who].closed:
            clients[who] = connect()
        rng.choice(
            [
                lambda: clients[who].send(rng.choice(["bet", "bet", "/who", f"/name p{number}", "cheat"])),  # noqa: B023
                lambda: room.broadcast("from outside"),  # noqa: B023
                lambda: sim.call_room("r1", "spin", "call"),
                lambda: clock_of(sim).jump(2.5),
                lambda: sim.advance(rng.random()),
            ]
        )()
    sim.advance(1)
    heard = watcher.read()
    for client in (watcher, *clients):
        client.close()
    sim.advance(10)
    return room, heard


@pytest.mark.parametrize("seed", range(3))
def test_a_rooms_output_follows_from_its_records_and_their_times(tmp_path, seed):
    with RecordedSim(Casino, tmp_path) as sim:
        room, heard = play(sim, random.Random(seed))
    run = replay(sim.file, Casino)
    assert lines(run, "watcher")[: len(heard)] == heard
    assert run.room.closed_at == room.closed_at
    tags = {entry[1] for inputs, _ in contents(sim.file)[1:] for entry in inputs}
    assert {"jump", "broadcast", "rename", "line", "call"} <= tags
    assert {"True", "False"} <= {line for _, _, line in run.transcript}
