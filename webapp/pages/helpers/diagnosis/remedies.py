"""The buttons that lead from a receipt to what would fix it."""

from collections.abc import Iterator
from functools import partial

from webapp.configuration.managed import managing_file
from webapp.intake.catalog import catalog
from webapp.intake.sources import provider_obstacle
from webapp.monitoring.incidents.advice import Remedy, post
from webapp.pages.helpers.diagnosis.signature_fixes import Fix, lookalikes
from webapp.pages.helpers.diagnosis.verdicts import (
    Clue,
)
from webapp.providers import PROVIDERS
from webapp.providers.any_hmac import AnyHmac
from webapp.providers.base import Provider
from webapp.providers.content import OVER_LIMIT
from webapp.providers.facts import Flag, Reason
from webapp.store.models.access import Role
from webapp.store.models.receipts import Outcome, Receipt
from webapp.store.models.sources import Source


def use_fix(fix: Fix, receipt: Receipt, source: Source) -> Iterator[Clue]:
    if other := PROVIDERS.get(fix.changes.get("provider", "")):
        if other in lookalikes(receipt.headers or {}):
            yield f"Its headers look like {other.label}’s, not this source’s provider’s."
        if provider_obstacle(source):
            yield from other_provider(source, other)
            return
    adds_secret = "secret" in fix.changes
    scope = "also verify callbacks" if adds_secret else "verify every callback"
    warning = f"{source.name} will {scope} with {fix.words}, and its kept ones again."
    if other and source.api_key:
        warning += " Its API key is removed."
    if not adds_secret and (file := managing_file("sources", source.name)):
        warning += f" Make the same change in {file}, or applying that file undoes it."
    yield Remedy("Use these settings", f"/receipts/{receipt.id}/fix-source", {}, Role.ADMIN, True, warning)


def other_provider(source: Source, provider: Provider) -> Iterator[Clue]:
    chosen = {"provider": provider.name}
    if obstacle := provider_obstacle(source):
        yield f"The provider cannot change, because {obstacle}. This sender needs a source of its own."
        yield Remedy(f"Add a source for {provider.label}", "/new-source", chosen, Role.ADMIN)
    else:
        yield Remedy(
            f"Change the provider to {provider.label}", f"/sources/{source.name}/provider", chosen, Role.ADMIN
        )


def usual_remedies(receipt: Receipt, source: Source | None) -> list[Remedy]:
    if source is None:
        guess = next((each.name for each in lookalikes(receipt.headers or {})), None)
        fields = {"name": receipt.source_name, "provider": guess}
        return [Remedy("Add this source", "/new-source", fields, Role.ADMIN)]
    page, provider = f"/sources/{source.name}", PROVIDERS[source.provider]
    edit = partial(Remedy, path=f"{page}/edit", query={"sample": receipt.id}, role=Role.ADMIN)
    if source.is_retired and receipt.outcome is Outcome.REJECTED:
        return [Remedy("Resume the source", f"{page}/resume", role=Role.ADMIN, posts=True)]
    if source.name in catalog().invalid_sources:
        return [edit("Fix the source")]
    if receipt.reason is Reason.NOT_JSON and (receipt.detail or "").startswith(OVER_LIMIT):
        return [edit("Raise the limit"), post("Read unreadable receipts again", f"{page}/read-again")]
    if provider.has_mapping and receipt.outcome is Outcome.UNREADABLE:
        return [edit("Fix the mapping", anchor="options")]
    if provider.has_mapping and Flag.BODY_DIFFERS in receipt.flags:
        return [edit("Check the event id", anchor="options")]
    if receipt.outcome is Outcome.UNREADABLE and not provider_obstacle(source):
        return [Remedy("Change the provider", f"{page}/provider", role=Role.ADMIN)]
    unsigned = (
        edit("Fix the signature settings")
        if isinstance(provider, AnyHmac)
        else Remedy("See the set-up steps", page)
    )
    by_reason: dict[Reason | None, list[Remedy]] = {
        Reason.STALE_TIMESTAMP: [
            post("Accept this receipt", f"/receipts/{receipt.id}/accept"),
            edit("Widen the window"),
        ],
        Reason.TOO_LARGE: [edit("Raise the limit")],
        Reason.BAD_SIGNATURE: [Remedy("Add a secret", page, role=Role.ADMIN, anchor="secrets")],
        Reason.MISSING_SIGNATURE: [unsigned],
        Reason.MALFORMED_SIGNATURE: [unsigned],
    }
    return by_reason.get(receipt.reason, [])
