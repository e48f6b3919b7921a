"""Kept results: finding one, and giving it up."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import IO

import sqlalchemy as sa

from webapp import clock
from webapp.errors import NotFound
from webapp.store import files
from webapp.store.database import change, db, find, transaction
from webapp.store.models.cases import Case
from webapp.store.models.results import Result, ResultStatus

_WHY_ABSENT = {
    None: "has no kept result",
    ResultStatus.PENDING: "has no kept result yet; it is being fetched",
    ResultStatus.FAILED: "has no kept result, because fetching it failed",
    ResultStatus.SKIPPED: "was imported, and its result has not been fetched",
    ResultStatus.REMOVED: "no longer has its result, which was pruned or erased",
}


@dataclass(frozen=True)
class OpenResult:
    stream: IO[bytes]
    filename: str
    size: int
    sha256: str


def result_of(case_id: int, *, lock: bool = False) -> Result | None:
    query = sa.select(Result).where(Result.case_id == case_id).execution_options(populate_existing=True)
    return db.session.scalar(query.with_for_update(key_share=True) if lock else query)


def open_result(case_id: int) -> OpenResult:
    result = result_of(find(Case, case_id).id)
    if result is None or result.file is None:
        raise NotFound(f"Case {case_id} {_WHY_ABSENT[result.status if result else None]}.")
    file = result.file
    return OpenResult(files.open_file(file.key), result.filename or f"case-{case_id}", file.size, file.sha256)


def remove_results(case_ids: Sequence[int]) -> None:
    """Deletes these cases' files, names and links, and stops their downloads. Joins the caller's transaction."""
    with transaction() as session:
        change(
            sa.update(Case)
            .where(Case.id.in_(case_ids), Case.has_result)
            .values(has_result=False, updated_at=clock.now())
        )
        chosen = Result.case_id.in_(case_ids)
        file_ids = session.scalars(sa.select(Result.file_id).where(chosen).with_for_update()).all()
        emptied = ("file_id", "filename", "content_type", "kept_at", "link", "due_at", "error", "problem_at")
        change(sa.update(Result).where(chosen).values(status=ResultStatus.REMOVED, **dict.fromkeys(emptied)))
        files.delete_files(file_id for file_id in file_ids if file_id)
