"""Games are played over sockets on two nodes, and each is replayed in a new process."""

import os
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import village
import werewolf

from jobserver import Room
from jobserver.games import Arena, Chat
from jobserver.testing import replay
from tests.framed import PacketClient, WebClient
from tests.recording.stage import Steward
from tests.recording.studio import RecordedSim, lines
from tests.support import ROOT, ServerProcess, run, wait_until

CLASSES = {"chat": Chat, "arena": Arena, "steward": Steward, "village": village.Village, "auction": village.Auction}
CLASSES["werewolf"] = werewolf.Werewolf
ROOMS = [flag for kind, cls in CLASSES.items() for flag in ("--room", f"{kind}={cls.__module__}:{cls.__name__}")]


@pytest.fixture
def new_node(cluster, sqlite, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.fspath(ROOT / "docs" / "examples"))
    common = ("--packet-port", 0, "--web-port", 0, "--flush-interval", 0.02, "--store", sqlite.url, *ROOMS)
    return lambda *flags: cluster.bare_node(*common, "--record", tmp_path / "rec", *flags, lease=30)


def stall(node):
    node.process.send_signal(signal.SIGSTOP)
    time.sleep(3.2)  # a flush must be over 2 s late
    node.process.send_signal(signal.SIGCONT)


def stop(node):
    node.process.terminate()
    assert node.process.wait() == 0


def replayed_elsewhere(folder):
    """What the command prints, by the start of each file's name."""
    files, printed = sorted(folder.iterdir()), {}
    with ThreadPoolExecutor(2) as pool:
        for file, result in zip(files, pool.map(lambda file: run("replay", file, *ROOMS), files), strict=True):
            assert (result.returncode, result.stderr) == (0, ""), result.stdout + result.stderr
            printed[title] = printed.get(title := file.name.rpartition("-")[0], "") + result.stdout
    return printed


class Listening:
    """A client that keeps all that it reads."""

    def __init__(self, node, kind, first, room):
        self.client, self.heard = node.open(kind).get_token(), []
        self.client.ask(first, "You are now", "Logged in")
        self.client.send(f"/join {room}")
        name = room.rpartition(":")[2]
        self.heard.append(self.client.through(f"You joined {name}", f"/join {name}")[-1])

    def ask(self, line, *texts):
        self.client.send(line)
        return self.hear(*texts)

    def hear(self, *texts):
        self.heard += self.client.through(*texts)
        return self.heard[-1]

    def drop_and_resume(self, node, witness):
        old = self.client
        old.reset()
        witness.hear("lost the connection")
        self.client = node.open(type(old))
        assert self.client.resume(old).startswith("* Resumed")


def assert_replayed_as_heard(folder, title, name, player):
    [file] = folder.glob(f"{title}-*")
    assert lines(replay(file, CLASSES[title.partition("-")[0]]), name)[: len(player.heard)] == player.heard


def test_arena_chat_and_village(new_node, tmp_path):
    home, edge = new_node(), new_node("--loop", "asyncio")
    ann, bob = Listening(home, WebClient, "/name ann", "arena:pit"), Listening(edge, WebClient, "/name bob", "pit")
    cat, dan = Listening(home, WebClient, "/name cat", "chat:r1"), Listening(edge, PacketClient, "/name dan", "r1")
    stewards = [node.connect(f"s{number}", "steward:hall") for number, node in enumerate([home, edge] * 4)]
    farmer = Listening(home, WebClient, "/name farmer", "village:하늘")

    cat.ask("/every 1 똑딱", "Timer 1")
    dan.ask("/name 단", "You are now")
    dan.ask("안녕", "안녕")
    farmer.ask("bid 30", "gold 70")
    assert stewards[1].ask("call village:하늘 upgrade farm", "answer") == "answer None"
    assert stewards[0].ask("call village:하늘 upgrade moat", "answer").startswith("answer bad_arguments")
    roll = stewards[3].ask("roll", "roll")
    bob.drop_and_resume(home, witness=ann)
    ann.hear("Fight!")
    ann.ask("poison bob", "poisons")  # so that a job falls due in the stall
    stall(home)
    bob.hear("poison burns")
    bob.ask("hit", "hits")
    bob.ask("hit", "Not yet")
    ann.ask("/who", "2 in pit")
    cat.ask("/timers", "due in")
    farmer.ask("look", "gold 50")
    bob.client.ask("/quit", "Bye")
    ann.hear("bob leaves")
    stop(home)

    printed = replayed_elsewhere(tmp_path / "rec")
    expected = {
        "arena-pit": ["bob loses the connection", "bob resumes", "the clock jumps", "bob leaves (quit)"],
        "chat-r1": ["dan is now 단", "to all: <단> 안녕", "the clock jumps"],
        "steward-hall": [f"to all: {roll}", "spawned work returns None", "work raises CallError: bad_arguments"],
        "village-하늘": ["call upgrade('farm')", "post to auction:relics: offer('하늘', 30)", "the server stops"],
    }
    assert [text for title, texts in expected.items() for text in texts if text not in printed[title]] == []
    for title, name, player in (("arena-pit", "ann", ann), ("arena-pit", "bob", bob), ("chat-r1", "cat", cat)):
        assert_replayed_as_heard(tmp_path / "rec", title, name, player)
    assert_replayed_as_heard(tmp_path / "rec", "village-하늘", "farmer", farmer)
    assert [file for file in (tmp_path / "rec").iterdir() if bob.client.token.encode() in file.read_bytes()] == []


def test_werewolf_across_a_stall_and_a_move_to_another_node(new_node, tmp_path):
    home, edge = (new_node("--authenticate", "tests.sessions.returning.stage:authenticate") for _ in range(2))
    first = home.connect()
    first.ask("/login 1:secret", "Logged in")
    table = re.search(r"match-\w+", first.ask("/match werewolf", "You joined a match"))[0]
    second, third = (Listening(edge, WebClient, f"/login {user}:secret", f"werewolf:{table}") for user in (2, 3))
    third.ask("/start", "You are user3 the")
    second.drop_and_resume(edge, witness=third)
    stall(home)
    second.ask("/vote user3", "* Done.")
    third.hear("votes")
    heard_at_home = list(second.heard)
    stop(home)
    second.hear("user2 sits down")
    first = edge.connect()
    first.ask("/login 1:secret", "user1 sits down")
    first.send("/vote user3")
    ending = third.ask("/vote user1", "wins!")
    stop(edge)

    [printed] = replayed_elsewhere(tmp_path / "rec").values()
    assert f"to all: {ending}" in printed
    before, after = sorted((tmp_path / "rec").iterdir())
    assert lines(replay(before, werewolf.Werewolf), "user2")[: len(heard_at_home)] == heard_at_home
    assert replay(after, werewolf.Werewolf).room.state.phase == "over"
    assert b"secret" not in before.read_bytes() + after.read_bytes()


def test_after_a_kill_a_file_replays_as_far_as_it_was_written_and_the_system_clock_is_caught(tmp_path):
    careless = ("--room", "careless=tests.recording.stage:Careless")
    with ServerProcess("--record", tmp_path, "--room", "chat=jobserver.games:Chat", *careless) as server:
        ann = server.connect("ann", "careless:c")
        line = ann.ask("time?", "it is")
        ann.send("/join r1", "/after 1h later", "hello")
        wait_until(lambda: any(b"hello" in file.read_bytes() for file in tmp_path.iterdir()))
    clock, chat = sorted(tmp_path.iterdir())

    result = run("replay", chat, "--timers")
    assert result.returncode == 0
    assert re.search(
        r"to all: <ann> hello\n\nPending at .*\nroom.timer\n  in 3\d+.\d+ s  Chat._once_due\(", result.stdout
    )
    assert re.fullmatch(r"jobserver: the recording ends at \S+ s: the room was still open.*\n", result.stderr)
    assert "hello" not in run("replay", chat, "--until", 0).stdout

    result = run("replay", clock, *careless)
    assert result.returncode == 1
    assert f"  recorded  to ann: {line}\n  replayed  to ann: it is " in result.stderr
    assert "leaves" not in result.stdout
    further = run("replay", clock, *careless, "--timers")
    assert (further.returncode, "Pending at" in further.stdout, line in further.stderr) == (1, True, True)
    assert run("replay", tmp_path).stderr.endswith("is a folder; give one of the .rec files in it\n")
    assert "give one recording, not 2" in run("replay", clock, clock).stderr
    assert "stage:Careless; give its code with --room careless=MODULE:CLASS" in run("replay", clock).stderr


def test_a_games_own_chat_is_not_taken_for_the_bundled_one(tmp_path):
    with RecordedSim(type("Chat", (Room,), {"__module__": "mine"}), tmp_path) as sim:
        sim.connect("ann")
    result = run("replay", sim.file)
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.endswith("a recording of mine:Chat; give its code with --room chat=MODULE:CLASS\n")


def test_a_breakpoint_shows_the_replayed_room_and_quitting_it_is_no_error(tmp_path):
    with RecordedSim(Chat, tmp_path) as sim:
        sim.connect("ann").send("hello")
        sim.advance(1)
    hook = "def on_message(self, session, text):\n        breakpoint()\n        pass"
    (tmp_path / "stopping.py").write_text(f"from jobserver.games import Chat\nclass Stops(Chat):\n    {hook}\n")
    result = run("replay", sim.file, "--room", "chat=stopping:Stops", cwd=tmp_path, input="p session.name\nq\ny\n")
    assert "(Pdb) 'ann'" in result.stdout
    assert result.stderr == ""
