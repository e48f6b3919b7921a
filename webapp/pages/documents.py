from flask import Blueprint, Response, request

from webapp.documents.export.single_files import reveal_original, works_with_original
from webapp.documents.submissions.create import can_submit
from webapp.pages.helpers.exports import add_exports
from webapp.pages.helpers.lists import listing, read_filter, without_blanks
from webapp.pages.helpers.responses import render
from webapp.providers import PROVIDERS
from webapp.queries.document_totals import MOST_GROUPS, summary
from webapp.queries.documents import DocumentFilter
from webapp.queries.sources import all_sources
from webapp.store.models.access import Role
from webapp.store.models.documents import DocumentState
from webapp.web.permissions import actor, requires
from webapp.web.results import result_download, zip_download

_GROUPS_SHOWN = 3

blueprint = Blueprint("documents", __name__)
add_exports(blueprint, "/documents", DocumentFilter)


@blueprint.get("/documents")
@requires(Role.VIEWER)
def index() -> Response:
    sources, found = all_sources(), listing(DocumentFilter)
    return render(
        "documents/index.html",
        listing=found,
        # It reads every match, so only the block that shows it asks for it.
        summarize=lambda: summary(found.matching, _GROUPS_SHOWN + 1),
        shown=_GROUPS_SHOWN,
        with_original=works_with_original([document.work_id for document in found.items]),
        not_kept=sorted({each.source.name for each in found.items if not each.source.keep_results}),
        states=DocumentState,
        sources=[source.name for source in sources if PROVIDERS[source.provider].api],
        can_submit=any(map(can_submit, sources)),
    )


@blueprint.get("/documents/summary")
@requires(Role.VIEWER)
def progress() -> Response:
    all_groups, args = summary(_matching(), MOST_GROUPS + 1), without_blanks(request.args).to_dict(flat=False)
    return render("documents/summary.html", all=all_groups, args=args, most=MOST_GROUPS)


@blueprint.get("/documents/results.zip")
@requires(Role.OPERATOR)
def results() -> Response:
    return zip_download(_matching())


@blueprint.get("/documents/<int:document_id>/original")
@requires(Role.OPERATOR)
def original(document_id: int) -> Response:
    return result_download(reveal_original(document_id, actor()))


def _matching() -> DocumentFilter:
    return read_filter(DocumentFilter, request.args, ignore=("cursor", "limit"))
