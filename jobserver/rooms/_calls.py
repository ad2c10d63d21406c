"""What `call_room` may reach, and how it fails."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from functools import partial, partialmethod
from typing import TYPE_CHECKING, Any, NamedTuple

from jobserver.rooms._interface import LIBRARY
from jobserver.rooms._jobs import Jobs
from jobserver.rooms._session import checked_text
from jobserver.timer import LAST_DATE, Job, SteppedClock, countdown, from_utc
from jobserver.wire import not_plain, plain_copy

if TYPE_CHECKING:
    from jobserver.rooms._environment import Environment

MAX_REQUEST_ID_BYTES = 128
_HTTP_STATUSES = {"no_room": 404, "bad_arguments": 422, "id_reused": 422, "failed": 500, "unavailable": 503}


class CallError(Exception):
    """Why a call failed. An action or a called method may raise one, and its caller gets the same `code` and `text`."""

    def __init__(self, code: str, text: str = "") -> None:
        super().__init__(checked_text("code", code), checked_text("text", text))
        self.code, self.text = code, text

    def __str__(self) -> str:
        return f"{self.code}: {self.text}" if self.text else f"{self.code}"

    @property
    def http_status(self) -> int:
        """For an HTTP service's answer. A game's own code is 409."""
        return _HTTP_STATUSES.get(self.code, 409)


class Request(NamedTuple):
    target: str
    method: str
    args: list[Any]
    create: bool
    request_id: str | None = None


class CallResult(NamedTuple):
    """A call's result or, if there is a `code`, its `CallError`."""

    value: Any = None
    code: str | None = None
    text: str = ""

    @classmethod
    def of_failure(cls, error: BaseException) -> CallResult:
        return cls(code="failed", text=f"{type(error).__name__}: {error}")

    def result(self) -> Any:
        if self.code is not None:
            raise CallError(self.code, self.text)
        return self.value


def checked_request(
    env: Environment | None, target: str, method: str, args: tuple[Any, ...], create: bool, request_id: str | None
) -> Request:
    check_address(target, method)
    copies = copy_arguments(args) if env is None else env.plain_arguments(target, method, args)
    return Request(target, method, copies, bool(create), checked_request_id(request_id))


def check_address(target: str, method: str) -> None:
    if callable(method):
        raise TypeError(f"method must be the method's name, as in {getattr(method, '__name__', 'upgrade')!r}")
    checked_text("target", target)
    checked_text("method", method)


def checked_request_id(request_id: str | None) -> str | None:
    if request_id is not None:
        size = len(checked_text("request_id", request_id).encode(errors="surrogatepass"))
        if not 0 < size <= MAX_REQUEST_ID_BYTES:
            raise CallError("bad_arguments", f"request_id must have from 1 to {MAX_REQUEST_ID_BYTES} bytes, not {size}")
    return request_id


def copy_arguments(args: Iterable[Any]) -> list[Any]:
    return [plain_copy(f"args[{at}]", arg) for at, arg in enumerate(args)]


def copy_result(clock: SteppedClock, value: object) -> Any:
    return plain_copy("the result", value, convert=partial(countdown_or, not_plain, clock))


def declared_fields(cls: type, method: str, value: object) -> Any:
    """Of a result with dataclasses or models in it. Only this needs pydantic."""
    from jobserver.rooms import _to_result

    return _to_result.declared_fields(cls, member_method(cls, method), value)


def countdown_or(convert: Callable[[object], object], clock: SteppedClock, value: object) -> object:
    """A job in a result becomes a dict. Its date stays true, however late the result is read."""
    if not isinstance(value, Job):
        return convert(value)
    if not value.active:
        return None
    wait = countdown(value, clock.timer)
    ends = wait.get("ends")
    remaining = wait.get("remaining") if ends is None else max(round(ends - clock.time / 1e6, 3), 0.0)
    date = None if ends is None else from_utc(min(clock.start + round(ends * 1e6), LAST_DATE - 1))
    return {"remaining": remaining, "duration": wait["duration"], "paused": "ends" not in wait, "ends_at": date}


def member_method(cls: type, name: str) -> Any:
    """The class's own attribute of that name, if that is some sort of method."""
    member = next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), None)
    is_method = isinstance(member, classmethod | partialmethod) or (callable(member) and not inspect.isclass(member))
    return member if is_method and hasattr(member, "__get__") else None


def public_method(cls: type, name: str) -> Any:
    """Like `member_method`, for one that is public, is no hook, and is defined by one of the game's own classes."""
    ours = [base.__module__.startswith(LIBRARY) for base in cls.__mro__ if name in vars(base)]
    is_hook = name.startswith("on_") and any(ours)
    return None if not ours or ours[0] or name[:1] == "_" or is_hook else member_method(cls, name)


def find_method(room: object, name: str) -> Callable[..., object] | None:
    return bound(public_method(type(room), name), room)


def bound(member: Any, room: object) -> Callable[..., object] | None:
    return None if member is None else member.__get__(room, type(room))


def no_such_method(cls: type, name: str) -> AttributeError:
    return AttributeError(f"{cls.__name__} defines no public method {name!r} that is not a hook")


def run_method(
    jobs: Jobs, method: Callable[..., object], args: list[Any], convert: Callable[[object], object]
) -> CallResult:
    value, error = jobs.call(method, tuple(args), convert)
    if error is None:
        return CallResult(value)
    if isinstance(error, CallError):
        return CallResult(code=error.code, text=error.text)
    jobs.report(error, method)
    return CallResult.of_failure(error)
