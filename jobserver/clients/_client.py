"""One player: what its input does, and what becomes of it when its connection goes."""

from __future__ import annotations

from jobserver.clients import _commands
from jobserver.clients._link import NoLink
from jobserver.clients._traveller import LINES_PER_RECEIPT, Reason, Traveller
from jobserver.rooms import records
from jobserver.wire import Packet, Problem, Signal

_new_tuple = tuple.__new__


class Client(Traveller):
    __slots__ = ()

    def handle(self, event: str | Packet | Problem | Signal) -> None:
        if isinstance(event, str):
            self.hub.tally.lines_in += 1
            if event[0] == "/" and _commands.run(self, event):
                return
            if (seat := self.seat) is not None and (posted := seat.posted + 1) % LINES_PER_RECEIPT:
                seat.posted = posted  # `say`, inlined for the commonest record
                seat.post(_new_tuple(records.Line, (seat.number, event)))
            else:
                self.say(records.Line, event)
        elif isinstance(event, Packet):
            self.hub.tally.lines_in += 1
            self.say(records.GamePacket, *event)
        elif isinstance(event, Problem):
            if event.fatal:
                self.end(Reason.DROPPED, event.code, event.line)
            else:
                self.tell(event.line)
        elif event is Signal.QUIT:
            self.quit()
        elif event is Signal.END:
            self.end(Reason.DROPPED, "dropped", settle=True)

    def disconnected(self) -> None:
        self.link = NoLink()
        self.end(Reason.DROPPED, "dropped")
