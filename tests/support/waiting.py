"""Waiting for something to become true. The limit only turns a hang into a failure."""

import asyncio
import time

_LIMIT_SECONDS = 90


def _pause(started):
    """Longer as the wait goes on, since looking takes the processor from what is waited for."""
    waited = time.monotonic() - started
    assert waited < _LIMIT_SECONDS, "it never happened"
    return min(0.03 + waited / 5, 0.3)


def until(condition):
    started = time.monotonic()
    while not (found := condition()):
        time.sleep(_pause(started))
    return found


async def eventually(condition):
    """As `until`, for an async condition."""
    started = time.monotonic()
    async with asyncio.timeout(_LIMIT_SECONDS):
        while not (found := await condition()):
            await asyncio.sleep(_pause(started))
    return found
