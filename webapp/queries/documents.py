"""Documents: one filter for the list, its sums and the download of results."""

from collections.abc import Iterator
from datetime import datetime
from functools import cached_property
from typing import Any
from urllib.parse import urlencode

import sqlalchemy as sa
from pydantic import AliasPath, Field
from sqlalchemy.orm import selectinload, with_expression

from webapp.errors import NotFound
from webapp.inputs import Id, LongText, Text
from webapp.queries.pagination import AnyOf, Condition, Item, ListFilter
from webapp.queries.resubmittable import is_ordered_again
from webapp.queries.sources import from_sources
from webapp.store.database import db
from webapp.store.models.cases import Case
from webapp.store.models.documents import Document, DocumentState, Work, top_folder
from webapp.store.models.results import Result
from webapp.store.search import holds_text


class DocumentItem(Item):
    id: int
    source: str = Field(validation_alias=AliasPath("source", "name"))
    path: str | None = Field(description="Null once it is erased.")
    reference: str | None
    sha256: str | None = Field(validation_alias=AliasPath("work", "sha256"))
    state: DocumentState
    case_id: int | None = Field(
        default=None,
        validation_alias=AliasPath("work", "case", "id"),
        description="Its completed case, or else its open one, or else its latest.",
    )
    score: float | None = None
    error: str | None = Field(validation_alias=AliasPath("work", "error"), description="Of its latest try.")
    has_result: bool = Field(default=False, validation_alias=AliasPath("work", "case", "has_result"))
    operation: str | None = Field(validation_alias=AliasPath("work", "operation"))
    created_at: datetime
    result_filename: str | None = Field(
        default=None,
        validation_alias=AliasPath("work", "result", "filename"),
        description="What the provider called the kept result.",
    )
    result_sha256: str | None = Field(
        default=None, validation_alias=AliasPath("work", "result_file", "sha256")
    )


class DocumentFilter(ListFilter[Document]):
    model = Document
    item = DocumentItem

    source: AnyOf[Text]
    state: AnyOf[DocumentState]
    reference: AnyOf[Text]
    folder: AnyOf[LongText] = Field(description="A leading part of the path, as in `2026` or `2026/07`.")
    score_below: float | None = Field(default=None, allow_inf_nan=False)
    q: AnyOf[Text] = Field(description="A literal substring of the path or reference.")
    case: AnyOf[Id] = Field(description="The documents that this case was made for.")
    document_ids: AnyOf[Id]

    @cached_property
    def is_ordered_again(self) -> Condition:
        return is_ordered_again()

    @property
    def shown_state(self) -> sa.ColumnElement[DocumentState]:
        """The stored state, except that a document which an order is going to send is waiting."""
        stored = Document.work_state
        return sa.type_coerce(
            sa.case((self.is_ordered_again, DocumentState.WAITING.value), else_=stored), stored.type
        )

    def description(self) -> str:
        """For the audit log."""
        return urlencode(self.model_dump(mode="json", exclude_unset=True), doseq=True) or "all"

    def conditions(self) -> Iterator[Condition]:
        yield from super().conditions()
        if self.source:
            yield from_sources(Document.source_id, self.source)
        yield from self.narrow_conditions()
        if self.q:
            yield sa.or_(*(holds_text(Document.search_text, text) for text in self.q))
        if self.state:
            # The same as a test of `shown_state`, for which PostgreSQL could not estimate the matches.
            is_stored = Document.work_state.in_(self.state) & ~self.is_ordered_again
            yield is_stored | self.is_ordered_again if DocumentState.WAITING in self.state else is_stored
        if self.score_below is not None:
            yield Document.score < self.score_below

    def narrow_conditions(self) -> Iterator[Condition]:
        """Those whose index spares reading most documents, as that of a source seldom does."""
        if self.reference:
            yield Document.reference.in_(self.reference)
        if self.folder:
            yield sa.or_(*map(_is_in_folder, self.folder))
        if self.case:
            yield Document.work_id.in_(sa.select(Case.work_id).where(Case.id.in_(self.case)))
        if self.document_ids:
            yield Document.id.in_(self.document_ids)

    def select(self, *leading: Condition) -> sa.Select[Document]:
        work = selectinload(Document.work)
        return (
            super()
            .select(*leading)
            .options(
                with_expression(Document.state, self.shown_state),
                work.selectinload(Work.case),
                work.selectinload(Work.submission),
                work.selectinload(Work.result).joinedload(Result.file),
            )
            .execution_options(populate_existing=True)
        )


def _is_in_folder(folder: str) -> Condition:
    parts = [part for part in folder.split("/") if part not in ("", ".")]
    start = "".join(f"{part}/" for part in parts)
    has_start, top = sa.func.substr(Document.path, 1, len(start)) == start, top_folder(start)
    if top is None:
        return has_start
    return Document.folder == top if len(parts) == 1 else sa.and_(Document.folder == top, has_start)


def find_document(document_id: int) -> Document:
    """With its state loaded."""
    everything: Any = DocumentFilter.model_validate({})
    document: Document | None = db.session.scalar(everything.select(Document.id == document_id))
    if document is None:
        raise NotFound(f"There is no document {document_id}.")
    return document
