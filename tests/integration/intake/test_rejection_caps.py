import sqlalchemy as sa

from tests.support.callbacks import Signed, accessful
from webapp.intake import rejections
from webapp.intake.rejections import Cap
from webapp.store.database import db
from webapp.store.models.receipts import Body, RejectionTally

UNSIGNED = Signed(b"junk", {})


def reasons(api, **query):
    return sorted(receipt["reason"] for receipt in api.items("/receipts", outcome="rejected", **query))


def test_junk_goes_first_then_well_formed_and_authentic_last(app, docs, monkeypatch):
    monkeypatch.setattr(rejections, "PER_SOURCE", Cap(receipts=3, size=10**9))
    docs.accept(accessful())
    for callback in (accessful(signed_at=1), accessful(secret="wrong"), UNSIGNED, UNSIGNED, UNSIGNED):
        assert docs.hook(callback).status_code == 401
    assert reasons(docs) == ["bad_signature", "missing_signature", "stale_timestamp"]

    for callback in (accessful(secret="wrong"), UNSIGNED, accessful(secret="wrong"), accessful(signed_at=1)):
        docs.hook(callback)
    assert reasons(docs) == ["bad_signature", "stale_timestamp", "stale_timestamp"]
    assert len(docs.items("/receipts", outcome="accepted")) == 1
    with app.app_context():
        assert db.session.execute(sa.select(RejectionTally.kept, RejectionTally.dropped)).one() == (3, 6)
        assert db.session.scalar(sa.select(sa.func.count(Body.id))) == 4


def test_large_well_formed_junk_does_not_displace_an_ordinary_callback(docs, monkeypatch):
    monkeypatch.setattr(rejections, "PER_SOURCE", Cap(receipts=100, size=150_000))
    docs.hook(accessful(secret="mistyped"))
    for _ in range(5):
        docs.hook(accessful(secret="wrong", body=b"x" * 60_000))
    assert [receipt["size"] > 1000 for receipt in docs.items("/receipts")] == [True, True, False]


def test_the_cap_in_all_takes_from_the_fullest_source(docs, monkeypatch):
    monkeypatch.setattr(rejections, "IN_ALL", Cap(receipts=4, size=10**9))
    docs.hook(accessful(secret="mistyped"))
    for number in range(6):
        docs.hook(accessful(), f"unknown-{number}")
    assert reasons(docs) == ["bad_signature"] + ["unknown_source"] * 3


def test_a_source_has_room_for_100_000_ordinary_callbacks(app, docs):
    docs.hook(accessful(secret="mistyped"))
    with app.app_context():
        size = db.session.scalar(sa.select(RejectionTally.size))
    assert min(rejections.PER_SOURCE.receipts, rejections.PER_SOURCE.size // (2 * size)) >= 100_000
