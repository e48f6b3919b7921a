"""How each database is opened and tuned."""

import importlib.util
import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import NoneType
from typing import Any

import sqlalchemy as sa

from webapp.errors import Refusal
from webapp.settings import Settings
from webapp.store import versions

SQLITE_FILE = "casehook.db"
# Each of our sessions on PostgreSQL holds a share of this lock. A pooler drops it when its client leaves.
SESSION_LOCK = int.from_bytes(b"cshk")

_AFTER_PASSWORD = re.compile(r"postgres[\w+]*://[^:/]*:[^@]*@(.*)", re.DOTALL)
# After a port's colon, SQLAlchemy takes everything up to the next @ for the password.
_IN_PASSWORD_PARAMETER = re.compile(r"postgres[\w+]*://[^:/]*:[^@]*[?&](?:ssl)?password=[^@]*@")
_PARAMETER_WITH_AT_SIGN = re.compile(
    r"[?&](?:user|password|passfile|host|options|application_name|ssl\w+)=[^&]*"
)

_SQLITE_PRAGMAS = (
    "synchronous = FULL",
    "foreign_keys = ON",
    "secure_delete = ON",  # erased content must not linger in free pages
    "temp_store = MEMORY",  # every multi-row insert keeps a statement journal
    "wal_autocheckpoint = 8000",  # pages that every batch rewrites are then copied back less often
    "journal_size_limit = 67108864",
)


# For each value of these types, `sqlite3` would search for an adapter in vain. That took a quarter of a bulk insert.
for _type in (NoneType, bool, memoryview):
    sqlite3.register_adapter(_type, lambda value: value)


def parse_url(text: str, setting: str = "CASEHOOK_DATABASE_URL") -> sa.URL:
    if _has_stray_at_sign(text):
        # The rest of the password would be taken for the host, and shown in every error.
        raise Refusal(f"{setting}: has a stray @. Write an @ in the password as %40.")
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        raise Refusal(f"{setting}: is not a database URL") from None
    if url.get_backend_name() == "sqlite":
        if url.database in (None, "", ":memory:"):
            raise Refusal(f"{setting}: must name a file")
        return url.set(database=str(Path(str(url.database)).absolute()))
    if importlib.util.find_spec("psycopg") is None:
        raise Refusal(f"{setting}: PostgreSQL needs Casehook installed with its [postgres] extra")
    return url.set(drivername="postgresql+psycopg")


def _has_stray_at_sign(text: str) -> bool:
    if _IN_PASSWORD_PARAMETER.match(text):
        return True
    found = _AFTER_PASSWORD.match(text)
    return found is not None and "@" in _PARAMETER_WITH_AT_SIGN.sub("", found[1])


def database_url(settings: Settings) -> sa.URL:
    if settings.database_url:
        return parse_url(settings.database_url)
    return sa.URL.create("sqlite", database=str(settings.data_dir / SQLITE_FILE))


def engine_options(url: sa.URL) -> dict[str, Any]:
    # Reads autocommit, so no page or export holds a snapshot open. `transaction()` says BEGIN itself.
    options = {"isolation_level": "AUTOCOMMIT", "hide_parameters": True, "pool_use_lifo": True}
    if url.get_backend_name() == "sqlite":
        arguments: dict[str, Any] = {"timeout": 30, "cached_statements": 256}
        return {**options, "pool_size": 8, "max_overflow": -1, "connect_args": arguments}
    # No prepared statements: a plan made while a table was small would still scan all of it once it has grown.
    arguments = {
        "prepare_threshold": None,
        "connect_timeout": 4,
        "client_encoding": "utf8",
        "tcp_user_timeout": 10_000,
    }
    return {**options, "pool_size": 8, "max_overflow": 40, "pool_pre_ping": True, "connect_args": arguments}


def set_deadlines(engine: sa.Engine) -> None:
    if engine.name == "postgresql":
        from webapp.store.postgres_connection import Connection

        sa.event.listen(
            engine,
            "do_connect",
            lambda _dialect, _record, arguments, options: Connection.open(*arguments, **options),
        )


@contextmanager
def long_work(connection: sa.Connection) -> Iterator[None]:
    """Lets statements run, and wait for locks, for as long as PostgreSQL says that they do."""
    if connection.dialect.name == "sqlite":
        yield
        return
    from webapp.store.postgres_connection import LONG_WORK

    driver: Any = connection.connection.driver_connection
    earlier, driver.deadlines = driver.deadlines, LONG_WORK
    try:
        yield
    finally:
        driver.deadlines = earlier


def tune(engine: sa.Engine) -> None:
    set_deadlines(engine)
    sa.event.listen(engine, "connect", _tune_sqlite if engine.name == "sqlite" else _tune_postgresql)


def _tune_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    versions.require_sqlite()
    for pragma in _SQLITE_PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")


def _tune_postgresql(connection: Any, _record: object) -> None:
    versions.require_postgresql(connection.info.server_version)
    connection.execute(
        # A frozen process must not keep its locks, and a server set to skip syncs must not break our 200.
        "SET TIME ZONE 'UTC'; SET jit = off; SET random_page_cost = 1.1;"
        "SET idle_in_transaction_session_timeout = '30s';"
        f"SELECT pg_advisory_lock_shared({SESSION_LOCK});"
        "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'"
    )
    connection.commit()
