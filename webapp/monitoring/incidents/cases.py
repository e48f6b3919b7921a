"""What the kinds of incident that count cases have in common."""

from collections.abc import Collection, Iterator

import sqlalchemy as sa

from webapp.monitoring.incidents.advice import Advice, Remedy, key_obstacle, post
from webapp.monitoring.incidents.findings import (
    Cause,
    Finding,
    Review,
    Subjects,
    evidence_by_subject,
    names_by_id,
)
from webapp.providers import PROVIDERS
from webapp.providers.facts import CaseState
from webapp.queries.incidents import cases_of_incident, troubled_cases
from webapp.queries.resubmissions import Skip
from webapp.queries.resubmittable import skip_reason
from webapp.store.database import db
from webapp.store.models.access import Role
from webapp.store.models.cases import Case
from webapp.store.models.incidents import Incident, Kind, Resolution, Severity
from webapp.store.models.sources import Source
from webapp.text import plural


def find_cases(
    review: Review,
    sources: Collection[Source],
    kind: Kind,
    summary: str,
    cause: str = "",
    severity: Severity = Severity.WARNING,
) -> Iterator[Finding]:
    """`summary` has the placeholders `{cases}` and `{source}`."""
    names = names_by_id(sources)
    cases = troubled_cases(kind, cause, list(names), review.counts_from_by_source(kind, cause))
    for source_id, evidence in evidence_by_subject(cases).items():
        text = summary.format(cases=plural(evidence.total, "case"), source=names[source_id])
        yield Finding(Cause(kind, names[source_id], cause), evidence, text, severity)


def document_sources(review: Review, *, with_key: bool) -> list[Source]:
    """Only their cases are sure to end. A payment or a pull request may stay open for good."""
    return [
        source
        for source in review.sources.values()
        if PROVIDERS[source.provider].api is not None and (source.api_key is not None) == with_key
    ]


def resolution_of_cases(incident: Incident, review: Review) -> Resolution:
    """It has recovered only if none of its cases was merely marked as handled."""
    source = review.sources.get(incident.subject)
    if source is None:
        return Resolution.RETIRED
    cases = troubled_cases(incident.kind, incident.cause, [source.id], {}, handled_since=incident.created_at)
    return Resolution.HANDLED if db.session.scalar(cases.limit(1)) else Resolution.RECOVERED


def show_cases(incident: Incident, **query: object) -> Remedy:
    if incident.resolved_at:  # the incident's own filter finds only what is not yet dealt with
        return Remedy("Show the source’s cases", "/cases", {"source": incident.subject, **query})
    return Remedy("Show cases", "/cases", {"incident": incident.id, **query})


def mark_handled(incident: Incident) -> Remedy:
    warning = "Every case of this incident is marked as handled. Nothing is sent to the provider."
    return post("Mark all as handled", "/cases/handle", warning, scope="all", incident=incident.id)


def advise_resubmitting(incident: Incident, subjects: Subjects, state: CaseState, what_to_do: str) -> Advice:
    source, remedies = subjects.sources.get(incident.subject), [mark_handled(incident)]
    if source and PROVIDERS[source.provider].api and not incident.resolved_at:
        cases = {"source": source.name, "state": state, "incident": incident.id}
        resubmit = Remedy("Resubmit", "/resubmissions/new", cases, Role.OPERATOR)
        obstacle = key_obstacle(source, "They cannot be resubmitted")
        remedies.insert(0, resubmit.blocked_by(obstacle or _resubmission_obstacle(incident)))
    return Advice(
        what_to_do,
        "each case is replaced by a resubmission, or marked as handled",
        show_cases(incident, source=incident.subject, state=state),
        tuple(remedies),
    )


def _resubmission_obstacle(incident: Incident) -> str | None:
    reason = skip_reason()
    one_case = sa.select(Case.id).where(cases_of_incident(incident.id)).limit(1)
    if db.session.scalar(one_case.where(reason.is_(None))):
        return None
    without_original = one_case.where(reason == Skip.NO_ORIGINAL.value)
    if db.session.scalar(without_original.where(Case.erased_at.is_(None))):
        return (
            "They cannot be resubmitted from here, because Casehook does not have their original files. "
            "The command “casehook resubmit --from FOLDER” finds them among yours."
        )
    if db.session.scalar(without_original):
        return "They cannot be resubmitted, because they were erased."
    return "They are already being resubmitted."
