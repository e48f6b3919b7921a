from itertools import accumulate

from flask import Blueprint, Response, request, url_for
from werkzeug import Response as AnyResponse

from webapp import clock
from webapp.delivery import destinations, sample_send
from webapp.delivery.destinations import Rotation
from webapp.delivery.routing_preview import routing_warnings
from webapp.delivery.sample_send import Trial
from webapp.errors import InvalidInput
from webapp.pages.helpers.charts import requested_window
from webapp.pages.helpers.destination_health import destination_health
from webapp.pages.helpers.exports import add_exports
from webapp.pages.helpers.forms import Form
from webapp.pages.helpers.lists import capped
from webapp.pages.helpers.responses import action, done, render
from webapp.queries.activity import backlog_of, backlogs
from webapp.queries.deliveries import DeliveryFilter
from webapp.queries.destinations import (
    DestinationFilter,
    DestinationItem,
    destination_named,
)
from webapp.queries.failure_causes import count_by_error
from webapp.queries.pagination import page
from webapp.queries.shared_destinations import require_unshared
from webapp.queries.sources import sources_in_use
from webapp.queries.uses import uses_of_destination
from webapp.store.models.access import Role
from webapp.store.models.destinations import Destination
from webapp.web.permissions import actor, requires

_LATEST = 10

blueprint = Blueprint("destinations", __name__)
add_exports(blueprint, "/destinations", DestinationFilter)
blueprint.add_app_template_filter(capped)


@blueprint.get("/destinations")
@requires(Role.VIEWER)
def index() -> Response:
    found = backlogs()
    return render(
        "destinations/index.html",
        destinations=[DestinationItem.model_validate(each.destination) for each in found],
        backlogs={each.destination.name: each for each in found},
    )


@blueprint.get("/destinations/<name>")
@requires(Role.VIEWER)
def show(name: str) -> Response:
    destination, window = destination_named(name), requested_window()
    missed = count_by_error(destination.name, "missed")
    backlog = backlog_of(destination, missed.total())
    return render(
        "destinations/show.html",
        destination=DestinationItem.model_validate(destination),
        backlog=backlog,
        warnings=routing_warnings(destination),
        uses=uses_of_destination(destination),
        window=window,
        health=destination_health(backlog, missed, window),
        deliveries=page(DeliveryFilter.model_validate({"destination": name}), limit=_LATEST).items,
        retry_times=list(accumulate(destination.retry_delays)),
        now=clock.now(),
        **_overlap(destination),
    )


@blueprint.post("/destinations/<name>/pause")
@requires(Role.OPERATOR)
@action
def pause(name: str) -> str:
    destinations.pause(name, actor())
    return f"Paused {name}. Its deliveries are held until you resume it."


@blueprint.post("/destinations/<name>/retire")
@requires(Role.ADMIN)
@action
def retire(name: str) -> str:
    destinations.retire(name, actor())
    return f"Retired {name}."


@blueprint.post("/destinations/<name>/delete")
@requires(Role.ADMIN)
@action
def delete(name: str) -> AnyResponse:
    destinations.delete_destination(name, actor())
    return done(f"Deleted {name}.", to=url_for(".index"))


@blueprint.post("/destinations/<name>/resume")
@requires(Role.OPERATOR)
@action
def resume(name: str) -> str:
    destinations.resume(name, actor())
    return f"Resumed {name}."


@blueprint.route("/destinations/<name>/test", methods=["GET", "POST"])
@requires(Role.OPERATOR)
def test(name: str) -> Response:
    destination, form, result = destination_named(name), Form(source=request.args.get("source")), None
    require_unshared(destination)
    if form.submitted:
        with form:
            result = sample_send.send_test(name, form.parse(Trial), actor())
    sources = destination.sources or [source.name for source in sources_in_use()]
    source = form.value("source") if form.value("source") in sources else next(iter(sources), "")
    return render(
        "destinations/test.html",
        destination=DestinationItem.model_validate(destination),
        form=form,
        sources=sources,
        sample_types=sample_send.sample_types_of(source),
        result=result,
    )


@blueprint.route("/destinations/<name>/rotate-secret", methods=["GET", "POST"])
@requires(Role.ADMIN)
def rotate_secret(name: str) -> AnyResponse:
    destination, form = destination_named(name), Form(Rotation().model_dump())
    if destination.sign_with_source_secret:
        message = f"{name} signs with the source’s secret. Change the secret on the source’s page."
        return done(message, to=url_for(".show", name=name), category="info")
    if form.submitted:
        with form:
            rotation = form.parse(Rotation)
            if rotation.secret == destination.secret:
                raise InvalidInput("secret", "is already the current secret, so nothing was rotated")
            return after_new_secret(*destinations.rotate_secret(name, rotation, actor()), "Secret rotated.")
    return render("destinations/rotate.html", destination=destination, form=form, **_overlap(destination))


@blueprint.post("/destinations/<name>/end-overlap")
@requires(Role.ADMIN)
@action
def end_overlap(name: str) -> str:
    destinations.end_overlap(name, actor())
    return "The overlap has ended. Requests are now signed with the new secret only."


def _overlap(destination: Destination) -> dict[str, bool]:
    return {
        "can_overlap": destinations.can_overlap(destination),
        "has_overlap": destinations.has_overlap(destination),
    }


def after_new_secret(destination: Destination, generated: str | None, notice: str) -> AnyResponse:
    """Shows a generated secret once. If there is none, redirects to the destination's page."""
    if generated is None:
        return done(notice, to=url_for("destinations.show", name=destination.name))
    return render("destinations/generated.html", destination=destination, secret=generated)
