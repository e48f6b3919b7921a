"""Checks an install, and says how to fix what is wrong."""

import difflib
import io
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from datetime import timedelta
from urllib.parse import urlsplit

import sqlalchemy as sa

from webapp import clock, outbound
from webapp.errors import Refusal
from webapp.intake.callbacks import ANSWERS
from webapp.maintenance.findings import Finding
from webapp.maintenance.proxy_checks import check_proxy
from webapp.maintenance.sign_in_checks import check_sign_in
from webapp.outbound import Cause
from webapp.providers.facts import Reason
from webapp.settings import MIB, PREFIX, Settings
from webapp.store import database_admin, files, workers
from webapp.store.database import db
from webapp.store.install import KEY_CHECK, SERVED_URL, current
from webapp.store.keys import KEY_FILE, keyring
from webapp.store.marks import read_mark
from webapp.store.models.files import StoredFile
from webapp.store.models.operations import JobOutcome, JobRow, WorkerRow
from webapp.store.models.receipts import Receipt
from webapp.store.schema import revisions, set_up
from webapp.text import clean, plural

LOW_DISK = 1024 * MIB
FULL_DISK = 100 * MIB
_LATE = timedelta(minutes=5)


def check_variables(names: Iterable[str]) -> Iterator[Finding]:
    """A misspelt variable is otherwise silently ignored."""
    known = [PREFIX + name.upper() for name in Settings.model_fields]
    unknown = sorted(name for name in names if name.startswith(PREFIX) and name.upper() not in known)
    for name in unknown:
        close = difflib.get_close_matches(name, known, n=1, cutoff=0.8)
        yield Finding(
            "settings",
            "warning",
            f"{name} is not a setting.",
            f"Did you mean {close[0]}?" if close else "Unset it.",
        )
    if not unknown:
        yield Finding("settings", "ok", "All are valid.")


def check_install() -> Iterator[Finding]:
    """Migrates nothing, except that a new database is set up, as by any command."""
    schema = _schema()
    yield schema
    yield _disk()
    if schema.status != "ok":
        return
    checks: list[Callable[[], Finding]] = [_key, _files, _clock, _worker, _public_url]
    if writer := database_admin.stalled_writer():
        remedy = "If it is suspended, continue it with `fg` or `kill -CONT`. Otherwise end it."
        yield Finding("writes", "failed", f"They wait for an unfinished write by {clean(writer)}.", remedy)
        checks.remove(_worker)  # its heartbeat waits too, so it would seem to have stopped
    yield from (check() for check in checks)
    yield from check_sign_in()
    yield from check_proxy(current().settings, os.environ)


def _schema() -> Finding:
    try:
        with db.engine.connect() as connection:
            stored, newest = revisions(connection)
    except Refusal as refusal:
        return Finding("schema", "failed", str(refusal))
    if stored is None:
        set_up()
        remedy = "If you expected data, check CASEHOOK_DATA_DIR and CASEHOOK_DATABASE_URL."
        return Finding("schema", "ok", f"The database was empty, and is now at revision {newest}.", remedy)
    if stored != newest:
        return Finding(
            "schema", "failed", f"It is at revision {stored}, not {newest}.", "Run `casehook db upgrade`."
        )
    return Finding("schema", "ok", f"{database_admin.sqlite_path() or 'PostgreSQL'} is at revision {newest}.")


def _disk() -> Finding:
    database = database_admin.sqlite_path()
    folders = [current().settings.data_dir, *([database.parent] if database else [])]
    free, folder = min((shutil.disk_usage(folder).free, folder) for folder in folders)
    detail = f"{free // MIB:,} MiB are free in {folder}."
    if free >= LOW_DISK:
        return Finding("disk", "ok", detail)
    remedy = "Make room, or lower the CASEHOOK_KEEP_* settings. On a full disk, callbacks get 503."
    return Finding("disk", "failed" if free < FULL_DISK else "warning", detail, remedy)


def _key() -> Finding:
    settings = current().settings
    path = settings.data_dir / KEY_FILE
    if not settings.secret_key and path.stat().st_mode & 0o077:
        return Finding("key", "warning", "Other users may read the key file.", f"Run `chmod 600 {path}`.")
    if len(keyring().checks) == 1:
        return Finding("key", "ok", "It is the one that encrypted this database.")
    if settings.old_secret_key and read_mark(KEY_CHECK) == keyring().checks[0]:
        return Finding("key", "warning", "The old key is no longer needed.", "Unset CASEHOOK_OLD_SECRET_KEY.")
    return Finding("key", "warning", "A change of key is unfinished.", "Run `casehook key rotate`.")


def _files() -> Finding:
    newest = db.session.scalar(sa.select(StoredFile.key).order_by(StoredFile.id.desc()).limit(1))
    try:
        probe = files.store_stream(io.BytesIO(b"casehook doctor")).key
        try:
            for key in filter(None, (probe, newest)):
                with files.open_file(key) as stream:
                    stream.read(1)
        finally:
            files.delete_bytes([probe])
    except (Refusal, OSError) as error:
        remedy = "Point CASEHOOK_FILES_URL at the storage that holds the files, and allow writing there."
        return Finding("files", "failed", str(error), remedy)
    return Finding("files", "ok", "Storage can be written and read.")


def _clock() -> Finding:
    columns = (Receipt.created_at, JobRow.finished_at, WorkerRow.seen_at)
    times = db.session.execute(
        sa.select(*(sa.select(sa.func.max(each)).scalar_subquery() for each in columns))
    )
    latest = max(filter(None, times.one()), default=None)
    if latest and latest > clock.now() + _LATE:
        detail = f"The database holds times up to {latest:%Y-%m-%d %H:%M} UTC, which is in the future."
        remedy = (
            "Check each machine's clock. If one was set back, work that was already planned waits that long."
        )
        return Finding("clock", "warning", detail, remedy)
    return Finding("clock", "ok", "No stored time is in the future.")


def _worker() -> Finding:
    alive = workers.alive()
    if not alive:
        remedy = "Start `casehook serve` without --no-worker, or `casehook worker`."
        return Finding("worker", "failed", "None is running, so deliveries and jobs wait.", remedy)
    for job in db.session.scalars(sa.select(JobRow).order_by(JobRow.name)):
        if job.outcome is JobOutcome.FAILED:
            detail = f"The job {job.name} failed: {job.found}"
            return Finding("worker", "warning", detail, "The worker's log has the details.")
        if job.due_at < clock.now() - _LATE and job.lease_token is None:
            return Finding("worker", "warning", f"The job {job.name} is overdue.", "Restart the worker.")
    return Finding("worker", "ok", f"{plural(len(alive), 'worker')} running.")


def _public_url() -> Finding:
    settings = current().settings
    url = settings.public_url or read_mark(SERVED_URL)
    set_it = "Set CASEHOOK_PUBLIC_URL to the https address at which providers reach Casehook."
    if url is None:
        return Finding("public URL", "warning", "It is not set.", set_it)
    # A proxy may expose nothing but the hooks. No source can have this name, and a GET stores nothing.
    request = outbound.Request(f"{url}/hooks/.doctor", "GET", timeout_seconds=5)
    policy = outbound.Policy.from_settings(settings)
    # The address that is merely served is this machine's own, which an outbound proxy cannot reach.
    reply = outbound.send(request, policy if settings.public_url else replace(policy, proxy=None))
    if reply.failure and reply.failure.cause in (Cause.PROXY_UNUSABLE, Cause.PROXY_REFUSED):
        # Callbacks do not come in through the outbound proxy, so its failure proves nothing about them.
        return Finding("public URL", "warning", f"{url} could not be checked. {reply.failure.message}")
    if reply.body != ANSWERS[Reason.UNKNOWN_SOURCE].body:
        cause = reply.failure.message if reply.failure else f"Something else answered, with {reply.status}."
        remedy = "Start `casehook serve`, and check CASEHOOK_PUBLIC_URL and that its reverse proxy passes /hooks/ on."
        return Finding("public URL", "failed", f"{url} does not lead to Casehook. {cause}", remedy)
    if urlsplit(url).scheme != "https":
        return Finding("public URL", "warning", f"{url} answers, but without TLS.", set_it)
    if not settings.trusted_proxies:
        detail = f"{url} answers, but every visitor seems to have the proxy's address."
        return Finding(
            "public URL", "warning", detail, "Set CASEHOOK_TRUSTED_PROXIES to the proxy's address."
        )
    return Finding("public URL", "ok", f"{url} answers.")
