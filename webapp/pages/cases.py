from itertools import islice

from flask import Blueprint, Response, request
from werkzeug import Response as AnyResponse

from webapp import clock
from webapp.documents.results import result_of
from webapp.errors import Conflict
from webapp.inputs import LARGEST_ID
from webapp.intake.cases import NewNote, add_note, mark_handled
from webapp.pages.helpers.exports import add_exports
from webapp.pages.helpers.forms import Form
from webapp.pages.helpers.lists import listing, selection
from webapp.pages.helpers.responses import action, done, render
from webapp.pages.helpers.timeline import timeline_page
from webapp.pages.helpers.urls import link
from webapp.privacy.orders import erase_case
from webapp.privacy.provider_copies import deletion_of
from webapp.providers import PROVIDERS
from webapp.providers.facts import CaseState
from webapp.queries.cases import CaseFilter, count_by_error
from webapp.queries.history import case_history, has_forwardable_event, history_item
from webapp.queries.pagination import walk
from webapp.queries.polls import watch_of
from webapp.queries.resubmissions import RESUBMITTABLE
from webapp.queries.resubmittable import orders_of_case
from webapp.queries.sources import all_sources
from webapp.store.database import db, find
from webapp.store.models.access import Role
from webapp.store.models.cases import Case
from webapp.store.models.documents import ENDED_BADLY, Work
from webapp.store.models.events import Event
from webapp.text import plural
from webapp.web.downloads import attachment
from webapp.web.permissions import actor, requires

blueprint = Blueprint("cases", __name__)
add_exports(blueprint, "/cases", CaseFilter)

_BATCH = 200


@blueprint.get("/cases")
@requires(Role.VIEWER)
def index() -> Response:
    sources, found = all_sources(), listing(CaseFilter)
    return render(
        "cases/index.html",
        listing=found,
        causes=_causes(found.matching) if found.items and not found.cursor else [],
        states=CaseState,
        sources=[source.name for source in sources],
        takes_documents=any(PROVIDERS[source.provider].api for source in sources),
    )


def _causes(matching: CaseFilter) -> list[tuple[str, int]]:
    """Only where the list is one of failures, and is not narrowed to one cause already."""
    is_of_failures = CaseState.FAILED in matching.state and set(matching.state) <= set(RESUBMITTABLE)
    return count_by_error(matching) if is_of_failures and not matching.error else []


@blueprint.get("/cases/<int:case_id>")
@requires(Role.VIEWER)
def show(case_id: int) -> Response:
    return _show(find(Case, case_id), Form())


def _show(case: Case, note_form: Form) -> Response:
    work = find(Work, case.work_id) if case.work_id else None
    is_owed = work is None or work.state in ENDED_BADLY
    return render(
        "cases/show.html",
        case=case,
        provider=PROVIDERS[case.source.provider],
        can_redeliver=has_forwardable_event(case),
        timeline=timeline_page(case, _event_to_page_before(case)),
        replaces=case.replaces_id and db.session.get(Case, case.replaces_id),
        replaced_by=case.replaced_by_id and db.session.get(Case, case.replaced_by_id),
        work=work,
        is_owed=is_owed,
        orders=orders_of_case(case.id) if work and is_owed else [],
        note_form=note_form,
        schedule=watch_of(case.id),
        result=result_of(case.id),
        deletion=deletion_of(case.id) if case.erased_at else None,
        now=clock.now(),
    )


def _event_to_page_before(case: Case) -> Event | None:
    """None gives the newest page, also for an event that is not the case's."""
    event_id = request.args.get("before", 0, int)
    event = db.session.get(Event, event_id) if 0 < event_id <= LARGEST_ID else None
    return event if event and event.case_id == case.id else None


@blueprint.get("/cases/<int:case_id>/history.json")
@requires(Role.VIEWER)
def export_history(case_id: int) -> Response:
    history = history_item(case_history(find(Case, case_id)))
    return attachment(history.model_dump_json(indent=2).encode(), f"case-{case_id}-history.json")


@blueprint.post("/cases/<int:case_id>/notes")
@requires(Role.OPERATOR)
def note(case_id: int) -> AnyResponse:
    form = Form()
    with form:
        add_note(case_id, form.parse(NewNote), actor())
        return done("Note added.", to=link(f"/cases/{case_id}"))
    return _show(find(Case, case_id), form)


@blueprint.post("/cases/<int:case_id>/handle")
@requires(Role.OPERATOR)
@action
def handle(case_id: int) -> str:
    handled = request.form.get("handled") != "false"
    if not mark_handled([find(Case, case_id).id], handled, actor()):
        raise Conflict(f"This case was already {'marked as handled' if handled else 'reopened'}.")
    return "Marked as handled." if handled else "Reopened."


@blueprint.post("/cases/<int:case_id>/erase")
@requires(Role.ADMIN)
@action
def erase(case_id: int) -> str:
    erase_case(case_id, actor())
    return "The case's content is erased."


@blueprint.post("/cases/handle")
@requires(Role.OPERATOR)
@action
def handle_many() -> str:
    case_ids = (case.id for case in walk(selection(CaseFilter, "case_ids")) if case.handled_at is None)
    changed = 0
    while batch := list(islice(case_ids, _BATCH)):
        changed += mark_handled(batch, True, actor())
    if not changed:
        raise Conflict("None of those cases was waiting to be handled.")
    return f"{plural(changed, 'case')} marked as handled."
