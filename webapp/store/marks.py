"""Small named values that belong to the install as a whole, such as how far a job has got."""

from typing import Any

import sqlalchemy as sa

from webapp.store.bulk import upsert
from webapp.store.database import db, transaction
from webapp.store.models.operations import Mark


def read_mark(name: str) -> Any:
    return db.session.scalar(sa.select(Mark.value).where(Mark.name == name))


def write_mark(name: str, value: Any) -> None:
    statement = upsert(Mark).values(name=name, value=value)
    with transaction() as session:
        session.execute(statement.on_conflict_do_update(index_elements=["name"], set_={"value": value}))
