"""Adding and changing a destination."""

import re
from collections.abc import Sequence
from typing import Any

from flask import Blueprint, Response, flash
from pydantic import ValidationError
from werkzeug import Response as AnyResponse

from webapp.delivery.credentials import HeldCredentials
from webapp.delivery.destinations import (
    DestinationChanges,
    DestinationSettings,
    NewDestination,
    Routing,
    create_destination,
    update_destination,
)
from webapp.delivery.retries import PRESETS
from webapp.delivery.routing_preview import preview_routing
from webapp.errors import InvalidInput
from webapp.inputs import problems
from webapp.pages.destinations import after_new_secret
from webapp.pages.helpers.credential_fields import read_credentials, typed_credentials
from webapp.pages.helpers.forms import Form
from webapp.pages.helpers.payloads import indented_json
from webapp.pages.helpers.responses import render
from webapp.pages.helpers.times import duration
from webapp.providers.standard_webhooks import generate_secret
from webapp.queries.destinations import DestinationItem, destination_named
from webapp.queries.event_types import event_types
from webapp.queries.sources import all_sources
from webapp.store.models.access import Role
from webapp.store.models.destinations import Destination
from webapp.text import clean
from webapp.web.permissions import actor, requires

blueprint = Blueprint("destination_forms", __name__)
blueprint.add_app_template_global(indented_json)

_PRESET_LABELS = {
    "accessful": "Like Accessful",
    "smartpdf": "Like SmartPDF",
    "three_days": "For three days",
}
_UNITS = {"d": 86400, "h": 3600, "min": 60, "m": 60, "s": 1, "": 1}
_DELAY = re.compile(r"([0-9]{1,9}(?:\.[0-9]+)?)\s*(d|h|min|m|s|)", re.IGNORECASE | re.ASCII)


# Not /destinations/new, which is the page of a destination named "new".
@blueprint.route("/new-destination", methods=["GET", "POST"])
@requires(Role.ADMIN)
def new() -> AnyResponse:
    form = Form(_as_typed(DestinationSettings().model_dump()) | typed_credentials(None))
    if form.submitted and "preview" not in form.typed:
        with form:
            destination, generated = create_destination(form.parse(NewDestination, **_read(form)), actor())
            shown = None if destination.sign_with_source_secret else generated
            return after_new_secret(destination, shown, "Destination added.")
    return _form_page(form, None)


@blueprint.route("/destinations/<name>/edit", methods=["GET", "POST"])
@requires(Role.ADMIN)
def edit(name: str) -> AnyResponse:
    destination = destination_named(name)
    shown = _as_typed(DestinationItem.model_validate(destination).model_dump(exclude={"missed", "waiting"}))
    form = Form(shown | typed_credentials(destination))
    if form.submitted and "preview" not in form.typed:
        with form:
            generated = _first_separate_secret(form, destination)
            values = _read(form, shown["retry_delays"]) | ({"secret": generated} if generated else {})
            clears = ("url", "rate_per_second", "description", "filter", "transform")
            changes = form.parse(DestinationChanges, clears=clears, **values)
            held = HeldCredentials.of(destination)
            saved = update_destination(name, changes, actor())
            for warning in held.removal_warnings(saved):
                flash(warning, "warning")
            return after_new_secret(saved, generated, "Destination saved.")
    return _form_page(form, destination)


def _first_separate_secret(form: Form, destination: Destination) -> str | None:
    """A new secret, if the form stops using the source's. Nobody may have seen the one that is stored."""
    if not destination.sign_with_source_secret:
        return None
    is_unticked = form.value("sign_with_source_secret") == "false"
    if form.value("secret") and not is_unticked:
        raise InvalidInput("secret", "is used only if you untick “Sign with the source’s secret instead”")
    return generate_secret() if is_unticked and not form.value("secret") else None


def _form_page(form: Form, destination: Destination | None) -> Response:
    presets = [
        (
            name,
            _PRESET_LABELS[name],
            f"{len(delays) + 1} attempts over {duration(sum(delays))}: {_typed_delays(delays)}",
        )
        for name, delays in PRESETS.items()
    ]
    # A retired source that it names stays ticked. Saving without it could leave none, which means all.
    named = destination.sources if destination else ()
    return render(
        "destinations/form.html",
        form=form,
        destination=destination,
        sources=[
            (each.name, f"{each.name} (retired)" if each.is_retired else each.name)
            for each in all_sources()
            if not each.is_retired or each.name in named
        ],
        known_types=event_types(),
        presets=[*presets, ("own", "My own delays", "As typed below.")],
        **_preview(form),
    )


def _preview(form: Form) -> dict[str, Any]:
    """Its mistakes are its own: the form is not refused while an expression is half typed."""
    try:
        routing = form.parse(Routing, event_types=_parts(form.value("event_types")))
        return {"preview": preview_routing(routing), "preview_problems": {}}
    except (ValidationError, InvalidInput) as error:
        return {"preview": None, "preview_problems": problems(error)}


def _as_typed(settings: dict[str, Any]) -> dict[str, Any]:
    delays = tuple(settings["retry_delays"])
    preset = next((name for name, each in PRESETS.items() if each == delays), "own")
    return settings | {
        "event_types": "\n".join(settings["event_types"]),
        "headers": "\n".join(f"{name}: {value}" for name, value in settings["headers"].items()),
        "retries": preset,
        "retry_delays": _typed_delays(delays) if preset == "own" else None,
        "timeout_seconds": f"{settings['timeout_seconds']:g}",
        "rate_per_second": settings["rate_per_second"] and f"{settings['rate_per_second']:g}",
    }


def _read(form: Form, shown_delays: str | None = None) -> dict[str, Any]:
    """The fields that are typed as text, and stored as lists or maps."""
    return read_credentials(form) | {
        "event_types": _parts(form.value("event_types")),
        "headers": _read_headers(form.value("headers")),
        "retry_delays": _read_retries(form.value("retries"), form.value("retry_delays"), shown_delays),
    }


def _parts(text: str) -> list[str]:
    return [part.strip() for part in re.split("[,\n]", text) if part.strip()]


def _read_headers(text: str) -> dict[str, str]:
    headers: dict[str, str] = {}
    for number, line in enumerate(text.splitlines(), 1):
        name, colon, value = (part.strip() for part in line.partition(":"))
        if name and not colon:
            raise InvalidInput("headers", f"line {number} needs a name, a colon and a value")
        if name in headers:
            raise InvalidInput("headers", f"{clean(name, 80)} is given twice")
        if colon:
            headers[name] = value
    return headers


def _read_retries(choice: str, typed: str, shown: str | None) -> list[float]:
    """Delays that were just typed are used, whichever radio button is chosen."""
    if choice in PRESETS and typed in ("", shown):
        return list(PRESETS[choice])
    if choice == "own" or typed:
        return [_read_delay(part) for part in _parts(typed)]
    return DestinationSettings().retry_delays


def _read_delay(text: str) -> float:
    delay = _DELAY.fullmatch(text)
    if delay is None:
        raise InvalidInput(
            "retry_delays", f"{clean(text, 40)!r} is not a delay such as 30 s, 5 min, 2 h or 1 d"
        )
    return float(delay[1]) * _UNITS[delay[2].lower()]


def _typed_delays(delays: Sequence[float]) -> str:
    def typed(seconds: float) -> str:
        unit = next((unit for unit, length in _UNITS.items() if seconds and seconds % length == 0), "s")
        return f"{seconds / _UNITS[unit]:g} {unit}"

    return ", ".join(map(typed, delays))
