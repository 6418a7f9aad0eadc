import os
import ssl
from unittest.mock import patch

import aiohttp
import pytest
import trustme
from aiohttp import web

from remit_config.config import Config
from remit_contracts.messages import ModelBudget
from remit_relay.refusal import Refusal
from remit_relay.route import Route, provider_session
from remit_stack.serving import trust_authority
from support.serving import serving

BODY = b'{"model": "gpt-5.5", "input": "Hello."}'


def route_to(url):
    config = Config(providers={"p": {"api": "openai", "base_url": url}})
    where = {"provider": "p", "model": "gpt-5.5"}
    budget = ModelBudget(**where, endpoint=config.endpoint(**where), usd=5, tokens=10**7)
    return Route(config, budget, "/v1/responses", BODY, {})


async def test_nothing_is_sent_if_the_lease_ended_while_the_relay_connected():
    heard = []

    async def provider(request):
        heard.append(await request.read())
        return web.Response()

    async def ended():
        raise Refusal("authority", "It has ended.")

    async with serving(provider) as url, provider_session() as session:
        refused, allowed = route_to(url), route_to(url)
        refused.once_connected = ended
        with pytest.raises(Refusal):
            await refused.send(session, 1024)
        async with await allowed.send(session, 1024):
            assert len(heard) == 1


async def test_a_provider_is_trusted_once_the_operators_authority_is_added(tmp_path):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")

    async def provider(_):
        return web.Response()

    async def status():
        async with provider_session() as session, await route_to(url).send(session, 1024) as reply:
            return reply.status

    async with serving(provider, tls) as url:
        with pytest.raises(aiohttp.ClientConnectorCertificateError):
            await status()
        with patch.dict(os.environ):
            trust_authority(tmp_path / "ca.pem", tmp_path)
            assert await status() == 200
