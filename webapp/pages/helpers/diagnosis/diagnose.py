"""Chooses the verdict on a receipt, and gathers its findings and remedies."""

from dataclasses import replace

from webapp.intake.catalog import KnownSource, catalog
from webapp.monitoring.incidents.advice import Remedy
from webapp.pages.helpers.diagnosis.findings import about_expected_header, find_clues
from webapp.pages.helpers.diagnosis.remedies import use_fix, usual_remedies
from webapp.pages.helpers.diagnosis.signature_fixes import find_fix, is_fixed
from webapp.pages.helpers.diagnosis.signature_mistakes import can_try, try_mistakes
from webapp.pages.helpers.diagnosis.verdicts import (
    BY_OUTCOME,
    BY_REASON,
    BY_REASON_FOR_TOKENS,
    FIXED,
    NO_MISTAKE,
    NO_MISTAKE_IN_URL,
    ONLY_SOME_MISTAKES,
    SPLIT_BY_OUTCOME,
    UNREADABLE_FOR_GOOD,
    Clue,
    Diagnosis,
)
from webapp.store.database import db
from webapp.store.models.access import Role
from webapp.store.models.receipts import Body, Outcome, Receipt, Rejection
from webapp.store.models.sources import Source


def diagnose(receipt: Receipt, source: Source | None, tries_mistakes: bool = False) -> Diagnosis:
    if receipt.outcome is Outcome.UNREADABLE and receipt.body_id is None:
        return replace(UNREADABLE_FOR_GOOD, findings=[receipt.detail] if receipt.detail else [])
    verdict = BY_REASON[receipt.reason] if receipt.reason else BY_OUTCOME[receipt.outcome]
    if receipt.elements is not None:
        verdict = SPLIT_BY_OUTCOME[receipt.outcome]
    known = catalog().sources.get(receipt.source_name)
    if source and known and not source.is_retired and is_fixed(receipt, known):
        return FIXED if _is_due(receipt, known) else _after_new_public_url(receipt)
    if source and known and (fix := find_fix(receipt, known)):
        advice = f"One of the source’s secrets matches with {fix.words}."
        verdict = Diagnosis("warn", "Authentic, but the source is set up for another signature", advice)
        clues: list[Clue] = [
            *about_expected_header(receipt.headers or {}, source),
            *use_fix(fix, receipt, source),
        ]
    elif source and known and can_try(receipt, known):
        verdict, clues = _with_mistakes(verdict, receipt, source, known, tries_mistakes)
    else:
        if known and known.provider.sends_secret and not receipt.secret_id:
            verdict = BY_REASON_FOR_TOKENS.get(receipt.reason, verdict)
        clues = [*find_clues(receipt, source), *usual_remedies(receipt, source)]
    findings = [each for each in clues if isinstance(each, str)]
    return replace(verdict, findings=findings, remedies=[each for each in clues if isinstance(each, Remedy)])


def _is_due(receipt: Receipt, source: KnownSource) -> bool:
    """Whether the worker will verify it again, which only a change to the source brings about."""
    rejection = db.session.get(Rejection, receipt.id)
    return not source.provider.signs_url or rejection is None or rejection.judged_version < source.version


def _after_new_public_url(receipt: Receipt) -> Diagnosis:
    return Diagnosis(
        "warn",
        "Authentic for the present public URL",
        "CASEHOOK_PUBLIC_URL has changed since it arrived, and one of the source’s secrets now matches.",
        remedies=[
            Remedy(
                "Verify rejected receipts again", f"/receipts/{receipt.id}/fix-source", {}, Role.ADMIN, True
            )
        ],
    )


def _with_mistakes(
    verdict: Diagnosis, receipt: Receipt, source: Source, known: KnownSource, is_asked: bool
) -> tuple[Diagnosis, list[Clue]]:
    body = db.session.get(Body, receipt.body_id) if is_asked else None
    mistakes = try_mistakes(receipt, body.content, known) if body else None
    if mistakes and mistakes.found:
        advice = (
            f"The secret {mistakes.fingerprint} would have matched with the differences below. "
            f"Correct them{', or let this source accept it too' if mistakes.fix else ', and send it again'}."
        )
        remedies = use_fix(mistakes.fix, receipt, source) if mistakes.fix else ()
        return Diagnosis("warn", "Authentic, but signed in another way", advice), [*mistakes.found, *remedies]
    clues = [*find_clues(receipt, source), *usual_remedies(receipt, source)]
    if mistakes is None:
        asking = Remedy("Try the usual mistakes", f"/receipts/{receipt.id}", {"try": "mistakes"}, Role.VIEWER)
        return verdict, [*clues, asking]
    no_mistake = NO_MISTAKE_IN_URL if known.provider.signs_url else NO_MISTAKE
    return verdict, [*clues, ONLY_SOME_MISTAKES if mistakes.is_cut_short else no_mistake]
