"""Sends committed events at once, and repeats them until each listener's receipt arrives."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple

import nats.errors
import structlog
from nats.aio.client import Client

from remit_bus import subjects, telemetry, wire
from remit_bus.database import Connection, Pool
from remit_contracts.message import Envelope
from remit_contracts.operations import Receipt
from remit_contracts.roles import Party
from remit_record import Identity, Signed, from_header, signature_header

log = structlog.get_logger()

FIRST_RESEND_SECONDS = 5
LONGEST_RESEND_SECONDS = 300
POLL_SECONDS = 2
BATCH = 64
# About a week.
SENDS_FOR_AN_UNKNOWN_KEY = 2000

# Bookkeeping need not wait for the disk: losing it in a crash only repeats an event.
_ASYNC_COMMIT = "(SELECT set_config('synchronous_commit', 'off', true)) AS async_commit"


class Outgoing(NamedTuple):
    # What a receipt calls it.
    name: str
    subject: str
    envelope: Envelope
    listeners: list[Party]
    trace: str | None
    answers: str | None


def copy_name(envelope: Envelope) -> str:
    """Two people may sign the same bytes, and each one's copy needs its own receipts."""
    return hashlib.sha256(f"{envelope.digest}.{envelope.key_id}".encode()).hexdigest()


class Outbox:
    def __init__(
        self,
        party: Party,
        pool: Pool,
        bus: Client,
        renew: Callable[[Envelope], Envelope],
        identity: Callable[[str], Identity | None],
    ) -> None:
        self._party, self._pool, self._bus = party, pool, bus
        self._renew, self._identity = renew, identity

    async def store(self, db: Connection, outgoing: Sequence[Outgoing]) -> None:
        """Call it inside the transaction. Each event counts as sent once, by `send_new`."""
        await db.executemany(
            """INSERT INTO outbox
                   (digest, body, signature, subject, awaiting, trace, answers, sends, due_at)
               VALUES ($1, $2, $3, $4, $5, $6, $7, 1, clock_timestamp() + $8 * interval '1 second')
               ON CONFLICT DO NOTHING""",
            [
                (name, it.body, signature_header(it), subject, *rest, FIRST_RESEND_SECONDS)
                for name, subject, it, *rest in outgoing
            ],
        )

    async def send_new(self, outgoing: Sequence[Outgoing]) -> None:
        """Call it after the commit."""
        # The commit stands, so do not raise. `send_due` sends these again.
        with suppress(nats.errors.Error, OSError):
            for each in outgoing if self._bus.is_connected else ():
                await wire.send(self._bus, each.subject, self._renew(each.envelope), each.trace)
                telemetry.SENT.inc()

    async def send_due(self) -> None:
        while self._bus.is_connected and await self._send_again(await self._claim()) == BATCH:
            pass

    async def answer_again(self, decision: str, applies: Callable[[Envelope], bool]) -> None:
        """Send the latest of its answers that applies."""
        for subject, body, signature, trace in await self._pool.fetch(
            """SELECT subject, body, signature, trace FROM outbox WHERE answers = $1
               ORDER BY position DESC LIMIT $2""",
            *(decision, BATCH),
        ):
            if applies(from_header(body, signature)):
                await self._send([subject], body, signature, trace)
                break

    async def _send_again(self, rows: list[tuple[Any, ...]]) -> int:
        for position, sends, subject, awaiting, body, signature, trace in rows:
            if self._is_void(self._renew(from_header(body, signature)), sends):
                log.warning("gave up an event, since its key was removed", subject=subject)
                sql = "UPDATE outbox SET awaiting = '{}' WHERE position = $1"
                await self._pool.execute(sql, position)
            else:
                await self._send(subjects.routes(subject, awaiting), body, signature, trace)
        return len(rows)

    def _is_void(self, envelope: Envelope, sends: int) -> bool:
        """No listener will ever take it. An unknown key may only be new to this replica."""
        if signer := self._identity(envelope.key_id):
            # This service's own event is signed again once its next key arrives, however late.
            return self._party not in signer.parties and not signer.is_current(datetime.now(UTC))
        return sends > SENDS_FOR_AN_UNKNOWN_KEY

    async def _send(
        self, routes: list[str], body: bytes, signature: str, trace: str | None
    ) -> None:
        envelope = self._renew(from_header(body, signature))
        for route in routes:
            await wire.send(self._bus, route, envelope, trace)
        telemetry.SENT.inc()

    async def _claim(self) -> list[tuple[Any, ...]]:
        rows = await self._pool.fetch(
            f"""UPDATE outbox
                SET sends = sends + 1,
                    due_at = now() + least($1 * 2 ^ least(sends, 16), $2) * interval '1 second'
                FROM {_ASYNC_COMMIT}
                WHERE position = ANY (ARRAY (
                    SELECT position FROM outbox WHERE awaiting <> '{{}}' AND due_at <= now()
                    ORDER BY due_at LIMIT $3 FOR UPDATE SKIP LOCKED))
                RETURNING position, sends, subject, awaiting, body, signature, trace""",
            FIRST_RESEND_SECONDS,
            LONGEST_RESEND_SECONDS,
            BATCH,
        )
        return sorted(tuple(row) for row in rows)

    async def note(self, receipt: Signed[Receipt]) -> None:
        listeners = list(receipt.signer.parties)
        await self._pool.execute(
            f"""UPDATE outbox
                SET awaiting = ARRAY (SELECT unnest(awaiting) EXCEPT SELECT unnest($2::text[]))
                FROM {_ASYNC_COMMIT} WHERE digest = ANY ($1)""",
            receipt.data.events,
            listeners,
        )
        if receipt.data.more:
            await self._hurry(listeners)
            await self.send_due()

    async def _hurry(self, listeners: list[str]) -> None:
        """End the wait of one batch. The listener asks for the next once it has handled this."""
        await self._pool.execute(
            f"""UPDATE outbox SET due_at = now() FROM {_ASYNC_COMMIT}
                WHERE position = ANY (ARRAY (
                    SELECT position FROM outbox
                    WHERE awaiting <> '{{}}' AND awaiting && $1 AND sends > 1
                    ORDER BY sends, position LIMIT $2 FOR UPDATE SKIP LOCKED))""",
            *(listeners, BATCH),
        )
