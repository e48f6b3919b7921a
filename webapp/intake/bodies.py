from webapp.access.audit import Actor, audit
from webapp.errors import NotFound
from webapp.store.database import db
from webapp.store.models.events import Event
from webapp.store.models.receipts import Body, Receipt


def reveal_body(holder: Receipt | Event, actor: Actor) -> bytes:
    """The bytes as they arrived, link tokens included, which is why the audit log hears of it."""
    kind = type(holder).__name__.lower()
    body = db.session.get(Body, holder.body_id) if holder.body_id else None
    if body is None:
        raise NotFound(
            f"No body is kept for {kind} {holder.id}: it had none that could be, or it was removed."
        )
    content = body.content
    audit(actor, "downloaded the body of", kind, holder.id)
    return content
