"""The operator's certificate authority reaches the clients that have a trust store of their own."""

import asyncio
import os
import ssl
from types import SimpleNamespace
from unittest.mock import patch

import pytest
import trustme
from aiohttp import web

from remit_agents.relay_proxy import open_relay_proxy
from remit_agents.stalls import Heartbeat
from remit_bus import telemetry
from remit_config.config import Config
from remit_contracts.messages import ModelBudget
from remit_relay.route import Route, provider_session
from remit_stack.serving import trust_authority
from support.serving import serving


async def call_a_provider(url, _):
    config = Config(providers={"p": {"api": "openai", "base_url": url}})
    where = {"provider": "p", "model": "gpt-5.5"}
    budget = ModelBudget(**where, endpoint=config.endpoint(**where), usd=5, tokens=10**7)
    route = Route(config, budget, "/v1/responses", b'{"model": "gpt-5.5", "input": "Hi."}', {})
    async with provider_session() as session:
        (await route.send(session, 1024)).close()


async def call_the_relay(url, folder):
    caller = SimpleNamespace(sign=lambda _: "signed")
    async with open_relay_proxy(folder, caller, url, Heartbeat()) as proxy:
        proxy._called = True


async def export_a_trace(url, _):
    def export():
        with telemetry.exporting("relay"), telemetry.handling("call", "c" * 12, None, "SERVER"):
            pass

    os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"] = url
    await asyncio.to_thread(export)


@pytest.mark.parametrize("reach", [call_a_provider, call_the_relay, export_a_trace])
async def test_a_server_with_a_private_certificate_is_reached(reach, tmp_path):
    authority, tls, heard = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), []
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")

    async def hear(request):
        heard.append(await request.read())
        return web.Response()

    async with serving(hear, tls) as url:
        with patch.dict(os.environ, clear=True):
            trust_authority(tmp_path / "ca.pem", tmp_path)
            await reach(url, tmp_path)
    assert len(heard) == 1
