from tests.support.callbacks import accessful
from webapp.monitoring.incidents.tracking import review_incidents
from webapp.monitoring.rollups.counting import catch_up


def test_it(app, api, client):
    assert client.get("/").status_code == 200
    api.add_source()
    assert client.get("/").status_code == 200
    api.accept(accessful("failed"))
    api.accept(accessful("running", case="a", at="2026-01-01T00:00:00Z"))
    api.hook(accessful(secret="x"))
    with app.app_context():
        catch_up()
        review_incidents()
    api.accept(accessful(case="a"))
    for p in [
        "/",
        "/?last=1h",
        "/?last=7d",
        "/?last=30d",
        "/attention",
        "/attention/1",
        "/attention/2",
        "/attention?status=open",
        "/cases?incident=2",
        "/reports",
        "/reports.csv",
    ]:
        assert client.get(p).status_code == 200, p
    with app.app_context():
        catch_up()
        review_incidents()
