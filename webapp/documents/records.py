"""Finds or adds the rows that stand for a document and its work."""

from typing import Any

import sqlalchemy as sa

from webapp.store.database import db, find
from webapp.store.models.documents import Document, DocumentState, Work, top_folder
from webapp.store.models.sources import Source
from webapp.store.query_plans import unindexed
from webapp.store.search import search_text
from webapp.text import masked


def find_work(source: Source, sha256: str, operation: str | None, parameters: dict[str, Any]) -> int | None:
    """The parameters are encrypted, so they are compared here and not in SQL."""
    same_bytes = sa.select(Work.id, Work.operation, Work.parameters).where(
        Work.sha256 == sha256, unindexed(Work.source_id) == source.id
    )
    wanted = (operation, parameters)
    same = (
        row.id for row in db.session.execute(same_bytes) if (row.operation, row.parameters or {}) == wanted
    )
    return min(same, default=None)


def ensure_work(source: Source, sha256: str | None, operation: str | None, parameters: dict[str, Any]) -> int:
    """Without a hash the work is always new, since what lies behind a URL can change."""
    if sha256:
        find(Source, source.id, lock=True)  # two uploads of the same bytes take turns from here to the commit
        if work_id := find_work(source, sha256, operation, parameters):
            return work_id
    work = Work(
        source_id=source.id,
        sha256=sha256,
        operation=operation,
        parameters=parameters or None,
        state=DocumentState.WAITING,
    )
    db.session.add(work)
    db.session.flush()
    return work.id


def find_document(work_id: int, path: str, reference: str | None) -> int | None:
    query = sa.select(Document.id).where(
        Document.work_id == work_id,
        Document.path == path,
        unindexed(Document.reference).is_not_distinct_from(masked(reference)),
    )
    return db.session.scalar(query.limit(1))


def ensure_document(source: Source, work_id: int, path: str, reference: str | None) -> int:
    if document_id := find_document(work_id, path, reference):
        return document_id
    document = Document(
        source_id=source.id,
        work_id=work_id,
        path=path,
        folder=top_folder(path),
        reference=masked(reference),
        search_text=search_text(path, masked(reference)),
    )
    db.session.add(document)
    db.session.flush()
    return document.id
