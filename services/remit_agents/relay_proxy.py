"""The unix socket through which a sandbox calls the relay. It signs and retries each call.

A reply is buffered until it is complete. So the agent never acts on part of one, and a call that
was refused or cut off can be retried without the agent knowing.

A profile's effort is written into each call. Most agents cannot be told of one, and Claude Code
silently drops or lowers it for a model that it does not know to take it.
"""

import asyncio
import json
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Protocol

import aiohttp
from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic_core import from_json, to_json

from remit_agents.retries import RetryPolicy
from remit_agents.stalls import Heartbeat
from remit_contracts.messages import (
    BETA_HEADER,
    CALL_HEADER,
    CUTS_HEADER,
    DONE_PATH,
    FAILURE_HEADER,
    FAILURE_LINE,
    MAX_CALL_BYTES,
    REFUSAL_HEADER,
    CallFailure,
    final_error,
)
from remit_contracts.state import Delay
from remit_contracts.terms.agents import Effort
from remit_harness.sockets import pick_headers, serve
from remit_models.apis import CALLS

_RETURNED_HEADERS = ("Content-Type", "X-Should-Retry")
# Several times the longest reply that any model streams.
_MAX_REPLY_BYTES = 256 * 2**20
_MAX_FAILURE_BYTES = 32 * 1024
_DONE_TIMEOUT = aiohttp.ClientTimeout(total=3)
_NO_RELAY = CallFailure(remedy="wait", detail="The relay could not be reached.")
_CUT_OFF = CallFailure(remedy="wait", detail="The model's reply was cut off.", free=False)
_TOO_LONG = CallFailure(remedy="none", detail="The model's reply is over 256 MiB.")


class CallSigner(Protocol):
    """The party on whose behalf calls are made."""

    def seconds_left(self) -> float: ...

    def sign(self, body: bytes) -> str: ...

    def note(self, line: str) -> None:
        """Write a line to the log."""

    def waits(self, delay: Delay | None) -> None:
        """Report that a call has started to wait or, with None, has its answer."""


@dataclass(frozen=True)
class _Attempt:
    response: web.Response
    failure: CallFailure | None
    refusal: str | None = None


class RelayProxy:
    """The agent holds no lease or key. Every request on the socket is signed as the caller's."""

    def __init__(
        self,
        socket: Path,
        caller: CallSigner,
        relay: aiohttp.ClientSession,
        heartbeat: Heartbeat,
        effort: Effort | None,
    ) -> None:
        self.socket = socket
        # The kind and message of the last call's refusal. It explains more than the agent's own
        # error.
        self.refusal: tuple[str, str] | None = None
        # The provider's last error, if it was passed on to the agent.
        self.provider_error: str | None = None
        self._caller, self._relay, self._pulse = caller, relay, heartbeat
        self._effort, self._called = effort, False

    async def forward(self, request: web.Request) -> web.StreamResponse:
        with self._pulse.calling():
            self._called = True
            body, tries = await request.read(), RetryPolicy()
            if self._effort:
                body = with_effort(body, CALLS[request.path].effort_field, self._effort)
            try:
                return await self._send_with_retries(request, body, tries)
            finally:
                if tries.waits:
                    self._caller.waits(None)

    async def say_done(self) -> None:
        """Have the calls booked before the job's result, so that the record has their cost.

        If this fails, the relay books them when it finds that the lease has ended.
        """
        if self._called:
            headers = {CALL_HEADER: self._caller.sign(b"")}
            with suppress(aiohttp.ClientError, TimeoutError):
                (await self._relay.post(DONE_PATH, headers=headers, timeout=_DONE_TIMEOUT)).close()

    async def _send_with_retries(
        self, request: web.Request, body: bytes, tries: RetryPolicy
    ) -> web.Response:
        caller = self._caller
        while True:
            tried = await self._try(request, body, tries.cuts)
            failure = tried.failure
            if failure is None or failure.remedy in {"none", "settings"}:
                return self._finish(tried)
            seconds = tries.after(failure)
            if (failure.retry_after or 0) > caller.seconds_left():
                late = f"{failure.detail} It asks for a wait that would pass the time limit."
                self.refusal = "time", late
                return _stop(late)
            if tries.should_log:
                caller.note(f"{failure.detail} Trying again in {seconds:.1f} s.")
                if seconds:
                    until = datetime.now(UTC) + timedelta(seconds=seconds)
                    caller.waits(Delay(cause=failure.detail, until=until))
            await asyncio.sleep(seconds)

    def _finish(self, tried: _Attempt) -> web.Response:
        self.refusal = self.provider_error = None
        failure = tried.failure
        if failure:
            self._caller.note(failure.detail)
            self.provider_error = failure.detail
        if tried.refusal and failure:
            self.refusal = tried.refusal, failure.detail
        elif failure and failure.remedy == "settings":
            # This error came inside a stream, where the relay could not redact the provider's text.
            self.refusal = "configuration", failure.detail
            return _stop(failure.detail)
        return tried.response

    async def _try(self, request: web.Request, body: bytes, cuts: int) -> _Attempt:
        headers = {
            CALL_HEADER: self._caller.sign(body),
            BETA_HEADER: request.headers.get(BETA_HEADER, ""),
            CUTS_HEADER: str(cuts),
        }
        content = bytearray()
        try:
            async with self._relay.post(request.path, data=body, headers=headers) as reply:
                async for chunk in reply.content.iter_any():
                    content += chunk
                    if len(content) > _MAX_REPLY_BYTES:
                        return _Attempt(_stop(_TOO_LONG.detail), _TOO_LONG)
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError):
            return _Attempt(_stop(_NO_RELAY.detail), _NO_RELAY)
        except aiohttp.ClientError:
            return _Attempt(_stop(_CUT_OFF.detail), _CUT_OFF)
        failure = _take_failure(reply, content)
        kept = pick_headers(reply.headers, _RETURNED_HEADERS)
        response = web.Response(status=reply.status, headers=kept, body=content)
        return _Attempt(response, failure, reply.headers.get(REFUSAL_HEADER))


def with_effort(body: bytes, field: tuple[str, ...], effort: Effort) -> bytes:
    """A body that is no JSON object is left as it is, for the relay to refuse."""
    *outer, name = field
    try:
        holder = call = from_json(body, allow_inf_nan=False)
    except ValueError:
        return body
    if not isinstance(call, dict):
        return body
    for key in outer:
        if not isinstance(holder.get(key), dict):
            holder[key] = {}
        holder = holder[key]
    holder[name] = effort
    return to_json(call)


def _take_failure(reply: aiohttp.ClientResponse, content: bytearray) -> CallFailure | None:
    """Find the relay's failure report. If it is in `content`, remove it from there."""
    if header := reply.headers.get(FAILURE_HEADER):
        return CallFailure.model_validate_json(header)
    if REFUSAL_HEADER in reply.headers:
        return CallFailure(remedy="none", detail=json.loads(content)["error"]["message"])
    if reply.status >= 500:  # from a load balancer in front of the relays
        return _NO_RELAY
    at = content.rfind(b"\n" + FAILURE_LINE, -_MAX_FAILURE_BYTES)
    if at < 0:
        return None
    failure = CallFailure.model_validate_json(content[at + 1 + len(FAILURE_LINE) :])
    del content[at:]
    return failure


def _stop(message: str) -> web.Response:
    return web.json_response(final_error(message), status=429, headers={"X-Should-Retry": "false"})


@asynccontextmanager
async def open_relay_proxy(
    folder: Path,
    caller: CallSigner,
    relay: str | Path,
    heartbeat: Heartbeat,
    effort: Effort | None = None,
) -> AsyncIterator[RelayProxy]:
    """`relay` is the relay's URL or socket."""
    connector: aiohttp.BaseConnector
    if isinstance(relay, Path):
        url, connector = "http://relay", aiohttp.UnixConnector(str(relay))
    else:
        # aiohttp's own context lacks the operator's authority. A new one is slow to make.
        tls = ssl.create_default_context() if relay.lower().startswith("https:") else True
        # DNS is not cached, because the relay's replicas come and go.
        url, connector = relay, aiohttp.TCPConnector(use_dns_cache=False, ssl=tls)
    patient = aiohttp.ClientTimeout(total=None, connect=10)
    async with aiohttp.ClientSession(url, timeout=patient, connector=connector) as session:
        relay_proxy = RelayProxy(folder / "relay.sock", caller, session, heartbeat, effort)
        try:
            async with serve(relay_proxy.socket, call_app(relay_proxy.forward)):
                yield relay_proxy
        finally:
            await relay_proxy.say_done()


def call_app(handler: Handler) -> web.Application:
    """Routes the path of every model call to one handler."""
    app = web.Application(client_max_size=MAX_CALL_BYTES)
    app.add_routes(web.post(path, handler) for path in CALLS)
    return app
