"""API tokens. Only their hashes are stored."""

import hashlib
import secrets
from datetime import timedelta

import sqlalchemy as sa

from webapp import clock
from webapp.access.audit import Actor, audit
from webapp.errors import InvalidInput
from webapp.inputs import Input, Moment, Text
from webapp.store.database import change, db, retrying
from webapp.store.models.access import Role, Token

_LAST_USE_PRECISION = timedelta(minutes=1)


class NewToken(Input):
    name: Text
    role: Role
    expires_at: Moment | None = None


def _hash(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()


def create_token(new: NewToken, actor: Actor) -> str:
    token = f"chk_{secrets.token_urlsafe(32)}"

    def store() -> None:
        if db.session.scalar(sa.select(Token.id).where(Token.name == new.name, Token.revoked_at.is_(None))):
            raise InvalidInput("name", "is taken by another token")
        db.session.add(Token(**new.model_dump(), token_hash=_hash(token)))
        audit(actor, "created", "token", new.name, new.role)

    retrying(store)
    return token


def authenticate_token(token: str) -> Token | None:
    now = clock.now()
    row = db.session.scalar(sa.select(Token).where(Token.token_hash == _hash(token)))
    if row is None or row.revoked_at or (row.expires_at and row.expires_at <= now):
        return None
    if row.last_used_at is None or row.last_used_at < now - _LAST_USE_PRECISION:
        change(sa.update(Token).where(Token.id == row.id).values(last_used_at=now))
    return row
