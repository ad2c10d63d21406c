"""What a room's gate tells a recorder. Times are microseconds on the room's clock."""

from __future__ import annotations

from jobserver.rooms._records import Act, Input, Output


class Tap:
    """Here they do nothing. None of them may raise."""

    def note_input(self, time: float, record: Input) -> None:
        """The core is about to apply it."""

    def note_own(self, record: Input) -> None:
        """One of the room's own jobs is posting it."""

    def note_act(self, record: Act) -> None:
        """The running job is doing this, which may become output."""

    def note_failure(self) -> None:
        """The game's code has raised."""

    def note_pause(self, jobs: int) -> None:
        """After so many jobs of this turn, a saved room has ended a transaction early."""

    def note_output(self, output: list[Output], *, ends_turn: bool) -> None:
        """It is about to be drained."""

    def note_gap(self, cause: str) -> None:
        """Something has changed the room, and was no record."""

    def note_halt(self) -> None:
        """The room is stopped wherever it is, perhaps between two jobs."""
