from standardwebhooks import Webhook

from tests.support.callbacks import accessful
from tests.support.deliveries import add_destination, attempts_of


def test_an_event_is_forwarded_after_a_failure(api, handler, worker):
    api.add_source()
    answers = iter([500, 200])
    handler.answer = lambda _: next(answers)
    secret = add_destination(api, handler, retry_delays=[0.1])["secret"]
    callback = accessful()
    api.accept(callback)
    (delivery,) = api.wait_for("/deliveries", status="delivered", timeout=10)
    assert [each["status_code"] for each in attempts_of(api, delivery)] == [500, 200]
    assert (
        Webhook(secret).verify(handler.requests[1].body, dict(handler.requests[1].headers)) == callback.json
    )
