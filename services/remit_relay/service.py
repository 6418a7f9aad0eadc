"""The relay's HTTP server: one route for each API, and one form of refusal."""

from functools import partial

import aiohttp
import structlog
from aiohttp import web

from remit_bus import Service
from remit_contracts.requests import CALL_HEADER, CALL_PATHS, MAX_CALL_BYTES, REFUSAL_HEADER
from remit_relay.apis import CALLS, Call
from remit_relay.clearance import Clearance
from remit_relay.forwarding import forward, provider_session
from remit_relay.refusal import Refusal
from remit_relay.reporting import Reports

log = structlog.get_logger()


async def install(service: Service) -> None:
    providers = await service.resources.enter_async_context(provider_session())
    relay = _Relay(service, providers)
    app = web.Application(client_max_size=MAX_CALL_BYTES)
    for path in CALL_PATHS:
        app.router.add_post(path, partial(relay.carry, CALLS[path]))
    app.on_response_prepare.append(partial(_send_elsewhere_next, service))
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    service.resources.push_async_callback(runner.cleanup)
    site = web.TCPSite(runner, service.settings.host, service.settings.port)
    await site.start()
    service.drain.first(site.stop)


async def _send_elsewhere_next(service: Service, _: web.Request, reply: web.StreamResponse) -> None:
    """Or a worker's open connection would keep bringing calls to a relay that is stopping."""
    if service.drain.begun:
        reply.headers["Connection"] = "close"
        reply.force_close()


class _Relay:
    def __init__(self, service: Service, providers: aiohttp.ClientSession) -> None:
        self._drain, self._providers = service.drain, providers
        self._reports = Reports(service)
        self._clear = Clearance(service, self._reports).clear

    async def carry(self, kind: type[Call], request: web.Request) -> web.StreamResponse:
        # A call that is cut off leaves a hold for a person to reconcile.
        with self._drain.busy():
            token, body = request.headers.get(CALL_HEADER, ""), await request.read()
            try:
                async with self._clear(kind, token, body, lambda: bool(request.transport)) as call:
                    report = partial(self._reports.make, call.contract)
                    return await forward(self._providers, request, call, report)
            except Refusal as refusal:
                log.info("refused a call", kind=refusal.kind, reason=str(refusal))
                return refuse(refusal)


def refuse(refusal: Refusal) -> web.Response:
    """In the one form after which agents stop, rather than try again."""
    code = "insufficient_quota"
    return web.json_response(
        {"type": "error", "error": {"type": code, "code": code, "message": str(refusal)}},
        status=429,
        headers={"X-Should-Retry": "false", REFUSAL_HEADER: refusal.kind},
    )
