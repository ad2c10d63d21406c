"""A node's two connections to Redis: one writer that pipelines, and one reader that blocks.

redis-py's own retries are off. The writer resends a failed batch itself, whole and in order, and the reader
resumes from the last entry it read.
"""

from __future__ import annotations

import asyncio
import re
from collections.abc import Awaitable, Callable
from math import inf
from time import monotonic
from typing import Any, TypeAlias
from urllib.parse import urlsplit

from redis.asyncio import ConnectionPool
from redis.asyncio.connection import AbstractConnection, parse_url
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import NoPermissionError, RedisError, ResponseError

from jobserver._log import LimitedLog, log
from jobserver.cluster import _commands
from jobserver.cluster._commands import Command
from jobserver.sessions import Deferred

RETRY_SECONDS = 0.05
GATHER_SECONDS = 0.002  # the pause after a batch, in which the next one grows
START_SECONDS = 4.0
FAILURES = (RedisError, OSError)  # timeouts are among them

_BAD_URL = "must look like redis://[:password@]host:port/db, with any / ? # @ in the password percent-encoded"
_BAD_DATABASE = "must name its database by a number, as in redis://host:6379/1"

Ask: TypeAlias = Callable[[Command], Awaitable[Any]]  # gives the reply, which may be a `ResponseError`


class RedisClient:
    def __init__(self, url: str, timeout: float, block: float) -> None:
        # No error repeats the URL, or a part of it: a mistyped one may have the password anywhere.
        url = re.sub(r"^valkey(?=s?://)", "redis", url, flags=re.IGNORECASE)
        try:
            parts = urlsplit(url)
            if "@" in parts.path + parts.query + parts.fragment:
                raise ValueError
            fixed = {"protocol": 2, "retry": Retry(NoBackoff(), 0), "socket_timeout": None}
            options: dict[str, Any] = {**parse_url(url), **fixed}
            self._pool = ConnectionPool(**options)
            self._writer = self._connection()
        except (ValueError, TypeError, RedisError):
            raise ValueError(_BAD_URL) from None
        if parts.scheme != "unix" and not re.fullmatch(r"(/[0-9]+)?/?", parts.path):  # redis-py would make that 0
            raise ValueError(_BAD_DATABASE)
        self._timeout, self._block = timeout, block
        self.read_at = -inf  # when the reader last got an answer
        self.behind_since = inf  # since when it has had entries left to deal with
        self._queue: list[tuple[Command, Deferred[Any]]] = []
        self._sending: list[tuple[Command, Deferred[Any]]] = []
        self._work = asyncio.Event()
        self._log = LimitedLog()
        self.before_batch: Callable[[], None] = lambda: None

    async def connect(self) -> None:
        try:
            async with asyncio.timeout(START_SECONDS):
                # By itself, so that a refused SELECT isn't blamed on another command.
                await self._writer.connect()  # type: ignore[no-untyped-call]
            await _check_commands(self._ask_at_start)
            await _check_eviction(self._ask_at_start)
        except FAILURES as error:
            raise ConnectionError(f"can't use the cluster's engine: {self._explain(error)}") from None

    async def _ask_at_start(self, command: Command) -> Any:
        try:
            return (await self._exchange(self._writer, [command], START_SECONDS))[0]
        except ResponseError as error:
            return error

    async def close(self) -> None:
        await self._writer.disconnect(nowait=True)

    def send(self, command: Command) -> Deferred[Any]:
        """Queue a command. Its answer is the reply, or None if it was given up."""
        answer: Deferred[Any] = Deferred()
        self._queue.append((command, answer))
        self._work.set()
        return answer

    def wake(self) -> None:
        self._work.set()

    def abandon(self) -> list[Deferred[Any]]:
        """Forget every command that has no reply yet. The caller must answer them."""
        answers = [answer for _, answer in self._sending + self._queue]
        self._sending, self._queue = [], []
        return answers

    async def write_forever(self) -> None:
        while True:
            if not self._sending:
                await self._work.wait()
                self.before_batch()
                self._work.clear()
                self._sending, self._queue = self._queue, []
            batch = self._sending
            try:
                replies = await self._exchange(self._writer, [command for command, _ in batch], self._timeout)
            except FAILURES as error:
                await self._back_off(error)
                continue
            if batch is self._sending:
                self._sending = []
                for (_, answer), reply in zip(batch, replies, strict=True):
                    try:
                        answer.resolve(reply)
                    except Exception as error:  # one bad reply must not end the writer
                        self._log("error", "unusable reply from the engine", exc_info=error)
            await asyncio.sleep(GATHER_SECONDS)

    async def read_forever(
        self, node: str, on_entries: Callable[[str, list[bytes]], Awaitable[None]], on_failure: Callable[[], None]
    ) -> None:
        connection, last_id = self._connection(), "0-0"
        try:
            while True:
                # A new connection doesn't wait for entries at first, so that it is soon known to work.
                command = _commands.read(node, last_id, int(self._block * 1000) if connection.is_connected else 1)
                try:
                    (reply,) = await self._exchange(connection, [command], self._block + self._timeout)
                except FAILURES as error:
                    self.behind_since = inf
                    on_failure()
                    await self._back_off(error)
                    continue
                self.read_at = monotonic()
                if entries := reply[0][1] if reply else []:
                    last_id, self.behind_since = entries[-1][0].decode(), min(self.behind_since, self.read_at)
                    await on_entries(last_id, [fields[1] for _, fields in entries])
                if len(entries) < _commands.ENTRIES_PER_READ:
                    self.behind_since = inf
        finally:
            await connection.disconnect(nowait=True)

    def _connection(self) -> AbstractConnection:
        connection: AbstractConnection = self._pool.make_connection()  # type: ignore[no-untyped-call]
        return connection

    async def _exchange(self, connection: AbstractConnection, commands: list[Command], timeout: float) -> list[Any]:
        if not commands:
            return []
        try:
            async with asyncio.timeout(timeout):
                await connection.send_packed_command(connection.pack_commands(commands), check_health=False)
                return [await connection.read_response(disable_decoding=True) for _ in commands]
        except FAILURES:
            await connection.disconnect(nowait=True)  # replies may be left unread on it
            raise
        except RuntimeError as error:  # uvloop, for a write to a connection that has just been reset
            await connection.disconnect(nowait=True)
            raise ConnectionError("the connection was closed") from error

    async def _back_off(self, error: Exception) -> None:
        self._log("warning", "cluster engine failed", cause=self._explain(error))
        await asyncio.sleep(RETRY_SECONDS)

    def _explain(self, error: Exception) -> str:
        text = " ".join(str(error).split()) or "it doesn't answer"
        password = self._pool.connection_kwargs.get("password")
        return text.replace(password, "***") if password else text


# What a node checks as it starts. Each raises `ConnectionError`, with the cause in one line.


async def _check_commands(ask: Ask) -> None:
    """Later, a command that is refused would be sent again and again, and hold up all the others."""
    denied = []
    for probe in _commands.PROBES:
        reply = await ask(probe)
        if not isinstance(reply, ResponseError) or "not an integer" in f"{reply}":
            continue
        if "syntax error" in f"{reply}":
            raise ConnectionError("it is too old; Redis 6.2 or any Valkey will do")
        if "unknown command" in f"{reply}":
            raise ConnectionError(f"it has no command {probe[0]!s}, which nodes need")
        if not isinstance(reply, NoPermissionError):
            raise ConnectionError(f"{reply}")
        denied.append("~jobserver:*" if "permissions to access" in f"{reply}" else f"+{probe[0]!s}".lower())
    if denied:
        raise ConnectionError(f"its ACL denies what nodes need; give this user {' '.join(dict.fromkeys(denied))}")


async def _check_eviction(ask: Ask) -> None:
    """Every key of ours has an expiry, so the volatile policies can drop it too."""
    settings = await _memory_settings(ask)
    policy = settings.get("maxmemory_policy")
    if policy is None:
        log("warning", "the engine won't tell its maxmemory-policy, which must be noeviction; allow INFO to check it")
    elif policy != "noeviction" and settings.get("maxmemory") != "0":
        raise ConnectionError(
            f"its maxmemory-policy is {policy}, so it may drop a lease and give a room two owners; set it to noeviction"
        )


async def _memory_settings(ask: Ask) -> dict[str, str]:
    """Hosted engines often deny CONFIG, and some leave these out of INFO."""
    settings: dict[str, str] = {}
    if isinstance(info := await ask(_commands.MEMORY_INFO), bytes):
        settings.update(re.findall(r"^(maxmemory|maxmemory_policy):(\S+)", info.decode(errors="replace"), re.MULTILINE))
    if len(settings) < 2 and isinstance(config := await ask(_commands.MEMORY_CONFIG), list):
        for name, value in zip(config[::2], config[1::2], strict=True):
            settings[name.decode().replace("-", "_")] = value.decode()
    return settings
