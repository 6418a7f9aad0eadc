"""The broker's SQL. Locks go in one order: a standing approval, a contract, its round, a lease."""

from collections.abc import Sequence
from dataclasses import astuple, fields
from datetime import datetime

import asyncpg

from remit_broker.rules import Authority, Covering, Lease
from remit_bus import Transaction
from remit_bus.database import Pool
from remit_contracts.contract import Contract
from remit_contracts.message import Envelope
from remit_contracts.messages import AuthorityEnded, NamedLease
from remit_contracts.roles import Role

_NAMES = [field.name for field in fields(Lease)]
_COLUMNS = ", ".join(_NAMES)
_VALUES = ", ".join(f"${number}" for number, _ in enumerate(_NAMES, 2))


async def share_authority(tx: Transaction, contract: str) -> Authority:
    """Hold off any revocation until this transaction ends. With no row there is no lease."""
    status = await tx.db.fetchval(
        "SELECT status FROM authorities WHERE contract = $1 FOR SHARE", contract
    )
    return Authority(status or Authority.CLOSED)


async def read_unlocked(
    pool: Pool, asked: Sequence[NamedLease]
) -> list[tuple[Authority, Lease | None, datetime]]:
    """What is committed, and the time, for each check. A row lock would cost it a disk flush."""
    rows = await pool.fetch(
        f"""SELECT clock_timestamp() AS now, status, {_COLUMNS}
            FROM unnest($1::text[], $2::text[]) WITH ORDINALITY AS asked (contract, order_id, place)
            LEFT JOIN authorities USING (contract) LEFT JOIN leases USING (contract, order_id)
            ORDER BY place""",
        [each.contract for each in asked],
        [each.order for each in asked],
    )
    return [
        (Authority(row["status"] or Authority.CLOSED), row["role"] and _lease(row), row["now"])
        for row in rows
    ]


async def note_long_yes(pool: Pool, contracts: set[str], seconds: float) -> None:
    """Commit this before reading the leases, so that a later revocation cannot miss it."""
    note = """UPDATE authorities
              SET yes_until = greatest(yes_until, clock_timestamp() + $2 * interval '1 second')
              WHERE status = 'open' AND contract ="""
    # One commit for most. It waits for no row while it holds others, so it cannot deadlock.
    free = "SELECT contract FROM authorities WHERE contract = ANY ($1) FOR UPDATE SKIP LOCKED"
    noted = await pool.fetch(f"{note} ANY (ARRAY ({free})) RETURNING contract", contracts, seconds)
    for contract in contracts - {row["contract"] for row in noted}:
        await pool.execute(f"{note} $1", contract, seconds)


async def long_yes_left(pool: Pool, contracts: list[str]) -> float:
    """In seconds, for these contracts and any under them."""
    left = await pool.fetchval(
        """SELECT extract(epoch FROM max(yes_until) - clock_timestamp()) FROM authorities
           WHERE contract = ANY ($1) OR standing = ANY (
               $1 || ARRAY (SELECT contract FROM authorities WHERE standing = ANY ($1)))""",
        contracts,
    )
    return float(left or 0)


async def announce_later(tx: Transaction, contract: str, ended: AuthorityEnded) -> None:
    await tx.db.execute(
        "INSERT INTO unannounced VALUES ($1, $2)", contract, ended.model_dump_json()
    )


async def unannounced(pool: Pool) -> list[str]:
    return [row["contract"] for row in await pool.fetch("SELECT contract FROM unannounced")]


async def take_unannounced(tx: Transaction, contract: str) -> AuthorityEnded | None:
    stored = await tx.db.fetchval(
        "DELETE FROM unannounced WHERE contract = $1 RETURNING ended", contract
    )
    return AuthorityEnded.model_validate_json(stored) if stored else None


async def lock_authority(tx: Transaction, contract: str) -> Authority:
    status = await tx.db.fetchval(
        """INSERT INTO authorities VALUES ($1) ON CONFLICT (contract) DO UPDATE SET contract = $1
           RETURNING status""",
        contract,
    )
    return Authority(status)


async def lock_covering(tx: Transaction, standing: str, but: str) -> Covering:
    authority = await lock_authority(tx, standing)
    (row,) = await tx.db.fetch(
        """SELECT succeeded AND status = 'closed',
                  (SELECT count(*) FROM authorities
                   WHERE standing = $1 AND contract <> $2 AND NOT retest)
           FROM authorities WHERE contract = $1""",
        *(standing, but),
    )
    return Covering(authority, *row)


async def set_succeeded(tx: Transaction, contract: str) -> None:
    await tx.db.execute("UPDATE authorities SET succeeded = true WHERE contract = $1", contract)


async def note_covered(tx: Transaction, contract: Contract, standing: str) -> None:
    await tx.db.execute(
        "UPDATE authorities SET standing = $2, digest = $3, retest = $4 WHERE contract = $1",
        *(contract.id, standing, contract.digest, contract.is_retest),
    )


async def covered(tx: Transaction, standing: str) -> dict[str, str]:
    """Each contract that was ever leased under it, with its digest."""
    rows = await tx.db.fetch(
        "SELECT contract, digest FROM authorities WHERE standing = $1 ORDER BY 1", standing
    )
    return {row["contract"]: row["digest"] for row in rows}


async def set_authority(tx: Transaction, contract: str, authority: Authority) -> None:
    await tx.db.execute(
        "UPDATE authorities SET status = $2 WHERE contract = $1", contract, authority
    )


async def lease(tx: Transaction, contract: str, order: str) -> Lease | None:
    row = await tx.db.fetchrow(
        f"SELECT {_COLUMNS} FROM leases WHERE contract = $1 AND order_id = $2 FOR UPDATE",
        contract,
        order,
    )
    return _lease(row) if row else None


async def leases(tx: Transaction, contract: str) -> list[Lease]:
    rows = await tx.db.fetch(
        f"SELECT {_COLUMNS} FROM leases WHERE contract = $1 ORDER BY order_id FOR UPDATE", contract
    )
    return [_lease(row) for row in rows]


async def next_lapsed(tx: Transaction) -> tuple[str, Lease] | None:
    """A lease that its worker let lapse. One that outlived its approval is no worker's fault."""
    row = await tx.db.fetchrow(
        f"""SELECT contract, {_COLUMNS} FROM leases
            WHERE held AND renew_by <= now() AND renew_by < expires_at
            LIMIT 1 FOR UPDATE SKIP LOCKED"""
    )
    return (row["contract"], _lease(row)) if row else None


async def save(tx: Transaction, contract: str, lease: Lease) -> None:
    await tx.db.execute(
        f"""INSERT INTO leases (contract, {_COLUMNS}) VALUES ($1, {_VALUES})
            ON CONFLICT (contract, order_id) DO UPDATE SET ({_COLUMNS}) = ({_VALUES})""",
        contract,
        *astuple(lease),
    )


async def save_grant(tx: Transaction, contract: str, order: str, granted: Envelope) -> None:
    await tx.db.execute(
        "UPDATE leases SET granted = $3 WHERE contract = $1 AND order_id = $2",
        contract,
        order,
        granted.model_dump_json(),
    )


async def grant_of(tx: Transaction, contract: str, order: str) -> Envelope:
    stored = await tx.db.fetchval(
        "SELECT granted FROM leases WHERE contract = $1 AND order_id = $2", contract, order
    )
    return Envelope.model_validate_json(stored)


def _lease(row: asyncpg.Record) -> Lease:
    stored = {name: row[name] for name in _NAMES}
    return Lease(role=Role(stored.pop("role")), **stored)
