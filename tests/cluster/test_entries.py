"""What a node does with entries that pile up or can't be read. Two nodes in memory."""

from jobserver import Room
from jobserver.games import Chat
from tests.internals import unread_writes
from tests.two_nodes import RemoteSim, loose_ends


def test_an_item_that_fails_costs_neither_the_rest_of_its_entry_nor_anyones_answer(logs):
    heard = []

    class Listening(Room):
        def on_message(self, session, text):
            heard.append(text)

    with RemoteSim(Listening, latency=0.01) as sim:
        ann, bob = sim.connect("ann"), sim.connect("bob", "lobby")
        sim.advance(1)
        bob.send("/join r1"), ann.send("after it")
        sim.tamper = lambda items: [["junk"], *items[1:]]
        sim.advance(0.01)
        sim.tamper = list
        sim.advance(2)
        assert heard == ["after it"]
        assert [line.split(":")[0] for line in ann.read()][:2] == ["! room_lost", "* You joined lobby."]
        assert bob.read()[-1] == "* You joined r1."
        assert not loose_ends(sim)
    assert [entry["event"] for entry in logs] == ["unreadable message from another node"]


def test_an_answer_that_a_closed_room_turned_away_comes_from_the_next():
    with RemoteSim(Chat, latency=0.1) as sim:
        ann = sim.connect("ann")
        sim.advance(1)
        sim.rooms["r1"].close()
        sim.advance(0.25)
        ann.send("first\n/whoami")
        sim.advance(2)
        assert ann.read()[-2:] == ["* You joined lobby.", "* You are ann#1."]


def test_a_join_through_a_peer_that_has_said_goodbye_is_answered():
    with RemoteSim(Chat) as sim:
        sim.peers[0].close()
        assert sim.connect().read()[0].startswith("! unavailable")


def test_flushes_that_arrive_together_are_written_as_one_and_in_order():
    with RemoteSim(Chat, flush_interval=0.02, latency=0.5) as sim:
        ann = sim.connect("ann")
        sim.advance(5)
        for number in range(20):
            sim.rooms["r1"].broadcast(str(number))
            sim.advance(0.02)
        sim.advance(1)
        assert unread_writes(ann) == [b"".join(b"%d\r\n" % number for number in range(20))]


def test_a_large_entry_goes_in_pieces_and_a_lost_piece_is_a_gap_that_spoils_no_later_entry(logs):
    with RemoteSim(Chat) as sim:
        ann, home = sim.connect("ann"), sim.peers[1]
        entries, sizes, lose = home.entries, [], None

        def measured(sender):
            for entry in entries(sender):
                sizes.append(len(entry))
                yield from [entry] * (len(sizes) != lose)

        def hear_a_long_line():
            sim.rooms["r1"].broadcast("x" * 1_000_000)
            sim.advance(0.5)
            return ann.read()

        home.entries = measured
        assert hear_a_long_line() == ["x" * 1_000_000]
        assert len(sizes) == 4 and max(sizes) < 256 * 1024 + 100
        lose = 6
        assert hear_a_long_line()[0].startswith("! room_lost")
        ann.send("/join r1")
        assert hear_a_long_line() == ["* You joined r1.", "x" * 1_000_000]
    assert [entry["event"] for entry in logs] == ["gap in a node's messages"]
