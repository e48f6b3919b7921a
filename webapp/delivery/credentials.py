"""The credentials that a destination can ask for, and the rules for changing them."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, field_validator

from webapp import outbound
from webapp.errors import InvalidInput
from webapp.inputs import Input, Secret
from webapp.outbound import certificates
from webapp.store.columns import is_decrypted
from webapp.store.install import current
from webapp.store.models.destinations import Destination
from webapp.text import MASK, mask_links

SECRET_FIELDS = {"basic": "password", "oauth2": "client_secret"}


class BasicAuth(Input):
    type: Literal["basic"]
    username: Secret
    password: Secret

    @field_validator("username")
    @classmethod
    def _has_no_colon(cls, username: str) -> str:
        if ":" in username:
            raise ValueError("must not contain a colon")
        return username


class OAuth2Auth(Input):
    """The client credentials grant."""

    type: Literal["oauth2"]
    token_url: outbound.Url
    client_id: Secret
    client_secret: Secret
    scope: Secret | None = Field(default=None, description="Separated by spaces.")
    audience: Secret | None = Field(default=None, description="For servers that ask for one.")
    credentials_in_body: bool = Field(
        default=False, description="Sends the id and the secret as form fields, and not as Basic."
    )


AUTH_MODELS: dict[str, type[BasicAuth | OAuth2Auth]] = {"basic": BasicAuth, "oauth2": OAuth2Auth}


def _by_type(value: Any) -> Any:
    """A discriminated union would put the type into each error's path, as in `auth.basic.password`."""
    if isinstance(value, BasicAuth | OAuth2Auth):
        return value
    if not isinstance(value, dict) or str(value.get("type")) not in AUTH_MODELS:
        raise ValueError("needs a type, which is basic or oauth2")
    return AUTH_MODELS[value["type"]].model_validate(value)


Auth = Annotated[BasicAuth | OAuth2Auth, BeforeValidator(_by_type)]
ClientCertificate = Annotated[
    str, StringConstraints(max_length=50_000), AfterValidator(certificates.normalized)
]


def visible_auth(destination: Destination) -> dict[str, Any] | None:
    """For admins, with its secret masked. Given back like this, it changes nothing."""
    if not destination.auth or not destination.auth_type:
        return None
    auth = destination.auth | {SECRET_FIELDS[destination.auth_type]: MASK}
    return auth | {"token_url": mask_links(auth["token_url"])} if "token_url" in auth else auth


def drop_kept_credentials(values: dict[str, Any]) -> None:
    """For a move to another origin, which must get no credential that was not given for it."""
    values["headers"] = {name: text for name, text in values.get("headers", {}).items() if text != MASK}
    auth = values.get("auth")
    values["auth"] = auth if auth and auth[SECRET_FIELDS[auth["type"]]] != MASK else None
    values.setdefault("client_certificate", None)


@dataclass(frozen=True)
class HeldCredentials:
    """The names of what a destination sends to prove who it is, and the URL that gets it."""

    url: str
    names: tuple[str, ...]

    @classmethod
    def of(cls, destination: Destination) -> Self:
        names = list(destination.headers)
        names += ["the authentication"] if destination.auth else []
        names += ["the client certificate"] if destination.client_certificate else []
        return cls(destination.url, tuple(names))

    def removal_warnings(self, saved: Destination) -> list[str]:
        now = self.of(saved)
        removed = [name for name in self.names if name not in now.names]
        if not removed or now.url == self.url or outbound.origin(now.url) == outbound.origin(self.url):
            return []
        return [f"The URL has another scheme, host or port, so Casehook removed {' and '.join(removed)}."]


def auth_to_store(destination: Destination, given: dict[str, Any]) -> dict[str, Any]:
    """Leaves out defaults, and puts the stored values in place of masked ones."""
    auth = {field: value for field, value in given.items() if value}
    stored = destination.auth if destination.auth and destination.auth_type == auth["type"] else {}
    secret = SECRET_FIELDS[auth["type"]]
    if url := auth.get("token_url"):
        if stored and url == mask_links(stored["token_url"]):
            auth["token_url"] = url = stored["token_url"]
        check_reachable(url, "auth.token_url")
        if stored and auth[secret] == MASK and outbound.origin(url) != outbound.origin(stored["token_url"]):
            raise InvalidInput(f"auth.{secret}", "must be typed again for another token server")
    if auth[secret] == MASK:
        if not stored:
            raise InvalidInput(f"auth.{secret}", "is required")
        auth[secret] = stored[secret]
    return auth


def check_reachable(url: str, field: str) -> None:
    if MASK in url:
        raise InvalidInput(field, "has a masked part; type the whole URL")
    try:
        outbound.check_url(url, current().settings.blocked_networks)
    except ValueError as error:
        raise InvalidInput(field, str(error)) from None


def require_usable_credentials(destination: Destination) -> None:
    if destination.auth_type and any(name.lower() == "authorization" for name in destination.headers):
        raise InvalidInput("headers", "Authorization is set by the authentication; remove one of the two")
    has_certificate = destination.client_certificate and is_decrypted(destination.client_certificate)
    if has_certificate and not outbound.origin(destination.url).startswith("https:"):
        raise InvalidInput("client_certificate", "needs a URL that starts with https://")
