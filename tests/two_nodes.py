"""Two nodes in memory: the cluster's own peers, forwarders and codec on one manual clock, with no engine between."""

import json
from collections import ChainMap
from contextvars import Context
from itertools import count

from jobserver import Room
from jobserver.cluster._codec import unpack_entry
from jobserver.cluster._peer import Peer
from jobserver.sessions import Deferred, Directory, MayOpen, RoomProxy
from jobserver.testing import Sim


class RemoteSim(Sim):
    """A `Sim` whose clients are on an edge node. All rooms but their lobby are on `home`, which is a `Sim` too.

    Entries take `latency` to cross. `tamper` may change each one's items on the way.
    """

    def __init__(self, rooms, *, latency=0, **options):
        self._latency, self.tamper = latency, lambda items: items
        self.home = Sim(Room)
        super().__init__(rooms, **options)

    def _start(self, kinds, flush_interval, dice):
        super()._start(kinds, flush_interval, dice)
        self.home._timer, self.home._store = self._timer, self._store
        self.home._start(kinds, flush_interval, dice)
        edge, home = self._hub, self.home._hub
        edge.errors += home.errors
        home.errors, home.load_errors, home.session_ids = edge.errors, edge.load_errors, edge.session_ids
        edge.directory = directory = _EdgeDirectory(home)
        edge.saved.find = directory.find_saved
        directory.peer = Peer(edge, "home", lambda address: Deferred.resolved(None), self._wake)
        self.peers = directory.peer, Peer(home, "edge", directory.find_runner, self._wake)
        self.hubs = edge, home
        raise_errors = edge.raise_errors
        edge.raise_errors = home.raise_errors = lambda: (self._latency or self._cross(), raise_errors())
        call = edge.call
        edge.call = lambda request: (call(request), self._cross())[0]

    @property
    def rooms(self):
        return ChainMap(super().rooms, self.home.rooms)

    async def settle(self):
        await self.home.settle()
        await super().settle()

    def _shut_down(self):
        for hub in self.hubs:
            hub.stopping = hub.saved.holder is not None
        latency, self._latency = self._latency, 0
        super()._shut_down()
        self._cross()
        self.home._shut_down()
        self._latency = latency

    def _wake(self):
        self._timer.after(self._latency, self._cross)

    def _cross(self):
        while entries := [
            (receiver, unpack_entry(entry))
            for sender, receiver in (self.peers, self.peers[::-1])
            for entry in sender.entries("other")
        ]:
            for receiver, (_, number, items) in entries:
                Context().run(receiver._hub.scheduler.run, receiver.receive(number, self.tamper(items)))
            if self._latency:
                return


class _EdgeDirectory(Directory):
    """Has every room opened on the other node."""

    def __init__(self, home):
        super().__init__()
        self._home, self._epochs = home, count()
        self._options = {}  # of the rooms that /match is about to open
        self.names = home.directory.names

    async def claim_room(self, key, name, kind, *, public):
        target = name if key in self._home.rooms else f"{kind}:{name}"
        found = await self._home.find_room(target, MayOpen.ALWAYS, self._options.pop(key, None))
        return await self.locate_room(key) if isinstance(found, RoomProxy) else found

    async def find_saved(self, kind, name, may_open, options=None):
        found = await self._home.saved.find(kind, name, may_open, options)
        return await self.locate_room(found.name) if isinstance(found, RoomProxy) else found

    async def locate_room(self, key):
        if key not in self._home.rooms:
            return None
        place = self._home.rooms[key].proxy
        address = vars(place).setdefault("address", f"{next(self._epochs)} {key}")
        return self.peer.proxy(address, place.name, place.kind)

    async def public_rooms(self, most):
        return await self._home.directory.public_rooms(most)

    async def listings(self, prefix, start, most):
        return await self._home.directory.listings(prefix, start, most)

    async def find_match(self, pool, new, but):
        room = await self._home.directory.find_match(pool, new, but)
        self._options[room] = dict(json.loads(pool.partition(" ")[2] or "[]"))
        return room

    def forget_match(self, pool, target):
        self._home.directory.forget_match(pool, target)

    def find_runner(self, address):
        room = self._home.rooms.get(address.split()[1])
        return Deferred.resolved(room.runner if room and vars(room.proxy).get("address") == address else None)


def loose_ends(sim):
    """What should not be there once a `Sim` has come to rest: open questions, busy clients, and seats of nobody."""
    hubs, peers = getattr(sim, "hubs", [sim._hub]), getattr(sim, "peers", [])
    rooms = [room for hub in hubs for room in hub.rooms.values()]
    places = [room.proxy for room in rooms] + [visit.proxy for peer in peers for visit in peer._remote_rooms.values()]
    clients = [client for hub in hubs for client in hub.clients.values()]
    held = {client.seat for client in clients if client.membership}
    found = {
        "open questions": [number for place in places for number in place.questions]
        + [number for peer in peers for guests in peer._remote_members.values() for number in guests._questions],
        "busy clients": [client.name for client in clients if client.procedures or client.membership is None],
        "seats of nobody": {seat for place in places for seat in place.memberships} ^ held,
        "stays of nobody": {seat for room in rooms for seat in room.runner.core.seats} ^ held,
        "names of nobody": [name for name, client in hubs[0].directory.names.items() if client not in clients],
        "waiting work": [hub for hub in hubs if not hub.scheduler.idle or hub.tasks or hub.unstarted],
    }
    return {what: which for what, which in found.items() if which}
