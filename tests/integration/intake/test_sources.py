import pytest
import sqlalchemy as sa

from tests.support.callbacks import SECRET, accessful
from webapp.store.database import db


def test_a_generated_secret_is_returned_once_and_verifies(api):
    created = api.post("/sources", {"name": "docs", "provider": "accessful"}, 201)
    assert created["hook_url"] == "http://localhost/hooks/docs"
    assert (created["tolerance_seconds"], created["reconcile_after_seconds"]) == (300, 300)
    api.accept(accessful(secret=created["secret"]))
    for path in ("/sources", "/sources/docs", "/sources/docs/secrets"):
        assert created["secret"] not in api.request("GET", path).text


def test_secrets_and_keys_are_write_only_and_encrypted(app, api):
    assert "secret" not in api.add_source(api_key="the-api-key", api_base_url="http://127.0.0.1:1")
    api.post("/cases", {"source": "docs", "external_id": "c", "secret": "the-case-secret"})
    with app.app_context():
        tables = ("sources", "source_secrets", "cases", "audit_entries")
        stored = str([db.session.execute(sa.text(f"SELECT * FROM {table}")).all() for table in tables])
    assert not any(secret in stored for secret in (SECRET, "the-api-key", "the-case-secret"))


@pytest.mark.parametrize("database", ["sqlite"])
@pytest.mark.parametrize(
    ("fields", "culprit"),
    [
        ({"name": "two words"}, "name"),
        ({"provider": "nobody"}, "provider"),
        ({"secret": " \n"}, "secret"),
        ({"secret": "a\x00b"}, "secret"),
        ({"tolerance_seconds": -1}, "tolerance_seconds"),
        ({"api_base_url": "file:///etc"}, "api_base_url"),
        ({"options": {"colour": 1}}, "options.colour"),
        ({"colour": 1}, "colour"),
        ({"provider": "stripe", "api_key": "k"}, "api_key"),
        ({"provider": "github", "keep_results": True}, "keep_results"),
    ],
)
def test_bad_input_is_refused_by_name(api, fields, culprit):
    problem = api.post("/sources", {"name": "docs", "provider": "accessful"} | fields, 422)
    assert list(problem["errors"]) == [culprit]
    assert api.items("/sources") == []


def test_a_name_is_unique_and_permanent(docs):
    docs.post("/sources", {"name": "docs", "provider": "smartpdf"}, 409)
    docs.patch("/sources/docs", {"name": "papers"}, 422)
    assert docs.patch("/sources/docs", {"name": "docs", "tolerance_seconds": 5})["tolerance_seconds"] == 5


def test_moving_the_api_to_another_origin_clears_its_key(api):
    api.add_source(api_key="k", api_base_url="http://127.0.0.1:1/v1")
    assert api.patch("/sources/docs", {"api_base_url": "http://127.0.0.1:1/v2"})["has_api_key"]
    assert api.patch("/sources/docs", {"api_base_url": "http://127.0.0.1:2", "api_key": "new"})["has_api_key"]
    assert not api.patch("/sources/docs", {"api_base_url": "http://127.0.0.1:3"})["has_api_key"]
