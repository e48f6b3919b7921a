"""A year of history, written through the real intake under a clock that is set back."""

import random
import uuid
from datetime import timedelta
from itertools import islice

import sqlalchemy as sa
import time_machine

from tests.benchmarks.installs import ACTOR
from tests.support.arrivals import arrived, commit_batch
from tests.support.callbacks import SECRET, accessful
from webapp import clock
from webapp.delivery.destinations import (
    DestinationChanges,
    NewDestination,
    create_destination,
    update_destination,
)
from webapp.intake.sources import NewSource, create_source
from webapp.jobs import ALL_JOBS
from webapp.store.database import db, execute_write, is_sqlite, transaction
from webapp.store.models.cases import Case
from webapp.store.models.deliveries import Attempt, AttemptOutcome, Delivery, DeliveryStatus
from webapp.store.models.documents import Document, Work
from webapp.store.models.events import Event

SPAN = timedelta(days=365)
BATCH = 500
DOCUMENTS = 100_000
RARE_TITLE = "Годовой ОТЧЁТ Straße.pdf"
_OUTCOMES = {"completed": 9600, "failed": 300, "quota_exceeded": 99, "canceled": 1}
_SUBSCRIPTIONS = {"service": ["docs", "retired"], "archive": ["retired"], "legacy": ["former"]}
_WORDS = "annual report invoice contract minutes policy brochure manual budget tender notice form".split()  # noqa: SIM905


def write_history(install, events, destination_url):
    """Two events a case, each with a receipt, a delivery and an attempt.

    What a rare filter finds lies at the oldest end: the source `retired`, its destination `archive` and `RARE_TITLE`.
    The source `former` and its destination `legacy` have the oldest tenth: many rows, but none that are recent.
    """
    end = clock.now() - timedelta(minutes=5)
    with install.opened():
        with time_machine.travel(end - SPAN) as traveller:
            for name in ("retired", "former"):
                create_source(NewSource(name=name, provider="accessful", secret=SECRET), ACTOR)
            for name, sources in _SUBSCRIPTIONS.items():
                create_destination(NewDestination(name=name, url=destination_url, sources=sources), ACTOR)
            callbacks = _callbacks(events // 2)
            for written in range(0, events, BATCH):
                traveller.move_to(end - SPAN * max(0, 1 - (written + BATCH) / events))
                commit_batch(list(islice(callbacks, BATCH)))
            commit_batch(list(callbacks))
        assert db.session.scalar(sa.select(sa.func.count(Event.id))) == events // 2 * 2
        _finish_deliveries()
        # From here on `docs` is forwarded nowhere, as on the empty install that this one is compared with.
        update_destination("service", DestinationChanges(sources=["retired"]), ACTOR)
        for job in ALL_JOBS:
            job.run()
        if not is_sqlite():
            db.session.rollback()
            db.session.connection().exec_driver_sql("VACUUM ANALYZE")  # as autovacuum would have, over a year


def _callbacks(cases):
    chance = random.Random(1)
    for number in range(cases):
        case = str(uuid.UUID(int=chance.getrandbits(128)))
        source = "retired" if number < 20 else "former" if number < cases // 10 else "docs"
        title = "-".join(chance.sample(_WORDS, 2)) + f"-{number}.pdf" if number else RARE_TITLE
        (outcome,) = chance.choices(list(_OUTCOMES), list(_OUTCOMES.values()))
        for status in ("running", outcome):
            # Signed only when it is taken: the clock jumps between batches, and a stale one is rejected.
            sent = accessful(status, case=case, name=title)
            yield arrived(sent, source)
        if number % 100 == 0:
            yield arrived(sent, source)
        if number % 5000 == 0:
            yield arrived(accessful(secret="a mistyped secret"), source)


def add_documents():
    """One for each of the newest `DOCUMENTS` cases, in 20 folders and 500 references, with scores from 45 to 100."""
    cases = sa.select(Case.created_at, Case.source_id, Case.state, Case.id).where(
        Case.id > db.session.scalar(sa.select(sa.func.max(Case.id))) - DOCUMENTS
    )
    folder = "folder-" + sa.cast(Work.id % 20, sa.Text)
    path = folder + "/" + sa.func.lower(Case.title, type_=sa.Text)
    score = sa.case((Case.state == "completed", 45 + Work.id % 56))
    reference = "batch-" + sa.cast(Work.id // (DOCUMENTS // 500), sa.Text)
    works = sa.select(Work.created_at, Work.source_id, Work.id, path, reference, path.label("text"))
    works = works.add_columns(folder, Work.state, score)
    with transaction() as session:
        columns = ["created_at", "source_id", "state", "case_id"]
        session.execute(sa.insert(Work).from_select(columns, cases.order_by(Case.id)))
        session.execute(sa.update(Case).where(Case.id == Work.case_id).values(work_id=Work.id))
        columns = ["created_at", "source_id", "work_id", "path", "reference", "search_text"]
        columns += ["folder", "work_state", "score"]
        session.execute(sa.insert(Document).from_select(columns, works.join(Work.case).order_by(Work.id)))


def _finish_deliveries():
    """Marks them as the worker would have. One in 5,000 failed."""
    status = sa.case(
        (Delivery.id % 5000 == 0, DeliveryStatus.FAILED.value), else_=DeliveryStatus.DELIVERED.value
    )
    execute_write(
        sa.update(Delivery).values(
            status=status,
            attempt_count=1,
            attempts_used=1,
            next_attempt_at=None,
            finished_at=Delivery.created_at,
        )
    )
    delivered = Delivery.status == AttemptOutcome.DELIVERED.value
    attempts = sa.select(
        Delivery.id, Delivery.created_at, sa.literal(1), Delivery.status, sa.case((delivered, 200), else_=500)
    )
    with transaction() as session:
        columns = ["delivery_id", "created_at", "number", "outcome", "status_code"]
        session.execute(sa.insert(Attempt).from_select(columns, attempts.order_by(Delivery.id)))
