"""The checkpoints that are made while an agent works."""

import asyncio
from types import SimpleNamespace

from remit_worker import Job


async def test_checkpoints_end_even_if_clearing_up_hides_the_cancellation():
    begun, saves = asyncio.Event(), []

    async def save(live):
        saves.append(live)
        begun.set()
        try:
            await asyncio.Event().wait()
        finally:
            if len(saves) == 1:
                raise OSError("Directory not empty")

    service = SimpleNamespace(config=SimpleNamespace(checkpoint=0))
    job = Job(service, None, SimpleNamespace(order="1-implementation"), None, None, held=None)
    job.checkpointer = SimpleNamespace(last=None, save=save)
    async with asyncio.timeout(30), job.checkpoints():
        await begun.wait()
    assert saves == [True]
