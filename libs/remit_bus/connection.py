"""A NATS client that keeps reading whatever it is sent, and never loses a cancellation.

The server passes on any bytes in a subject or a header, and permissions cannot filter them. nats-py
stops reading at some, and the stream delivers the same message again after every reconnection. The
library has no hook for this, and its successor, nats-core 0.2, fails on the same bytes.

Every private name that Remit uses is in this file. pyproject.toml allows only tested versions.
"""

import asyncio
import re
from collections.abc import Awaitable, Callable, Coroutine
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.errors import Error
from nats.protocol import parser

# The library also splits at form feeds and the like, which the server allows inside a subject.
_WORDS = rb"\A%b +([^ \n]+) +(\d+) +(([^ \n]+) +)?%b\r\n"
parser.MSG_RE = re.compile(_WORDS % (b"MSG", rb"(\d+)"))
parser.HMSG_RE = re.compile(_WORDS % (b"HMSG", rb"(\d+) +(\d+)"))

P = ParamSpec("P")
T = TypeVar("T")


def _cancellable(method: Callable[P, Awaitable[T]]) -> Callable[P, Coroutine[Any, Any, T]]:
    """The library drops a cancellation while it flushes, or as a reply arrives (Python 3.11).

    Its caller would carry on, and whoever had cancelled it would wait for ever.
    """

    @wraps(method)
    async def call(*args: P.args, **kwargs: P.kwargs) -> T:
        task = asyncio.current_task()
        assert task
        before = task.cancelling()
        try:
            result = await method(*args, **kwargs)
        except Error:
            if task.cancelling() <= before:
                raise
        else:
            if task.cancelling() <= before:
                return result
        raise asyncio.CancelledError

    return call


class NatsClient(Client):
    request = _cancellable(Client.request)
    flush = _cancellable(Client.flush)
    _flush_pending = _cancellable(Client._flush_pending)

    @property
    def checks_logins(self) -> bool:
        """False for a server with no users, which accepts any login."""
        return bool(self._server_info.get("auth_required"))

    async def _process_err(self, err_msg: str) -> None:
        """Reconnect. The library would close for good, and leave the service without a bus."""
        if parser.PERMISSIONS_ERR in err_msg:
            await super()._process_err(err_msg)
        else:
            await self._error_cb(error := Error(f"nats: {err_msg}"))
            await self._process_op_err(error)

    async def _process_headers(self, headers: bytes) -> dict[str, str] | None:
        try:
            return await super()._process_headers(headers)
        except (IndexError, ValueError):
            return None  # Without its signature, the message is parked.

    def _build_message(
        self, sid: int, subject: bytes, reply: bytes, data: bytes, headers: dict[str, str] | None
    ) -> Msg:
        message: Msg = super()._build_message(sid, _utf8(subject), _utf8(reply), data, headers)
        return message


def _utf8(raw: bytes) -> bytes:
    return raw.decode(errors="replace").encode()
