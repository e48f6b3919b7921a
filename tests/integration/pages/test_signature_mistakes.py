import hmac
import time
from base64 import b64decode, b64encode, urlsafe_b64encode

import pytest

from tests.support.callbacks import Signed
from tests.support.pages import press, text_of
from tests.support.senders import SECRET, twilio_headers
from webapp.intake.recovery import reverify

pytestmark = pytest.mark.parametrize("database", ["sqlite"])

BODY = b'{"id": "1", "type": "done"}'
KEY = b64decode(SECRET.removeprefix("whsec_"))


def standard(key=KEY, algorithm="sha256", encode=b64encode, body=BODY, sent_unit="", signed_unit=""):
    now = int(time.time())
    digest = hmac.digest(key, f"msg_1.{now}{signed_unit}.".encode() + body, algorithm)
    signature = f"v1,{encode(digest).decode()}"
    return Signed(
        BODY,
        {"webhook-id": "msg_1", "webhook-timestamp": f"{now}{sent_unit}", "webhook-signature": signature},
    )


def as_hex(digest):
    return digest.hex().encode()


def test_each_usual_mistake_is_named_on_request(api, client):
    api.add_source("docs", "standard", secret=SECRET)
    api.add_source("sms", "twilio", secret=SECRET)
    plain = SECRET.encode()
    requests = [
        (standard(plain), ["used as plain text, and not decoded"]),
        (standard(plain[6:]), ["without its whsec_ prefix"]),
        (standard(encode=as_hex), ["encoding is hex, where this source expects base64"]),
        (standard(algorithm="sha512", encode=urlsafe_b64encode), ["algorithm is sha512"]),
        (standard(signed_unit="000"), ["signed in milliseconds"]),
        (standard(body=BODY.replace(b" ", b"")), ["compact JSON"]),
        (
            standard(plain, "sha1", as_hex, BODY + b"\n", "123", "123"),
            ["plain", "sha1", "hex", "newline", "counts mill"],
        ),
        (standard(b"another secret"), ["None of the usual mistakes"]),
    ]
    for number, (callback, findings) in enumerate(requests, 1):
        api.hook(callback)
        assert f'href="/receipts/{number}?try=mistakes"' in client.get(f"/receipts/{number}").text
        page = text_of(client.get(f"/receipts/{number}?try=mistakes"))
        assert [each for each in findings if each not in page] == []
        assert ("would have matched" in page) == (number < len(requests))
        assert ("Use these settings" in page) == (number <= 2)
        assert SECRET[6:] not in page
    assert "plain text" not in text_of(client.get("/receipts/1"))

    api.hook(standard(sent_unit="123", signed_unit="123"))
    assert "timestamp counts milliseconds" in text_of(client.get("/receipts/9"))
    api.hook(Signed(b"a=1", twilio_headers("https://localhost/hooks/sms/", b"a=1")), "sms")
    assert "signed for https://localhost/hooks/sms/." in text_of(client.get("/receipts/10?try=mistakes"))
    api.hook(Signed(b"a=1", twilio_headers("https://hooks.example.com/hooks/sms", b"a=1")), "sms")
    assert "correct CASEHOOK_PUBLIC_URL" in text_of(client.get("/receipts/11?try=mistakes"))


def timed(template, unit="", inline=False):
    now = f"{int(time.time())}{unit}"
    digest = hmac.digest(SECRET.encode(), template.format(now).encode() + BODY, "sha256").hex()
    apart = {"X-Signature": f"v0={digest}", "X-Request-Timestamp": now}
    return Signed(BODY, {"X-Signature": f"t={now},v1={digest}"} if inline else apart)


@pytest.mark.parametrize(
    ("provider", "options", "callback", "says"),
    [
        ("standard", {}, lambda: standard(SECRET.encode()), "let this source accept it too"),
        ("hmac", {"scheme": "timestamped"}, lambda: timed("{}.", "500", True), "timestamp unit milliseconds"),
        ("hmac", {}, lambda: timed("v0:{}:", "500"), "the signed text v0:{timestamp}:{body}"),
    ],
)
def test_one_click_recovers_what_a_mistake_had_rejected(app, api, client, provider, options, callback, says):
    api.add_source("docs", provider, secret=SECRET, options=options)
    assert api.hook(callback()).status_code == 401
    assert says in text_of(client.get("/receipts/1?try=mistakes"))
    assert "verified again" in press(client, "/receipts/1/fix-source")
    with app.app_context():
        reverify()
    assert api.one("/receipts")["outcome"] == "accepted"
