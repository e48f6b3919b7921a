"""The title and advice for each outcome and reason."""

from collections.abc import Sequence
from dataclasses import dataclass

from webapp.monitoring.incidents.advice import Remedy
from webapp.providers.facts import Reason
from webapp.store.models.receipts import Outcome


@dataclass(frozen=True)
class Diagnosis:
    tone: str
    title: str
    advice: str
    findings: Sequence[str] = ()
    remedies: Sequence[Remedy] = ()  # the likeliest first


Clue = str | Remedy  # a finding, or what it leads to


BY_OUTCOME = {
    Outcome.ACCEPTED: Diagnosis("good", "Verified and stored", "This request brought a new event."),
    Outcome.DUPLICATE: Diagnosis(
        "info",
        "Verified, and already known",
        "Its event had arrived before, so nothing was forwarded again. Providers sometimes send an event twice.",
    ),
}
SPLIT_BY_OUTCOME = {
    Outcome.ACCEPTED: Diagnosis(
        "good",
        "Verified and stored",
        "This request was a batch. Each new event in it is forwarded by itself.",
    ),
    Outcome.DUPLICATE: Diagnosis(
        "info",
        "Verified, and already known",
        "Every event in this batch had arrived before, so nothing was forwarded again.",
    ),
    Outcome.UNREADABLE: Diagnosis(
        "warn",
        "Authentic, but a part of the batch could not be read",
        "The other elements became events. The whole request was kept and answered with 200.",
    ),
}
UNREADABLE_FOR_GOOD = Diagnosis(
    "warn",
    "Authentic, but it could not all be read",
    "Its body has since been erased or pruned, so only the sender can send the missing events again.",
)
FIXED = Diagnosis(
    "info",
    "Authentic, and waiting to be verified again",
    "The source has changed since, and one of its secrets now matches. A running worker verifies this "
    "receipt again shortly. Reload the page to see the outcome.",
)
BY_REASON = {
    Reason.MISSING_SIGNATURE: Diagnosis(
        "bad",
        "The request carried no signature",
        "Anyone can send to a hook URL, so this may be noise. If it is the provider’s, check that the "
        "provider has a secret and that no proxy drops its headers.",
    ),
    Reason.MALFORMED_SIGNATURE: Diagnosis(
        "bad",
        "The signature could not be read",
        "The header is there, but not in the form that this source’s provider uses.",
    ),
    Reason.BAD_SIGNATURE: Diagnosis(
        "bad",
        "No secret matches the signature",
        "Add the secret that the provider signs with. Rejected receipts are then verified again, and the "
        "authentic ones become events. If the secret is right, check that no proxy rewrites the body.",
    ),
    Reason.STALE_TIMESTAMP: Diagnosis(
        "warn",
        "Authentic, but outside the time window",
        "The signature is good, so this is a late retry, a wrong clock or a replay. Accept it if you "
        "expected it. If it happens often, check this machine’s clock or widen the source’s tolerance.",
    ),
    Reason.UNKNOWN_SOURCE: Diagnosis(
        "bad",
        "No source has this name",
        "Add a source with this name and its secret, and what was sent to it is verified and recovered.",
    ),
    Reason.INVALID_SOURCE: Diagnosis(
        "bad",
        "The source’s settings could not be used",
        "It was kept and answered with 503. Fix the source, and what was sent to it is verified and recovered.",
    ),
    Reason.RETIRED_SOURCE: Diagnosis(
        "warn",
        "The source is retired",
        "It was kept and answered with 404. Resume the source, and what was sent to it is verified and "
        "recovered. Otherwise, remove the hook URL at the provider.",
    ),
    Reason.TOO_LARGE: Diagnosis(
        "bad",
        "The body was too large",
        "It was refused unread. If it was a real callback, raise the source’s size limit, and have the "
        "provider send it again.",
    ),
    Reason.NOT_JSON: Diagnosis(
        "warn",
        "Authentic, but not JSON",
        "It was kept and answered with 200, since a retry would bring the same body. It made no event.",
    ),
    Reason.MISSING_FIELD: Diagnosis(
        "warn",
        "Authentic, but a needed field is missing",
        "It was kept and answered with 200, since a retry would bring the same body. It made no event.",
    ),
}
BY_REASON_FOR_TOKENS: dict[Reason | None, Diagnosis] = {
    Reason.MISSING_SIGNATURE: Diagnosis(
        "bad",
        "The request carried no token",
        "Anyone can send to a hook URL, so this may be noise. If it is the sender’s, give the sender the "
        "token, and have it send the callback again. This receipt cannot be recovered.",
    ),
    Reason.BAD_SIGNATURE: Diagnosis(
        "bad",
        "No secret matched the token when it arrived",
        "A token is never stored, so this receipt cannot be recovered, even with the right secret. Give the "
        "source and the sender the same token, and have the sender send the callback again.",
    ),
}
NO_MISTAKE = (
    "None of the usual mistakes explains it: another encoding or algorithm, milliseconds, a secret that is "
    "decoded or not, or a changed final newline or JSON layout. The sender probably has another secret."
)
NO_MISTAKE_IN_URL = (
    "None of the usual mistakes explains it. If the sender calls another URL than the one above, correct "
    "CASEHOOK_PUBLIC_URL, restart Casehook and come back to this page. Otherwise it probably has another secret."
)
ONLY_SOME_MISTAKES = (
    "The likeliest mistakes do not explain it. There were too many to try them all on this body."
)
