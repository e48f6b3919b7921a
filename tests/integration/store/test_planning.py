import pytest
import sqlalchemy as sa

from tests.support.callbacks import accessful
from webapp.queries.cases import CaseFilter
from webapp.store import planning
from webapp.store.database import db


@pytest.fixture
def skewed(api, monkeypatch):
    monkeypatch.setattr(planning, "_ROWS_LOOKED_AT", (2, 5))
    api.add_source("busy")
    api.add_source("quiet")
    for status in ["completed"] * 6 + ["failed"]:
        api.hook(accessful(status), "busy")
    for status in ["completed"] * 3:
        api.hook(accessful(status), "quiet")


@pytest.mark.usefixtures("skewed")
def test_the_choice_of_index_changes_no_result(api):
    expected = {
        ("busy", "completed"): 6,
        ("busy", "failed"): 1,
        ("quiet", "completed"): 3,
        ("quiet", "failed"): 0,
    }
    assert {key: len(api.items("/cases", source=key[0], state=key[1])) for key in expected} == expected


@pytest.mark.usefixtures("skewed")
@pytest.mark.parametrize("database", ["sqlite"])
@pytest.mark.parametrize(
    ("source", "state", "index"),
    [
        ("busy", "failed", "ix_cases_state_created_at"),
        ("quiet", "completed", "ix_cases_source_id_created_at"),
    ],
)
def test_a_list_reads_the_index_of_its_rarest_filter(app, source, state, index):
    with app.app_context():
        query = CaseFilter(source=source, state=state).select()
        sql = query.compile(db.engine, compile_kwargs={"literal_binds": True})
        assert index in db.session.execute(sa.text(f"EXPLAIN QUERY PLAN {sql}")).one().detail
