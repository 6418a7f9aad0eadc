"""What Remit relies on in nats-py. Run these before widening its bounds in pyproject.toml."""

import asyncio
import inspect
import json
import ssl

import pytest
import trustme
from nats.aio.client import Client
from nats.protocol import parser

from remit_bus import wire
from remit_bus.connection import NatsClient
from remit_config.errors import BadInput
from remit_service.provision import SETUP
from support.own_servers import HOST


@pytest.mark.parametrize("name", ["_process_err", "_process_headers", "_build_message"])
def test_each_method_that_is_replaced_is_the_librarys(name):
    ours, theirs = getattr(NatsClient, name), getattr(Client, name)
    assert list(inspect.signature(ours).parameters) == list(inspect.signature(theirs).parameters)
    assert inspect.iscoroutinefunction(ours) == inspect.iscoroutinefunction(theirs)


def test_the_parser_uses_the_patterns_that_are_replaced():
    assert {"MSG_RE", "HMSG_RE"} <= set(parser.Parser.parse.__code__.co_names)


async def test_the_servers_greeting_is_where_it_is_looked_for(bus):
    assert bus.checks_logins


@pytest.fixture
async def bus(wiring):
    bus = await wire.connect(wiring.nats_url(SETUP), SETUP)
    yield bus
    await bus.close()


async def ask(bus):
    return await bus.request("$JS.API.INFO", timeout=60)


async def test_a_request_that_is_cancelled_as_its_reply_arrives_ends(bus):
    await ask(bus)
    asking = asyncio.create_task(ask(bus))
    await asyncio.sleep(0)
    (reply,) = bus._resp_map.values()
    reply.add_done_callback(lambda _: asking.cancel())
    await asyncio.wait([asking])
    assert asking.cancelled()


async def test_a_flush_that_is_cancelled_as_its_reply_arrives_ends(bus):
    flushing = asyncio.create_task(bus.flush())
    await asyncio.sleep(0)
    bus._pongs[-1].add_done_callback(lambda _: flushing.cancel())
    await asyncio.wait([flushing])
    assert flushing.cancelled()


async def test_a_sender_that_is_cancelled_behind_a_full_buffer_ends(bus):
    bus._max_pending_size = 1
    sending = asyncio.create_task(bus.publish("$JS.API.INFO"))
    await asyncio.sleep(0)
    sending.cancel()
    await asyncio.wait([sending])
    assert sending.cancelled()


async def test_a_task_that_was_cancelled_earlier_can_still_ask_as_it_clears_up(bus):
    async def clear_up():
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            return await ask(bus)

    clearing = asyncio.create_task(clear_up())
    await asyncio.sleep(0)
    clearing.cancel()
    assert "streams" in json.loads((await clearing).data)


@pytest.mark.parametrize("offers_tls", [False, True], ids=["no TLS", "an unknown authority"])
async def test_a_server_that_cannot_prove_its_name_gets_no_password_and_no_wait(offers_tls):
    heard, context = [], ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    trustme.CA().issue_cert(HOST).configure_cert(context)

    async def impostor(reader, writer):
        writer.write(b"INFO %b\r\n" % json.dumps(greeting).encode())
        try:
            if offers_tls:
                await writer.start_tls(context)
            heard.append(await reader.readline())
        except OSError:
            pass
        writer.close()

    greeting = {"auth_required": True, "tls_required": offers_tls, "max_payload": 1}
    async with await asyncio.start_server(impostor, HOST) as server:
        url = f"tls://ledger:made-up@{HOST}:{server.sockets[0].getsockname()[1]}"
        with pytest.raises(BadInput, match="no server has a valid TLS certificate"):
            await wire.connect(url, "ledger")
    assert not any(heard)
