"""The one-time link that creates the first admin."""

import sqlalchemy as sa

from webapp.store.database import db
from webapp.store.keys import keyring
from webapp.store.models.access import User


def setup_token() -> str | None:
    """None once any user exists, which is what makes the link good for one use."""
    if db.session.scalar(sa.select(User.id).limit(1)) is not None:
        return None
    return keyring().derive("first admin")[0].hex()[:32]


def setup_path() -> str | None:
    token = setup_token()
    return token and f"/setup?token={token}"
