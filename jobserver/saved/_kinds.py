"""A server's saved kinds, and the checks that a call or a post gets before it is sent to one."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from jobserver.rooms import calls, checked_text
from jobserver.saved._format import PostBody
from jobserver.saved._values import arguments_of, state_type_of, to_plain
from jobserver.sessions import names
from jobserver.timer import checks


class SavedKinds:
    def __init__(self, classes: Mapping[str, type | None], default_kind: str) -> None:
        """A replay may lack some of the classes. `default_kind` is what a bare name means, saved or not."""
        self.classes, self._default_kind = classes, default_kind

    def saved_kind(self, kind: str, name: str) -> str | None:
        """The saved kind that a target's two parts mean, if any."""
        if not kind and names.key(name) != names.LOBBY:
            kind = self._default_kind
        return kind if kind in self.classes else None

    def checked_kind(self, kind: str) -> str:
        if (key := names.key(checked_text("kind", kind).strip())) not in self.classes:
            raise ValueError(f"kind must be a saved kind ({', '.join(self.classes)}), not {kind!r}")
        return key

    def plain_arguments(self, target: str, method: str, args: tuple[Any, ...]) -> list[Any]:
        """For a call to any room. Only a typed room's are checked here; the others judge their own."""
        if (kind := self.saved_kind(*names.split_target(target))) is None:
            return calls.copy_arguments(args)
        cls = self.classes[kind]
        if cls is not None and state_type_of(cls) and calls.public_method(cls, method):
            return arguments_of(cls, method).store(args)
        return _unchecked(cls, args)

    def new_post(self, target: str, method: str, args: tuple[Any, ...], create: bool) -> tuple[str, PostBody]:
        """The room that it is for, and the post. Raises if it could never run."""
        calls.check_address(target, method)
        kind, name = names.split_target(target)
        if kind not in self.classes:
            raise ValueError(f"target must be KIND:NAME of a saved kind ({', '.join(self.classes)}), not {target!r}")
        if (room := names.saved_key(kind, name)) is None:
            raise ValueError(f"a saved room's name is {names.SAVED_RULE}, not {name!r}")
        if (cls := self.classes[kind]) is None:
            return room, PostBody(method, _unchecked(cls, args), bool(create))
        if (member := calls.public_method(cls, method)) is None:
            raise calls.no_such_method(cls, method)
        checks.body(f"{cls.__name__}.{method}", member)
        return room, PostBody(method, arguments_of(cls, method).store(args), bool(create))


def _unchecked(cls: type | None, args: tuple[Any, ...]) -> list[Any]:
    return [to_plain(cls, f"args[{at}]", arg) for at, arg in enumerate(args)]
