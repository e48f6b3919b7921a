from collections import Counter
from datetime import timedelta

import pytest
import sqlalchemy as sa

from webapp import clock
from webapp.monitoring.rollups.measures import Measure
from webapp.monitoring.rollups.totals import read_amounts
from webapp.monitoring.rollups.update import catch_up
from webapp.store.database import execute_write, rows
from webapp.store.models.cases import Case
from webapp.store.models.deliveries import Attempt, Delivery
from webapp.store.models.destinations import Destination
from webapp.store.models.events import Event
from webapp.store.models.receipts import Receipt
from webapp.store.models.sources import Source


def charted(measure):
    counts = Counter()
    for _, _, owner, label, amount in read_amounts(3600, [measure]).items:
        counts[owner, label] += amount
    return counts


@pytest.mark.parametrize("kind", ["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def test_the_charts_of_sources_and_destinations_cover_the_time_before_the_upgrade(upgraded):
    with upgraded.app.app_context():
        catch_up()
        since = clock.now() - timedelta(days=32)
        receipts = sa.select(Source.name, Receipt.outcome).join(Receipt, Receipt.source_name == Source.name)
        attempts = (
            sa.select(Destination.name, Attempt.outcome).select_from(Attempt).join(Delivery).join(Destination)
        )
        attempts = attempts.where(Attempt.outcome.in_(["delivered", "failed"]))
        for measure, query in {
            Measure.SOURCE_RECEIPTS: receipts.where(Receipt.created_at > since),
            Measure.ATTEMPTS: attempts.where(Attempt.created_at > since),
        }.items():
            stored = Counter((owner, str(label)) for owner, label in rows(query))
            assert len(stored) > 2
            assert charted(measure) == stored


@pytest.mark.parametrize("kind", ["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def test_a_departments_charts_cover_the_time_before_the_upgrade_and_follow_later_changes(upgraded):
    def stored(query):
        return Counter((source, "/".join(labels)) for source, *labels in rows(query))

    deliveries = sa.select(Source.name, Destination.name, Delivery.status).select_from(Delivery)
    deliveries = deliveries.join(Destination).join(Event).join(Source)
    with upgraded.app.app_context():
        is_open = Delivery.finished_at.is_(None)
        for changes in ({"status": "pending"}, {"status": "canceled", "finished_at": clock.now()}):
            assert execute_write(sa.update(Delivery).where(is_open).values(changes))
            catch_up()
            assert charted(Measure.SOURCE_DELIVERIES) == stored(deliveries)
        assert charted(Measure.SOURCE_CASES) == stored(
            sa.select(Source.name, Case.state).join_from(Case, Source)
        )
        assert charted(Measure.SOURCE_DURATIONS).total() == charted(Measure.DURATIONS).total() > 0
