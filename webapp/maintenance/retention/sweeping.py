"""Goes through a table's old rows. Looking takes no lock, and each batch is checked again once it is locked."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from functools import partial

import sqlalchemy as sa

from webapp.maintenance.pacing import Pace
from webapp.queries.paging import Condition
from webapp.store.database import db
from webapp.store.models.base import Row

_LOOK_ROWS = 5000

Rule = Callable[[], Iterable[Condition]]  # called for each batch, since orders come and go
Removal = Callable[[Sequence[int]], object]


def sweep(model: type[Row], before: datetime, rule: Rule, remove: Removal) -> int:
    """Hands `remove` the rows that were stored before `before` and meet the rule. Says how many."""

    def due_among(*place: Condition) -> list[int]:
        # As a CASE, the rule is tested row by row and in order, and no planner starts from another index.
        is_due = sa.case((sa.and_(model.created_at < before, *rule()), 1), else_=0) == 1
        return list(db.session.scalars(sa.select(model.id).where(*place, is_due).order_by(model.id)))

    def remove_batch(ids: Sequence[int]) -> int:
        locking = sa.select(model.id).where(model.id.in_(ids)).with_for_update(skip_locked=True)
        if still_due := due_among(model.id.in_(db.session.scalars(locking).all())):
            remove(still_due)
        return len(still_due)

    # "+ 0" keeps the planner on the old rows, and off a backward walk through all the young ones.
    last = db.session.scalar(sa.select(sa.func.max(model.id + 0)).where(model.created_at < before)) or 0
    pace, reached, count = Pace(), 0, 0
    while reached < last and not pace.is_stopped:
        ahead = sa.select(model.id).where(model.id > reached).order_by(model.id)
        end = min(last, db.session.scalar(ahead.offset(_LOOK_ROWS).limit(1)) or last)
        due = due_among(model.id > reached, model.id <= end)
        while due and not pace.is_stopped:
            batch, due = due[: pace.size], due[pace.size :]
            count += pace.run(partial(remove_batch, batch))
        reached = end
    return count


def drain(prune_some: Callable[[datetime, int], int], before: datetime) -> int:
    """For a function that finds its own rows: calls it with a batch size until it finds none."""
    return Pace().repeat(partial(prune_some, before))


def has(model: type[Row], link: Condition, condition: Condition) -> Condition:
    """Whether a related row meets the condition. The rows are found by `link` alone."""
    return sa.exists().where(link, sa.case((condition, 1), else_=0) == 1).correlate_except(model)
