"""Which incidents are announced, how often, and when the digest goes out."""

from datetime import datetime, time
from typing import Annotated

from pydantic import AfterValidator, Field

from webapp import clock
from webapp.access.audit import Actor, audit
from webapp.delivery.redeliveries.cron import checked_zone, next_times
from webapp.inputs import Input, Text
from webapp.store.database import transaction
from webapp.store.marks import read_mark, write_mark
from webapp.store.models.incidents import Kind

_RULES, _DIGEST_DUE = "alert_rules", "digest_due_at"


class Rules(Input):
    cool_down_minutes: int = Field(default=30, ge=0, le=7 * 24 * 60)
    muted: tuple[Kind, ...] = ()
    digest: bool = False
    digest_at: time = time(8)
    timezone: Annotated[Text, AfterValidator(checked_zone)] = "UTC"

    def next_digest(self, after: datetime) -> datetime | None:
        line = f"{self.digest_at.minute} {self.digest_at.hour} * * *"
        return next_times(line, self.timezone, after)[0] if self.digest else None


def current_rules() -> Rules:
    return Rules.model_validate(read_mark(_RULES) or {})


def set_rules(rules: Rules, actor: Actor) -> None:
    with transaction():
        write_mark(_RULES, rules.model_dump(mode="json", exclude_unset=True))
        plan_digest(rules)
        muted = ", ".join(rules.muted) or "none"
        digest = f"{rules.digest_at:%H:%M} {rules.timezone}" if rules.digest else "off"
        detail = f"cool-down {rules.cool_down_minutes} min; muted: {muted}; digest {digest}"
        audit(actor, "changed", "settings", "alerts", detail)


def plan_digest(rules: Rules) -> None:
    due_at = rules.next_digest(clock.now())
    write_mark(_DIGEST_DUE, due_at and due_at.isoformat())


def digest_due_at() -> datetime | None:
    stored = read_mark(_DIGEST_DUE)
    return datetime.fromisoformat(stored) if stored else None
