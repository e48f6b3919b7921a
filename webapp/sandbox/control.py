"""The sandbox's controls over HTTP, for tests written in any language."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from flask import Blueprint, Response, abort, request
from pydantic import ValidationError, validate_call
from pydantic_core import to_json

if TYPE_CHECKING:
    from webapp.sandbox.server import Sandbox

ACTIONS = (
    "create-job",
    "finish",
    "resend",
    "delete",
    "set-quota",
    "fail-next",
    "delay-answer",
    "lose-answer",
    "refuse-key",
    "clear-faults",
    "expire-links",
    "rotate-secret",
)


def blueprint(sandbox: "Sandbox") -> Blueprint:
    control = Blueprint("control", __name__, url_prefix="/control")
    accounts = {account.name: account for account in (sandbox.accessful, sandbox.smartpdf)}

    @control.get("")
    def describe() -> Response:
        providers = {name: {"url": account.url, "key": account.key} for name, account in accounts.items()}
        providers["smartpdf"]["secret"] = sandbox.smartpdf_secret
        return _json({**providers, "behaviour": asdict(sandbox.behaviour), "idle": sandbox.idle})

    @control.get("/record")
    def record() -> Response:
        snapshot = sandbox.record
        return _json({**asdict(snapshot), "billed": dict(snapshot.billed)})

    @control.patch("/behaviour")
    def configure() -> Response:
        return _json(asdict(sandbox.configure(**_arguments())))

    @control.post("/<provider>/<action>")
    def act(provider: str, action: str) -> Response:
        method = (
            getattr(accounts.get(provider), action.replace("-", "_"), None) if action in ACTIONS else None
        )
        if method is None:
            abort(404, f"There is no control {provider}/{action}.")
        return _json({"result": validate_call(method)(**_arguments())})

    for kind in (ValueError, LookupError):
        control.register_error_handler(kind, _explain)
    return control


def _arguments() -> dict[str, Any]:
    # Insisting on a JSON content type keeps a web page in the user's browser from driving the sandbox.
    arguments = request.get_json()
    if not isinstance(arguments, dict):
        abort(400, "Send a JSON object.")
    to_json(arguments)  # Refuses text that is not valid Unicode before it can enter the record.
    return arguments


def _explain(problem: Exception) -> Response:
    if isinstance(problem, ValidationError):
        text = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in problem.errors())
        return _json({"error": text}, 400)
    return _json({"error": str(problem)}, 404 if isinstance(problem, LookupError) else 400)


def _json(value: object, status: int = 200) -> Response:
    return Response(to_json(value), status, mimetype="application/json")
