"""A 20 kB call: straight to the provider, through the relay, and through LiteLLM.

They take turns, so that a machine whose speed drifts treats them alike.
"""

import asyncio
import time
from collections import Counter
from functools import partial
from statistics import median
from types import SimpleNamespace

import aiohttp

from benchmarks import peers
from benchmarks.figures import Figure, cpu_seconds, ms, p99, running
from benchmarks.provider import STREAM_SECONDS
from remit_cli.stack import roster
from remit_cli.stack.wiring import Wiring
from support.calls import Caller

CHAT = "/v1/chat/completions"
ROUNDS, CALLS, CLIENTS, SECONDS = 5, 200, 16, 4
_PROMPT = [{"role": "user", "content": "word " * 4000}]
# For the listeners to finish with one turn before the next begins.
_REST_SECONDS = 1.5


def measure(folder):
    with (
        peers.provider() as (_, direct),
        peers.litellm(folder, direct) as (_, litellm),
        running(folder) as (stack, shop),
        peers.skeleton(Wiring.read(stack.home), direct) as skeleton,
    ):
        limits = {"usd": 10**6, "tokens": 10**12}
        caller = Caller(stack, shop, SimpleNamespace(base_url=f"{direct}/v1"), limits=limits)
        calls = [caller.request(CHAT, messages=_PROMPT, stream=on) for on in (False, True)]
        # The rate counts only once the books have caught up with it.
        ours = _Route(caller.relay, *calls, partial(_booked, caller))
        plain, bare, theirs = (_Route(url, *calls) for url in (direct, skeleton, litellm))
        cpu = Counter()
        for _ in range(ROUNDS):
            for route in (plain, bare, theirs):
                asyncio.run(route.one_by_one())
            asyncio.run(theirs.all_at_once())
            asyncio.run(ours.one_by_one())
            time.sleep(_REST_SECONDS)
            cpu.subtract(_cpu(stack))
            asyncio.run(ours.all_at_once())
            time.sleep(_REST_SECONDS)
            cpu.update(_cpu(stack))

    for name, pick in (("p50", median), ("p99", p99)):
        added, least, peer = (
            pick(r.latencies) - pick(plain.latencies) for r in (ours, bare, theirs)
        )
        beside = f"LiteLLM {ms(peer)}, skeleton {ms(least)}"
        yield Figure(f"latency added, {name}", ms(added), beside, "a quarter", added <= peer / 4)
    yield Figure(
        f"calls a second, {CLIENTS} clients",
        f"{ours.rate:.0f}",
        f"LiteLLM {theirs.rate:.0f}",
        "three times",
        ours.rate >= 3 * theirs.rate,
    )
    shares = (f"{name} {ms(seconds / ours.rushed)}" for name, seconds in cpu.most_common(8))
    yield f"       CPU for each of those calls: {', '.join(shares)}"
    yield Figure(
        "first streamed byte",
        ms(median(ours.first_bytes)),
        f"LiteLLM {ms(median(theirs.first_bytes))}",
        f"before the stream's {ms(STREAM_SECONDS)}",
        median(ours.first_bytes) < STREAM_SECONDS,
    )


def _booked(caller, calls):
    while caller.spend.version < 2 * calls:
        time.sleep(0.02)


def _cpu(stack):
    living = roster.living(stack.home)
    return {
        name: cpu_seconds([process, *(process.children() if name == "postgres" else ())])
        for name, process in living.items()
    }


class _Route:
    def __init__(self, url, whole, streamed, settle=lambda _: None):
        self._url, self._whole, self._streamed, self._settle = url, whole, streamed, settle
        self.latencies, self.first_bytes = [], []
        self._made = self.rushed = self._rush_seconds = 0

    @property
    def rate(self):
        return self.rushed / self._rush_seconds

    async def one_by_one(self):
        async with aiohttp.ClientSession() as http:
            seconds = [(await self._call(http, self._whole))[1] for _ in range(20 + CALLS)]
            self.latencies += seconds[20:]
            self.first_bytes += [(await self._call(http, self._streamed))[0] for _ in range(3)]

    async def all_at_once(self):
        async def keep_calling():
            while time.perf_counter() < started + SECONDS:
                await self._call(http, self._whole)

        before, started = self._made, time.perf_counter()
        async with aiohttp.ClientSession() as http:
            await asyncio.gather(*(keep_calling() for _ in range(CLIENTS)))
        self._settle(self._made)
        self.rushed += self._made - before
        self._rush_seconds += time.perf_counter() - started

    async def _call(self, http, request):
        """Seconds to the first byte, and to the last."""
        headers = {
            "Authorization": f"Bearer {peers.KEY}",
            "Content-Type": "application/json",
            "Remit-Call": request.headers["Remit-Call"],
        }
        started = time.perf_counter()
        async with http.post(self._url + CHAT, data=request.content, headers=headers) as reply:
            assert reply.status == 200, await reply.text()
            await reply.content.readany()
            first = time.perf_counter() - started
            await reply.read()
        self._made += 1
        return first, time.perf_counter() - started
