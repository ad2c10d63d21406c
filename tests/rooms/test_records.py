"""Nothing gets into a room but its opening and its records: a second core that is given those does just the same."""

import math
import random

import pytest

from jobserver import Room
from jobserver.rooms import TokenBucket, records
from jobserver.rooms._core import RoomCore
from jobserver.rooms._runner import OPENING
from jobserver.testing import Sim


class Casino(Room):
    empty_timeout = 3

    def __init__(self, name):
        super().__init__(name)
        self.timer.every(0.7, self.spin, "wheel")
        self.timer.cron("* * * * *", self.spin, "minute", tz="UTC")

    def spin(self, what):
        self.broadcast(f"{what} {self.rng.random()} {self.timer.now} {self.timer.utcnow}")
        for session in self.sessions:
            session.send(str(session.afford("x")))

    max_rate = 1

    def on_message(self, session, text):
        session.kick() if text == "cheat" else self.push(self.spin, text)

    def on_name_changed(self, session, old_name):
        self.spin(old_name)

    def on_close(self):
        self.closed_at = self.timer.now


def play(sim, rng):
    def connect():
        client = sim.connect()
        client._client.bucket = TokenBucket.of_rates(1, 0)
        client.send("/join lobby\n/join r1")  # to bring that allowance in
        client._client.bucket = None
        return client

    clients = [connect() for _ in range(3)]
    for number in range(200):
        room, who = sim.rooms["r1"], rng.randrange(3)
        if clients[who].closed:
            clients[who] = connect()
        rng.choice(
            [
                lambda: clients[who].send(rng.choice(["bet", "bet", "/who", f"/name p{number}", "cheat"])),  # noqa: B023
                lambda: room.broadcast("from outside"),  # noqa: B023
                lambda: sim.call_room("r1", "spin", "call"),
                lambda: sim._timer.jump(2.5),
                lambda: sim.advance(rng.random()),
            ]
        )()
        if not room.sessions:
            clients[who] = connect()
    for client in clients:
        client.close()
    sim.advance(10)


@pytest.mark.parametrize("seed", range(3))
def test_a_rooms_output_follows_from_its_records_and_their_times(monkeypatch, seed):
    advance, apply, steps, output = RoomCore.advance, RoomCore.apply, [], []

    def note(method):
        def noted(core, *args):
            result = method(core, *args)
            if core is first.core and result is not False:
                steps.append((method, args))
            return result

        return noted

    with Sim(Casino) as sim:
        sim.call_room("casino:r1", "spin", "opening")
        first = sim._hub.rooms["r1"].runner
        steps.append((apply, (records.Call(0, "casino:r1", "spin", ["opening"], True),)))
        first.subscribers.append(lambda drained: iter(output.extend(drained) or ()))
        monkeypatch.setattr(RoomCore, "advance", note(advance))
        monkeypatch.setattr(RoomCore, "apply", note(apply))
        play(sim, random.Random(seed))
        monkeypatch.undo()

    token = OPENING.set(first.opening)
    second = Casino("r1")._room_runner
    OPENING.reset(token)
    second.clock.wake()
    for method, args in steps:
        if method is apply:
            apply(second.core, *args)
        while method is advance and not advance(second.core, args[0], math.inf):
            pass

    assert second.core.output[1:] == [record for record in output if type(record) is not records.Write]
    assert second.core.room.closed_at == first.core.room.closed_at
    assert {records.Jump, records.Broadcast, records.Rename, records.Line} <= {type(args[0]) for _, args in steps}
    assert {"True", "False"} <= {record.message.text for record in output if type(record) is records.Send}
