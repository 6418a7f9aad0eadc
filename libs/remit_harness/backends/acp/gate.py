"""A socket between an agent and the relay, which tells what the protocol does not.

The protocol cannot add to a turn, only cancel it. That loses nothing at just one moment: when a
step has ended, and the next model call has not left. Nor does it say that a model call failed. Some
agents retry for minutes, and some report the error as their answer.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import aiohttp
from aiohttp import web

from remit_contracts.messages import MAX_CALL_BYTES
from remit_harness.results import AgentFailed
from remit_harness.sockets import serve, short_path
from remit_models.apis import CALLS

_OF_ONE_CONNECTION = {"connection", "content-length", "transfer-encoding", "content-encoding"}
# An agent may recover from these by sending less.
_BAD_REQUEST = {400, 413, 422}


class CallGate:
    def __init__(self) -> None:
        self.socket: Path | None = None
        # Awaited before each call that no other overlaps. It may end the turn.
        self.between_calls: Callable[[], Awaitable[None]] | None = None
        # Why the latest call failed.
        self.failure: AgentFailed | None = None
        # Set by a failure that is not the agent's to retry. Every request costs money.
        self.closed = asyncio.Event()
        self.turn: asyncio.Task[Any] | None = None
        self._in_flight, self._idle = 0, asyncio.Event()

    def note(self, failure: AgentFailed | None, *, final: bool = False) -> None:
        """A final failure ends the turn, and stands whatever a call beside it brings."""
        if not self.closed.is_set():
            self.failure = failure
        if final:
            self.closed.set()

    async def drain(self, seconds: float) -> None:
        """Let calls end, since one that is dropped keeps its whole hold."""
        if self._in_flight:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._idle.wait()

    async def forward(self, relay: aiohttp.ClientSession, request: web.Request) -> web.Response:
        body = await request.read()
        turn = self.turn
        if turn and self.between_calls and not self._in_flight:
            await self.between_calls()
        # Outside a turn, an agent calls a model only for such things as a title.
        if turn is None or turn.done() or self.closed.is_set():
            raise web.HTTPBadRequest(text="the turn has ended")
        headers = {k: v for k, v in request.headers.items() if k.lower() not in _OF_ONE_CONNECTION}
        self._in_flight += 1
        self._idle.clear()
        try:
            async with relay.post(request.path_qs, data=body, headers=headers) as reply:
                status, kind, content = reply.status, reply.content_type, await reply.read()
        except aiohttp.ClientError as error:
            status, kind, content = 502, "text/plain", type(error).__name__.encode()
        finally:
            self._in_flight -= 1
            if not self._in_flight:
                self._idle.set()
        if status == 200:
            self.note(None)
        else:
            detail = f"status {status}: {content.decode(errors='replace')}"
            self.note(AgentFailed("provider", detail), final=status not in _BAD_REQUEST)
        return web.Response(status=status, body=content, content_type=kind)


@asynccontextmanager
async def gate_before(relay: Path | None) -> AsyncIterator[CallGate]:
    gate = CallGate()
    async with AsyncExitStack() as stack:
        if relay is not None:
            try:
                socket = stack.enter_context(short_path(relay))
            except OSError as error:
                raise AgentFailed("provider", f"no relay socket: {error.strerror}") from None
            http = aiohttp.ClientSession(
                "http://localhost",
                connector=aiohttp.UnixConnector(str(socket), force_close=True),
                timeout=aiohttp.ClientTimeout(),
            )
            await stack.enter_async_context(http)

            async def forward(request: web.Request) -> web.Response:
                return await gate.forward(http, request)

            app = web.Application(client_max_size=MAX_CALL_BYTES)
            app.add_routes(web.post(path, forward) for path in CALLS)
            folder = stack.enter_context(TemporaryDirectory(prefix="remit-"))
            gate.socket = Path(folder, "gate.sock")
            await stack.enter_async_context(serve(gate.socket, app))
        yield gate
