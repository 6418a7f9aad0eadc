"""One party on the bus: its key, its database, its connection and its background work."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Generator
from contextlib import asynccontextmanager, contextmanager, suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any, TypeVar

import structlog
from nats.aio.client import Client
from nats.aio.msg import Msg

from remit_bus import database
from remit_bus.outbox import Outbox
from remit_bus.transaction import Transaction
from remit_contracts.message import Envelope, Message
from remit_contracts.roles import Party
from remit_record import Key, Signed, Trust, signature_header

log = structlog.get_logger()

M = TypeVar("M", bound=Message)

_PAUSE_AFTER_ERROR_SECONDS = 1
# A service that has had no work for the first of these looks for stored work only so often.
_IDLE_AFTER_SECONDS, _IDLE_POLL_SECONDS = 20, 5
_MAX_HANDLED = 2048


class Drain:
    """Graceful shutdown: stop accepting work, then finish the work in flight."""

    def __init__(self) -> None:
        self.begun = False
        self._closers: list[Callable[[], Awaitable[object]]] = []
        self._in_flight: set[asyncio.Future[Any]] = set()

    def first(self, close: Callable[[], Awaitable[object]]) -> None:
        """Register a callback that stops new work from arriving."""
        self._closers.append(close)

    def wait_for(self, work: asyncio.Future[Any]) -> None:
        self._in_flight.add(work)
        work.add_done_callback(self._in_flight.discard)

    @contextmanager
    def busy(self) -> Generator[None, None, None]:
        done = asyncio.get_running_loop().create_future()
        self.wait_for(done)
        try:
            yield
        finally:
            done.set_result(None)

    async def run(self, seconds: float) -> None:
        """Wait at most `seconds` for the work in flight. The rest is recovered like a crash."""
        self.begun = True
        log.info("draining", in_flight=len(self._in_flight))
        finishing = asyncio.create_task(self._finish())
        await asyncio.wait([finishing], timeout=seconds)
        if finishing.cancel():
            log.warning("stopping with work unfinished", in_flight=len(self._in_flight))

    async def _finish(self) -> None:
        # A closer fails if the bus is down, and then it has nothing left to close.
        await asyncio.gather(*(close() for close in self._closers), return_exceptions=True)
        while self._in_flight:
            await asyncio.wait(self._in_flight)


class Peer:
    def __init__(
        self,
        party: Party,
        pool: database.Pool,
        bus: Client,
        current_key: Callable[[], Key],
        current_trust: Callable[[], Trust],
    ) -> None:
        self.party, self.pool, self.bus, self.drain = party, pool, bus, Drain()
        self._current_key, self._current_trust = current_key, current_trust
        self._pinned_key: ContextVar[Key | None] = ContextVar("key", default=None)
        self._tasks: set[asyncio.Task[None]] = set()
        # The digests of its own events that need no more handling, by their signatures.
        self.handled = OrderedDict[str, str]()
        self._worked_at, self._working = time.monotonic(), asyncio.Event()
        self.outbox = Outbox(party, pool, bus, self._sign_again, lambda it: self.trust.identity(it))

    @property
    def key(self) -> Key:
        return self._pinned_key.get() or self._current_key()

    @contextmanager
    def one_key(self) -> Generator[None, None, None]:
        """Use the same key throughout this block, even if it is rotated. A lease names its key."""
        token = self._pinned_key.set(self.key)
        try:
            yield
        finally:
            self._pinned_key.reset(token)

    @property
    def trust(self) -> Trust:
        return self._current_trust()

    def receive(self, envelope: Envelope, kind: type[M], *, about: str | None = None) -> Signed[M]:
        """Verify a message that has just arrived. Use `trust.open` for older proofs inside it."""
        return self.trust.receive(envelope, kind, datetime.now(UTC), about=about)

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Transaction]:
        async with self.pool.acquire() as db, db.transaction():
            tx = Transaction(db, self.key)
            yield tx
            if tx.outgoing:
                self._note_work()
                await self.outbox.store(db, tx.outgoing)
        self.handled.update((signature_header(each), each.digest) for each in tx.handled)
        while len(self.handled) > _MAX_HANDLED:  # Another replica may be the one to get them.
            self.handled.popitem(last=False)
        for callback in tx.callbacks:
            callback()
        await self.outbox.send_new(tx.outgoing)

    async def listen(
        self,
        subject: str,
        callback: Callable[[Msg], Coroutine[Any, Any, None]],
        *,
        every_replica: bool = False,
    ) -> None:
        """Subscribe to plain, unverified messages. Delivery is not guaranteed."""

        async def received(message: Msg) -> None:
            self.spawn(callback(message))

        queue = "" if every_replica else self.party
        subscription = await self.bus.subscribe(subject, queue=queue, cb=received)
        if not every_replica:
            self.drain.first(subscription.drain)

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run something in the background. A service that is told to stop waits for it."""
        self._note_work()
        task = self._background(work)
        self.drain.wait_for(task)
        return task

    def _background(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._ended)
        return task

    def repeat(self, job: Callable[[], Awaitable[None]], every: float = 0) -> None:
        """Run a job in a loop, and keep going after errors."""

        async def loop() -> None:
            # A job may swallow its cancellation, as when a failed rollback raises in its place.
            while not task.cancelling():
                try:
                    await job()
                except Exception:
                    log.exception("a background job failed, and will be tried again")
                    await asyncio.sleep(_PAUSE_AFTER_ERROR_SECONDS)
                await asyncio.sleep(every)

        task = self._background(loop())

    def poll(self, job: Callable[[], Awaitable[None]], every: float) -> None:
        """As `repeat`, for a job that looks for stored work. An idle service looks less often."""

        async def look() -> None:
            await job()
            if time.monotonic() - self._worked_at > _IDLE_AFTER_SECONDS:
                self._working.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout(_IDLE_POLL_SECONDS - every):
                        await self._working.wait()

        self.repeat(look, every)

    def _note_work(self) -> None:
        self._worked_at = time.monotonic()
        self._working.set()

    def _sign_again(self, envelope: Envelope) -> Envelope:
        """An event that waited through a rotation is signed anew. Its digest stays the same."""
        key, signer = self._current_key(), self.trust.identity(envelope.key_id)
        rotated = signer and signer.removed_at and self.party in signer.parties
        return key.sign(envelope.body) if rotated else envelope

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("background work failed", exc_info=error)

    async def cancel_tasks(self) -> None:
        while self._tasks:
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks)
