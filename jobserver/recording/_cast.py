"""Who is who in a replayed room. A recording speaks of seats, and its reader wants names."""

from __future__ import annotations

from jobserver.rooms import records


class Cast:
    def __init__(self) -> None:
        self._names: dict[int, str] = {}
        self._members: dict[int, None] = {}
        self._asked: records.Admit | records.Leave | None = None
        self._audience: dict[int, str] | None = None

    def name(self, seat: int) -> str:
        return self._names.get(seat, "someone who has left")

    @property
    def audience(self) -> dict[int, str]:
        """The names of those who get a broadcast, by seat. It is the same object until that changes."""
        if self._audience is None:
            self._audience = {seat: self.name(seat) for seat in self._members}
        return self._audience

    def note_input(self, record: records.Input) -> None:
        if isinstance(record, records.Admit) or (
            isinstance(record, records.Enter | records.Rename) and record.seat in self._names
        ):
            self._names[record.seat], self._audience = record.name, None
        self._asked = record if isinstance(record, records.Admit | records.Leave) else None

    def note_output(self, record: records.Output) -> None:
        match record, self._asked:
            case records.Entered(seat), _:
                self._members[seat] = self._audience = None
            case records.Stood(seat), _:
                self._audience = self._members.pop(seat, None)
            case records.Reply(problem=problem), asked if asked and (problem or isinstance(asked, records.Leave)):
                self._names.pop(asked.seat, None)
