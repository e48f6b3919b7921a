import sqlalchemy as sa

from webapp.store.database import db
from webapp.store.models.access import User


def signed_in_user(sign_in_key: str) -> User | None:
    return db.session.scalar(
        sa.select(User).where(User.sign_in_key == sign_in_key, User.disabled_at.is_(None))
    )
