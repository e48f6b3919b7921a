"""The list that goes with exported results: a row for every document, whether or not it has a result."""

from collections import Counter
from collections.abc import Iterator

from webapp.csv_format import BYTE_ORDER_MARK, csv_line
from webapp.queries.documents import DocumentItem
from webapp.store.models.documents import ENDED_BADLY, DocumentState

MANIFEST = "manifest.csv"
COLUMNS = (
    "path",
    "state",
    "result",
    "error",
    "score",
    "reference",
    "source",
    "id",
    "case_id",
    "sha256",
    "result_sha256",
)
NOT_KEPT = "Casehook holds no result for it. Its case says why, and can fetch it."
ERASED = "It was erased."
NO_REASON = "The provider gave no reason."
QUOTA_SPENT = "The quota at the provider was spent."


class Manifest:
    def __init__(self) -> None:
        self._lines: list[tuple[str, int, str]] = []
        self.states: Counter[DocumentState] = Counter()
        self.not_kept: Counter[str] = Counter()  # by source

    def add(self, document: DocumentItem, result: str | None = None, error: str | None = None) -> None:
        """`result` is where its result was written, and `error` is why it was not."""
        if document.path is None and not document.has_result:
            error = ERASED
        elif document.state is DocumentState.COMPLETED and not document.has_result:
            self.not_kept[document.source] += 1
            error = NOT_KEPT
        elif document.state in ENDED_BADLY and not document.error:
            error = QUOTA_SPENT if document.state is DocumentState.QUOTA_EXCEEDED else NO_REASON
        row = dict(document) | {"result": result, "error": error or document.error}
        self._lines.append((document.path or "", document.id, csv_line(row[name] for name in COLUMNS)))
        self.states[document.state] += 1

    def __iter__(self) -> Iterator[bytes]:
        """The file's lines, ordered by path."""
        yield (BYTE_ORDER_MARK + csv_line(COLUMNS)).encode()
        yield from (line.encode() for _, _, line in sorted(self._lines))
