import pytest
from shooter import FIRE, HIT, HIT_PAYLOAD, STEER, STEER_PAYLOAD, WORLD, Shooter, read_world

from jobserver.testing import Sim

EAST, NORTH_EAST = bytes([0]), bytes([224])


@pytest.fixture
def duel():
    """Ann, with Bob 300 to the east of her."""
    with Sim(Shooter) as sim:
        ann, bob = sim.connect("ann", packets=True), sim.connect("bob", packets=True)
        for ship, position in zip(sim.rooms["r1"].ships.values(), (100 + 500j, 400 + 500j), strict=True):
            ship.position = position
        yield sim, ann, bob


def worlds(client):
    return [read_world(payload) for packet_id, payload in client.read_packets() if packet_id == WORLD]


def test_the_world_comes_twenty_times_a_second_and_no_client_sets_its_own_speed(duel):
    sim, ann, bob = duel
    ann.send_packet(STEER, STEER_PAYLOAD.pack(0, 127))
    sim.advance(1)
    assert [ships[1][:2] for ships, _ in worlds(bob)] == [(100, 500 + 10 * frame) for frame in range(1, 21)]


def test_a_gun_reloads_from_when_its_packet_came_between_two_frames(duel):
    sim, ann, _ = duel
    for wait in (0.01, 0.499, 0.001):  # the second is a millisecond early
        sim.advance(wait)
        ann.send_packet(FIRE, NORTH_EAST)
    sim.advance(0.04)
    _, bullets = worlds(ann)[-1]
    assert len(bullets) == 2
    assert next(iter(sim.rooms["r1"].ships.values())).timer.remaining("reload") == 0.46


def test_three_hits_score_and_the_victim_is_back_three_seconds_later(duel):
    sim, ann, bob = duel
    for _ in range(3):
        ann.send_packet(FIRE, EAST)
        sim.advance(0.5)
    hits = [HIT_PAYLOAD.unpack(payload) for packet_id, payload in ann.read_packets() if packet_id == HIT]
    assert hits == [(1, 2, 2), (1, 2, 1), (1, 2, 0)]
    sim.advance(2.95)
    ships, _ = worlds(bob)[-1]
    assert (ships[1][2:], ships[2][2:]) == ((3, 1), (0, 0))
    sim.advance(0.05)
    assert worlds(bob)[-1][0][2][2] == 3


def test_a_dropped_ship_stands_still_and_a_bad_packet_is_answered(duel):
    sim, ann, bob = duel
    ann.send_packet(STEER, STEER_PAYLOAD.pack(1, 0))
    sim.advance(0.5)
    ann.disconnect()
    bob.send_packet(FIRE, b"")
    sim.advance(0.5)
    assert worlds(bob)[-1][0][1][:2] == (200, 500)
    assert bob.read() == ["! bad_packet: there is no packet 11 of 0 bytes in this game"]
