import pytest
from aiohttp import web

from remit_config.config import Config
from remit_contracts.messages import ModelBudget
from remit_relay.refusal import Refusal
from remit_relay.route import Route, provider_session
from support.serving import serving

BODY = b'{"model": "gpt-5.5", "input": "Hello."}'


async def test_nothing_is_sent_if_the_lease_ended_while_the_relay_connected():
    heard = []

    async def provider(request):
        heard.append(await request.read())
        return web.Response()

    async def ended():
        raise Refusal("authority", "It has ended.")

    async with serving(provider) as url, provider_session() as session:
        config = Config(providers={"p": {"api": "openai", "base_url": url}})
        where = {"provider": "p", "model": "gpt-5.5"}
        budget = ModelBudget(**where, endpoint=config.endpoint(**where), usd=5, tokens=10**7)
        refused, allowed = (Route(config, budget, "/v1/responses", BODY, {}) for _ in range(2))
        refused.once_connected = ended
        with pytest.raises(Refusal):
            await refused.send(session, 1024)
        async with await allowed.send(session, 1024):
            assert len(heard) == 1
