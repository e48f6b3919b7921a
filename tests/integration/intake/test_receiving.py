from tests.support.callbacks import accessful


def test_smoke(api, worker, serve):
    assert api.hook(accessful()).status_code == 404
    api.add_source()
    api.wait_for("/events")
    event = api.accept(accessful("failed", attempt=3))
    print(api.get(f"/cases/{event['case_id']}/history"))
    api.hook(accessful(secret="x", case="c"))
    api.post("/cases", {"source": "docs", "external_id": "c", "secret": "x"})
    api.wait_for("/events", 3)
    api.hook(accessful(signed_at=5))
    assert api.post("/receipts/accept", {"filter": {}}) == {"accepted": 1}
    api.get("/openapi.json")
    print(api.items("/sources/docs/secrets"))
    s = serve()
    live = s.api(api.token)
    live.accept(accessful())
    assert s.terminate() == 0
