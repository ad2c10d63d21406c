"""Checks an action's arguments against its annotations, by pydantic. They come as JSON, or as the words of a line."""

from __future__ import annotations

import inspect
import json
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from jobserver.rooms._annotations import annotation_of, evaluated, signature, unusable_annotation
from jobserver.rooms._calls import CallError
from jobserver.rooms._forms import form_fields
from jobserver.rooms._strictness import check_parsed_numbers, hidden_fields
from jobserver.wire import Unsendable, cleaned, to_json

MAX_COMPLAINTS = 3
_WORDS = {"true": True, "false": False, "null": None}
_PLAINER = {"missing_keyword_only_argument": "is missing", "unexpected_keyword_argument": "is not a known field"}
_PLAINER |= {"missing": "is missing", "extra_forbidden": "is not a known field"}


class Parameters:
    """Those after the session. A misfit raises `CallError`."""

    def __init__(self, function: Callable[..., object], cls: type | None) -> None:
        parameters = list(signature(function).parameters.values())[2:]
        if any(each.kind not in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY) for each in parameters):
            raise TypeError(f"{function.__qualname__} is an action, so each of its parameters must take a keyword")
        self._names = [each.name for each in parameters]
        self.usage = " ".join(
            each.name.upper() if each.default is each.empty else f"[{each.name.upper()}]" for each in parameters
        )

        def keywords(**arguments: object) -> dict[str, object]:
            return arguments

        annotations = {name: annotation_of(function, name, cls) for name in self._names}
        keywords.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
            [each.replace(kind=each.KEYWORD_ONLY) for each in parameters]
        )
        try:
            keywords.__annotations__ = {name: evaluated(each.written, each.names) for name, each in annotations.items()}
            self._adapter: TypeAdapter[dict[str, Any]] = TypeAdapter(keywords)  # type: ignore[arg-type]
            self._adapter.rebuild()
            self._hidden = hidden_fields(self._adapter.core_schema)
        except (NameError, TypeError, PydanticUserError) as error:
            raise unusable_annotation(function.__qualname__, error) from None

    @cached_property
    def fields(self) -> list[dict[str, Any]]:
        return form_fields(self._adapter)

    def from_json(self, arguments: bytes) -> dict[str, Any]:
        try:
            return self._validate(arguments)
        except ValidationError as error:
            raise _misfit(error) from None

    def from_words(self, line: str) -> dict[str, Any]:
        """Each word is tried as a string, and then as JSON. The last parameter takes the rest of the line."""
        if line and not self._names:
            raise CallError("bad_arguments", "it takes no arguments")
        words: dict[str, Any] = dict(zip(self._names, line.split(maxsplit=len(self._names) - 1), strict=False))
        try:
            return self._validate(to_json(words))
        except ValidationError as error:
            refused = {each["loc"][0] for each in error.errors() if each["loc"]}
        try:
            values = cleaned({name: _as_json(word) if name in refused else word for name, word in words.items()})
        except Unsendable as error:
            raise _refusal(error) from None
        return self.from_json(to_json(values))

    def _validate(self, arguments: bytes) -> dict[str, Any]:
        if self._hidden:
            json.loads(arguments, object_hook=self._refuse_hidden)
        values = self._adapter.validate_json(arguments, strict=True, extra="forbid")
        try:
            check_parsed_numbers(values)
        except Unsendable as error:
            raise _refusal(error) from None
        return values

    def _refuse_hidden(self, fields: dict[str, object]) -> None:
        if names := self._hidden.intersection(fields):
            raise CallError("bad_arguments", f"{min(names)} is not a known field")


def _as_json(word: str) -> object:
    """Also as people type it: `True`, `.5`, `+3`, `07`, or in full-width letters."""
    narrow = unicodedata.normalize("NFKC", word).lower()
    if narrow in _WORDS:
        return _WORDS[narrow]
    for read, text in ((int, narrow), (float, narrow), (json.loads, word)):
        with suppress(ValueError, RecursionError):
            return read(text)
    return word


def _refusal(error: Unsendable) -> CallError:
    return CallError("bad_arguments", error.about("").removeprefix("."))


def _misfit(error: ValidationError) -> CallError:
    complaints = []
    for each in error.errors(include_url=False, include_context=False, include_input=False)[:MAX_COMPLAINTS]:
        path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in each["loc"])[1:200]
        plainer = _PLAINER.get(each["type"])
        complaints.append(f"{path} {plainer}" if plainer else f"{path or 'the arguments'}: {each['msg']}")
    return CallError("bad_arguments", "; ".join(complaints))
