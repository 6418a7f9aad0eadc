"""A service's connection pool, and the migrations that it applies to its own schema."""

import asyncio
import ssl
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias
from urllib.parse import parse_qs, urlsplit

import asyncpg
import structlog

from remit_bus.wire import tls_context
from remit_config.errors import BadInput

log = structlog.get_logger()

if TYPE_CHECKING:
    from asyncpg.pool import PoolConnectionProxy

Pool: TypeAlias = "asyncpg.Pool[asyncpg.Record]"
Connection: TypeAlias = "PoolConnectionProxy[asyncpg.Record]"

POOL_SIZE = 8
MIGRATING = "remit migration"
"""The `application_name` of a session that applies migrations, or waits its turn to."""
# Each is a process on the server.
_IDLE_CONNECTION_SECONDS = 20
_QUERY_SECONDS = 60
# One that rewrites a large table takes longer than a query, and a timeout would start it again.
_MIGRATION_SECONDS = 6 * 3600
# What a query raises while the server is away, or on its way out or back.
OUTAGES = (
    OSError,
    asyncpg.InterfaceError,
    # The server's farewell came while the connection was idle.
    asyncpg.InternalClientError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
)
_NOT_YET = (
    asyncpg.InvalidAuthorizationSpecificationError,
    asyncpg.InvalidCatalogNameError,
    asyncpg.TooManyConnectionsError,
)


class NewerSchema(BadInput):
    """The database was migrated by a later version, whose data this one could misread."""


async def connect(url: str, ca_file: Path | None = None) -> Pool:
    """Wait for the server, and for the login to be made. Its search path is its own schema."""
    tls = tls_for(url, ca_file)
    while True:
        try:
            return await asyncpg.create_pool(
                url,
                ssl=tls,
                min_size=1,
                max_size=POOL_SIZE,
                command_timeout=_QUERY_SECONDS,
                max_inactive_connection_lifetime=_IDLE_CONNECTION_SECONDS,
                reset=_keep_session,
                # A frozen replica must not keep its locks for ever.
                server_settings={"idle_in_transaction_session_timeout": "5min"},
            )
        except (*OUTAGES, *_NOT_YET) as error:
            if isinstance(error, asyncpg.ClientConfigurationError):
                raise BadInput(f"REMIT_DATABASE_URL: {error}") from None
            log.warning("waiting for the database", error=repr(error))
            await asyncio.sleep(0.5)


def tls_for(url: str, ca_file: Path | None) -> ssl.SSLContext | None:
    """None leaves TLS to the URL, as libpq reads it: that would look for a CA in `~` alone."""
    query = parse_qs(urlsplit(url).query)
    ours = query.get("sslmode") == ["verify-full"] and not query.keys() & {"sslrootcert", "sslcert"}
    return tls_context(ca_file) if ours else None


async def _keep_session(_connection: object) -> None:
    """Nothing here sets session state, so the pool's reset would be a wasted round trip."""


async def migrate(pool: Pool, package: str) -> None:
    """Apply each `migrations/NNN_name.sql` of a package once, in order, in one transaction."""
    while True:
        try:
            return await _migrate(pool, package)
        except OUTAGES as error:
            log.warning("waiting for the database", error=repr(error))
            await asyncio.sleep(0.5)


async def _migrate(pool: Pool, package: str) -> None:
    folder = files(package) / "migrations"
    scripts = {int(f.name.split("_")[0]): f for f in folder.iterdir()} if folder.is_dir() else {}
    async with pool.acquire() as db, db.transaction():
        await db.execute("SELECT set_config('application_name', $1, true)", MIGRATING)
        # Replicas that start together take turns. The lock ends with the transaction.
        await db.execute(
            "SELECT pg_advisory_xact_lock(hashtext(current_schema()))", timeout=_MIGRATION_SECONDS
        )
        await db.execute(
            """CREATE TABLE IF NOT EXISTS migrations (
                   package text, version integer, applied_at timestamptz NOT NULL DEFAULT now(),
                   PRIMARY KEY (package, version))"""
        )
        rows = await db.fetch("SELECT version FROM migrations WHERE package = $1", package)
        applied = {row["version"] for row in rows}
        if unknown := applied - scripts.keys():
            raise NewerSchema(f"{package}'s schema is at version {max(unknown)}; upgrade Remit")
        for version in sorted(scripts.keys() - applied):
            log.info("migrating", package=package, version=version)
            await db.execute(scripts[version].read_text("utf-8"), timeout=_MIGRATION_SECONDS)
            await db.execute("INSERT INTO migrations VALUES ($1, $2)", package, version)
