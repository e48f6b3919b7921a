"""Failed deliveries as the first release stored them, and what they are after the upgrade."""

from datetime import timedelta

import sqlalchemy as sa
from alembic import command

from tests.support.maintenance import settings_of
from webapp import clock
from webapp.cli.context import opened
from webapp.delivery.claims import OUTDATED
from webapp.store.columns import Instant
from webapp.store.database import db
from webapp.store.models.deliveries import Delivery
from webapp.store.schema import alembic_config

START = clock.now() - timedelta(days=1)


def hour(number):
    return START + timedelta(hours=number)


def insert(connection, table_name, **given):
    """Fills the other required columns with blanks."""
    table = sa.Table(table_name, sa.MetaData(), autoload_with=connection, resolve_fks=False)
    values = {}
    for column in table.columns:
        if column.name.endswith("_at") and (column.name in given or not column.nullable):
            values[column.name] = sa.literal(hour(given.get(column.name, 0)), Instant)
        elif column.name in given or not (column.nullable or column.primary_key):
            values[column.name] = given.get(column.name, column.type.python_type())
    connection.execute(table.insert().values(values))


def write_released_history(connection):
    sent = set()

    def delivery(event_id, status, ended, to=1, **more):
        if (event_id, to) in sent:
            more["run_id"] = 1  # only a redelivery makes a second one
        sent.add((event_id, to))
        insert(
            connection,
            "deliveries",
            event_id=event_id,
            destination_id=to,
            status=status,
            finished_at=ended,
            **more,
        )

    def incident(first, last, resolved, cause="missed", **more):
        times = {"first_seen_at": first, "last_seen_at": last, "resolved_at": resolved}
        about = {"kind": "destination_failing", "subject": "crm", "cause": cause, "status": "resolved"}
        insert(connection, "incidents", **about, **times, **more)

    insert(connection, "sources", id=1, name="docs", provider="accessful")
    for number, name in enumerate(("crm", "archive"), 1):
        insert(connection, "destinations", id=number, name=name, status="active", format="standard")
    for number in range(1, 7):
        insert(
            connection,
            "events",
            id=number,
            source_id=1,
            identity=bytes([number]),
            origin="webhook",
            body_id=1,
        )

    delivery(1, "failed", 1)
    delivery(1, "canceled", 2, reason="ada canceled its redelivery.")
    incident(1, 1, 2)  # the release took the cancellation for a recovery
    delivery(2, "failed", 3)
    delivery(2, "failed", 3, to=2)
    incident(3, 3, 4, resolved_by="ada")
    delivery(3, "failed", 5)
    incident(5, 5, 6, cause="failing", resolved_by="ada")
    delivery(4, "failed", 7)
    delivery(4, "delivered", 8)
    delivery(5, "failed", 7)
    delivery(5, "canceled", 8, reason=OUTDATED)


def test_only_failures_that_somebody_gave_up_on_are_dismissed(request, environment, database, tmp_path):
    environment["CASEHOOK_DATA_DIR"] = str(tmp_path / "released")
    if database == "postgresql":
        cluster = request.getfixturevalue("cluster")
        environment["CASEHOOK_DATABASE_URL"] = cluster.url(cluster.create_database())
    with opened(settings_of(environment), migrate=False), db.engine.connect() as connection:
        command.upgrade(alembic_config(connection), "0002")
        write_released_history(connection)
        connection.commit()

    with opened(settings_of(environment)):
        columns = (Delivery.event_id, Delivery.destination_id, Delivery.missed, Delivery.dismissal_reason)
        failed = sa.select(*columns).where(Delivery.status == "failed").order_by(Delivery.id)
        assert db.session.execute(failed).all() == [
            (1, 1, True, None),
            (2, 1, False, "ada resolved incident 2."),
            (2, 2, True, None),
            (3, 1, True, None),
            (4, 1, False, None),
            (5, 1, False, OUTDATED),
        ]
