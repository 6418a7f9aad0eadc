"""Reads transcripts for watchers. Those that have come equally far share one read."""

import asyncio
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from weakref import WeakValueDictionary

from remit_bus.database import Pool
from remit_contracts.messages import Spend
from remit_contracts.state import ContractState
from remit_contracts.summary import money
from remit_contracts.work.transcript import TranscriptLine

_PAGE_LINES = 200
_WAIT_SECONDS = 2
# Spend wakes nobody, and neither does a line that another replica stored.
_LOOK_EVERY_SECONDS = 0.2
_NONE_KEPT = "No transcript of this contract is kept."


@dataclass(frozen=True)
class Cursor:
    contract: str
    position: int
    # The spend that the watcher knows of.
    usd: Decimal = Decimal(0)


@dataclass(frozen=True)
class Piece:
    """Lines of JSON, and where they lead. After the line `end` they lead nowhere."""

    lines: bytes
    then: Cursor | None
    more: bool = False


class Tails:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        # How many streams each key has open.
        self.streams = Counter[str]()
        self._reads: dict[Cursor, asyncio.Task[Piece]] = {}
        self._news = WeakValueDictionary[str, asyncio.Event]()

    def wake(self, contract: str) -> None:
        if news := self._news.pop(contract, None):
            news.set()

    async def next(self, cursor: Cursor) -> Piece:
        """What follows. If nothing comes for a while, the piece is empty."""
        if (read := self._reads.get(cursor)) is None:
            read = self._reads[cursor] = asyncio.create_task(self._await(cursor))
        return await asyncio.shield(read)

    async def _await(self, cursor: Cursor) -> Piece:
        give_up = time.monotonic() + _WAIT_SECONDS
        try:
            while True:
                news = self._news.setdefault(cursor.contract, asyncio.Event())
                piece = await self.read(cursor)
                if piece.lines or time.monotonic() >= give_up:
                    return piece
                with suppress(TimeoutError):
                    async with asyncio.timeout(_LOOK_EVERY_SECONDS):
                        await news.wait()
        finally:
            del self._reads[cursor]

    async def read(self, cursor: Cursor) -> Piece:
        # One statement, so that no line comes between the last one and the end.
        ((spend, ended, lines),) = await self._pool.fetch(
            f"""SELECT spend, CASE WHEN ended THEN standing END,
                       ARRAY (SELECT line FROM transcript_lines WHERE contract = $1
                              AND position > $2 ORDER BY position LIMIT {_PAGE_LINES})
                FROM contracts WHERE contract = $1 COLLATE "C" """,
            *(cursor.contract, cursor.position),
        )
        position, more = cursor.position + len(lines), len(lines) == _PAGE_LINES
        usd = Spend.model_validate_json(spend or "{}").settled_usd

        def add(kind: str, text: str) -> None:
            now = datetime.now(UTC)
            line = TranscriptLine(
                position=position, at=now, role="remit", kind=kind, text=text, usd=usd
            )
            lines.append(line.model_dump_json(exclude_none=True))

        standing = ContractState.model_validate_json(ended) if ended and not more else None
        then: Cursor | None = Cursor(cursor.contract, position, cursor.usd if more else usd)
        # A worker that was cut off has yet to hand in its last steps.
        if standing and not standing.saving:
            if standing.approval and not position:
                add("gap", _NONE_KEPT)
            add("end", standing.state + f" ({standing.stop_reason})" * bool(standing.stop_reason))
            then = None
        elif not more and usd != cursor.usd:
            add("cost", money(usd))
        return Piece("".join(f"{line}\n" for line in lines).encode(), then, more)
