"""Stores messages as they come, reads them back in order, and wakes whoever is waiting for one."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Annotated, TypeVar

import asyncpg
from pydantic import BaseModel, Field

from remit_bus import Transaction, parking, subjects
from remit_contracts.api import EventLog, LogEntry
from remit_contracts.message import Envelope, EventType, Fact
from remit_contracts.messages import DecisionAnswered
from remit_contracts.values import ContractId, Timestamp
from remit_gateway import index, queries, read_model, ticket_runs
from remit_gateway.queries import Within
from remit_record import Signed
from remit_service import Service

T = TypeVar("T")

PAGE_EVENTS = 200
LONGEST_WAIT_SECONDS = 30
# Another replica may have stored the event, and that wakes nobody here.
_LOOK_EVERY_SECONDS = 0.5

Wait = Annotated[float, Field(ge=0, le=LONGEST_WAIT_SECONDS)]


class Subscription(BaseModel):
    contract: ContractId | None = None
    after: int | None = Field(None, ge=0, lt=2**63, description="A position. By default, now.")
    wait: Wait = Field(0, description="With nothing yet, how many seconds to wait.")


class EventFilter(Subscription):
    type: list[EventType] = Field([], max_length=200)
    since: Timestamp | None = Field(None, description="Without `after`, replays from this time.")
    until: Timestamp | None = None
    verified: bool = Field(False, description="Leave out what was malformed or wrongly signed.")


class Feed:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._waiting: dict[asyncio.Event, EventFilter] = {}

    async def absorb(self, tx: Transaction, signed: Signed[Fact]) -> None:
        await self._store(tx, signed)
        await read_model.absorb(tx, self._service.trust, signed)
        await index.absorb(tx, signed.contract, signed.data)
        await ticket_runs.absorb(tx, signed)

    async def _store(self, tx: Transaction, signed: Signed[Fact]) -> None:
        await tx.db.execute(
            """INSERT INTO events (position, type, contract, digest, envelope, signer)
               VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (digest) DO NOTHING""",
            await self._next_position(tx, signed.event.type, signed.contract),
            signed.event.type,
            signed.contract,
            signed.envelope.digest,
            signed.envelope.model_dump_json(),
            signed.signer.name,
        )

    async def note_parked(self, tx: Transaction, delivery: parking.Delivery, reason: str) -> None:
        """Keeps as many as are parked, so that a flood cannot fill the disk."""
        kind, contract = subjects.parse(delivery.subject)
        await tx.db.execute(
            """INSERT INTO events (position, type, contract, problem, excerpt)
               VALUES ($1, $2, $3, $4, $5)""",
            await self._next_position(tx, kind, contract),
            parking.storable(kind),
            contract,
            parking.storable(reason),
            parking.excerpt(delivery.body).encode(),
        )
        await tx.db.execute(
            """DELETE FROM events WHERE problem IS NOT NULL AND position <= (
                   SELECT position FROM events WHERE problem IS NOT NULL
                   ORDER BY position DESC OFFSET $1 LIMIT 1)""",
            parking.MAX_PARKED,
        )

    async def holds(self, digest: str) -> bool:
        found = await self._service.pool.fetchval("SELECT true FROM events WHERE digest=$1", digest)
        return bool(found)

    async def position(self) -> int:
        position: int = await self._service.pool.fetchval("SELECT position FROM cursor")
        return position

    async def log(self, wanted: EventFilter, within: Within, most: int = PAGE_EVENTS) -> EventLog:
        after = wanted.after
        if after is None:
            after = 0 if wanted.since else await self.position()
        found = EventLog(entries=(), position=after, more=False)

        async def look() -> EventLog | None:
            nonlocal found
            found = await self._read(wanted, within, found.position, most)
            return found if found.entries else None

        return await self._await(look, wanted) or found

    async def latest(self, wanted: EventFilter, most: int) -> tuple[LogEntry, ...]:
        """The latest entries, with the oldest first."""
        return (await self._select(wanted, None, 0, most, "DESC"))[::-1]

    async def answer(self, decision: Envelope, wait: float) -> DecisionAnswered | None:
        wanted = EventFilter(type=[DecisionAnswered.type], wait=wait)
        return await self._await(lambda: queries.answer(self._service.pool, decision), wanted)

    async def _read(self, wanted: EventFilter, within: Within, after: int, most: int) -> EventLog:
        # Read first, so that a page which is not full has passed over everything up to here.
        last = await self.position()
        found = await self._select(wanted, within, after, most, "ASC")
        more, reached = len(found) == most, found[-1].position if found else after
        return EventLog(entries=found, position=reached if more else max(reached, last), more=more)

    async def _select(
        self, wanted: EventFilter, within: Within, after: int, most: int, order: str
    ) -> tuple[LogEntry, ...]:
        where = queries.Where("problem IS NULL" if wanted.verified else "true")
        # What was not verified only claims to be about a contract.
        where.within(
            within,
            "problem IS NULL AND EXISTS (SELECT FROM contracts AS c"
            ' WHERE c.contract = events.contract COLLATE "C" AND repositories <@ ?)',
        )
        where.given(after, "position > ?")
        where.given(wanted.contract, "contract = ?")
        where.given(wanted.type, "type = ANY (?)")
        where.given(wanted.since, "at >= ?")
        where.given(wanted.until, "at < ?")
        rows = await self._service.pool.fetch(
            f"SELECT * FROM events WHERE {where.sql} ORDER BY position {order} LIMIT {most:d}",
            *where.values,
        )
        return tuple(map(_heard, rows))

    async def _await(
        self, look: Callable[[], Awaitable[T | None]], wanted: EventFilter
    ) -> T | None:
        give_up, news = time.monotonic() + wanted.wait, asyncio.Event()
        self._waiting[news] = wanted
        try:
            while not (found := await look()) and time.monotonic() < give_up:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_LOOK_EVERY_SECONDS):
                        await news.wait()
                news.clear()
        finally:
            del self._waiting[news]
        return found

    async def _next_position(self, tx: Transaction, kind: str, contract: str | None) -> int:
        tx.after_commit(partial(self._wake, kind, contract))
        position: int = await tx.db.fetchval(
            "UPDATE cursor SET position = position + 1 RETURNING position"
        )
        return position

    def _wake(self, kind: str, contract: str | None) -> None:
        """Only those whom it may concern, since each then asks the database."""
        for news, wanted in self._waiting.items():
            if wanted.contract in {None, contract} and (not wanted.type or kind in wanted.type):
                news.set()


def _heard(row: asyncpg.Record) -> LogEntry:
    envelope = row["envelope"] and Envelope.model_validate_json(row["envelope"])
    return LogEntry.model_validate(dict(row) | {"envelope": envelope})
