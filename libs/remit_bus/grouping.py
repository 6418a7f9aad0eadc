"""Work that costs about as much for many as for one, such as a commit, done for all who wait."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Hashable, Sequence
from typing import Any, Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)
Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_MOST_AT_ONCE = 200


class Groups(Generic[Key, Item, Outcome]):
    """The first item under a key is worked on at once. Those that come meanwhile go next, together.

    So no item waits for company, and none is served by work that began before it came.
    """

    def __init__(
        self,
        spawn: Callable[[Coroutine[Any, Any, None]], object],
        work: Callable[[Key, list[Item]], Awaitable[Sequence[Outcome]]],
        rest_seconds: float = 0,
    ) -> None:
        """`work` gives an outcome for each item, in order. If it raises, it does so for all."""
        self._spawn, self._work, self._rest_seconds = spawn, work, rest_seconds
        self._waiting: dict[Key, list[tuple[Item, asyncio.Future[Outcome]]]] = {}

    def join(self, key: Key, item: Item) -> asyncio.Future[Outcome]:
        """Cancelling the future does not take the item back."""
        outcome: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
        if key not in self._waiting:
            self._waiting[key] = []
            self._spawn(self._serve(key))
        self._waiting[key].append((item, outcome))
        return outcome

    async def _serve(self, key: Key) -> None:
        waiting = self._waiting[key]
        try:
            while group := waiting[:_MOST_AT_ONCE]:
                await self._work_on(key, group)
                del waiting[: len(group)]
                await asyncio.sleep(self._rest_seconds)
        finally:
            for _, outcome in self._waiting.pop(key):
                outcome.cancel()

    async def _work_on(self, key: Key, group: list[tuple[Item, asyncio.Future[Outcome]]]) -> None:
        try:
            results = await self._work(key, [item for item, _ in group])
        except Exception as error:  # noqa: BLE001  (raised in each who waits)
            for _, outcome in group:
                if not outcome.cancelled():
                    outcome.set_exception(error)
        else:
            for (_, outcome), result in zip(group, results, strict=True):
                if not outcome.cancelled():
                    outcome.set_result(result)
