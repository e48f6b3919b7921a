"""The part of a destination's form that holds its authentication and its client certificate."""

from typing import Any

from webapp.delivery.credentials import AUTH_MODELS, SECRET_FIELDS, visible_auth
from webapp.pages.helpers.forms import Form
from webapp.store.models.destinations import Destination
from webapp.text import MASK


def typed_credentials(destination: Destination | None) -> dict[str, Any]:
    auth = (destination and visible_auth(destination)) or {"type": "none"}
    return {f"auth.{name}": value for name, value in auth.items() if value != MASK}


def read_credentials(form: Form) -> dict[str, Any]:
    """A blank password, client secret or certificate keeps the stored one."""
    values: dict[str, Any] = {}
    if (kind := form.value("auth.type")) in AUTH_MODELS:
        values["auth"] = {SECRET_FIELDS[kind]: MASK} | form.read(AUTH_MODELS[kind], "auth.")
    elif kind:
        values["auth"] = None
    if form.value("remove_client_certificate") == "true" and not form.value("client_certificate"):
        values["client_certificate"] = None
    return values
