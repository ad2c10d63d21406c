"""How `session.data` gets from one room to the next, which may be in another process.

A join asks the new room first, so `on_admit` works on the data before the old room's `on_leave` has had its turn.
`on_join` must see what both did.
"""

from __future__ import annotations

from typing import Any

from jobserver.rooms._records import Data
from jobserver.wire import plain_copy


def travelling_copy(data: Data) -> tuple[Data, list[str]]:
    """A deep copy of the entries that can travel, and a complaint about each of the others."""
    copy, complaints = {}, []
    for key, value in data.items():
        try:
            copy[plain_copy("its key", key, subclasses=True)] = plain_copy("its value", value, subclasses=True)
        except Exception as error:
            complaints.append(f"session.data[{key!r}] was left behind: {error}")
    return copy, complaints


class Draft(dict[Any, Any]):
    """`session.data` in `on_admit`. It notes assignments, as one of the value that was there shows in no other way."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.read: set[Any] = set()
        self.assigned: dict[Any, bool] = {}  # True if without a look at the old value

    def __getitem__(self, key: Any) -> Any:
        self.read.add(key)
        return super().__getitem__(key)

    def get(self, key: Any, default: Any = None) -> Any:
        self.read.add(key)
        return super().get(key, default)

    def __setitem__(self, key: Any, value: Any) -> None:
        self.assigned.setdefault(key, key not in self.read)
        super().__setitem__(key, value)

    def setdefault(self, key: Any, default: Any = None) -> Any:
        self[key] = value = self.get(key, default)
        return value

    def update(self, *args: Any, **kwargs: Any) -> None:
        for key, value in dict(*args, **kwargs).items():
            self[key] = value

    def __ior__(self, other: Any) -> Draft:  # type: ignore[misc]
        self.update(other)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)  # a game's copy of it is an ordinary dict


def merged(arrived: Data, admitted: Data, left: Data) -> Data:
    """The data as `on_leave` `left` it, with what `on_admit` did on top.

    A value that `on_admit` only wrote back, as in `data["gold"] = data.get("gold", 0)`, yields to a newer one.
    """
    assigned = admitted.assigned if isinstance(admitted, Draft) else dict.fromkeys(admitted, False)
    data = {key: value for key, value in left.items() if key in admitted or key not in arrived}
    for key, value in admitted.items():
        if key not in arrived or arrived[key] != value or assigned.get(key):
            data[key] = value
        elif key in assigned:
            data.setdefault(key, value)
    return data
