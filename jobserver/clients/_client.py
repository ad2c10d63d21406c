"""One player, and what its input does. `Traveller` has its way between rooms, and `Player` between connections."""

from __future__ import annotations

from jobserver.clients import _commands
from jobserver.clients._link import as_drop
from jobserver.clients._player import Player
from jobserver.clients._traveller import LINES_PER_RECEIPT, Reason
from jobserver.rooms import records
from jobserver.wire import Heard, Packet, Problem, Signal

_new_tuple = tuple.__new__


class Client(Player):
    __slots__ = ()

    def handle(self, event: Heard) -> None:
        if isinstance(event, str):
            self.hub.tally.lines_in += 1
            if event[0] == "/" and _commands.run(self, event):
                return
            if (seat := self.seat) is not None and (posted := seat.posted + 1) % LINES_PER_RECEIPT:
                seat.posted = posted  # `say`, inlined for the commonest record
                seat.post(_new_tuple(records.Line, (seat.number, event)))
            else:
                self.refuse(self.barrier) if self.barrier else self.say(records.Line, event)
        elif isinstance(event, Packet):
            self.hub.tally.lines_in += 1
            self.refuse(self.barrier) if self.barrier else self.say(records.GamePacket, *event)
        elif (drop := as_drop(event)) and self.may_return:
            self.drop(*drop)
        elif isinstance(event, Problem):
            self.refuse(event)
        elif event is Signal.QUIT:
            self.quit()
        elif event is Signal.END:
            self.end(Reason.DROPPED, "dropped", settle=True)
