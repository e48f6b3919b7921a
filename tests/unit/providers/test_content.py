import gzip
import zlib

import pytest

from webapp.providers import PROVIDERS
from webapp.providers.base import SourceConfig
from webapp.providers.content import content_headers, read_fact
from webapp.providers.facts import Unreadable

HMAC = PROVIDERS["hmac"]
TEXT = '{"id": "Grüße"}'
BODY = TEXT.encode()


def read(body, encoding="", charset=None, limit=1000, **options):
    headers = {"content-encoding": encoding, "content-type": "application/json"}
    headers["content-type"] += f"; {charset}" if charset else ""
    config = SourceConfig(HMAC.options_model(**{"event_id": "body.id"} | options))
    return read_fact(HMAC, headers, body, config, limit)


@pytest.mark.parametrize(
    ("body", "encoding", "charset"),
    [
        (gzip.compress(BODY, mtime=0), "gzip", None),
        (gzip.compress(BODY[:5], mtime=0) + gzip.compress(BODY[5:], mtime=0), "identity, X-GZIP", None),
        (gzip.compress(zlib.compress(BODY), mtime=0), "deflate,gzip", "charset=utf-8"),
        (gzip.compress(BODY.ljust(1000), mtime=0), "gzip", None),
        (gzip.compress(TEXT.encode("latin-1"), mtime=0), "gzip", "charset=ISO-8859-1"),
        (TEXT.encode("cp1252"), "", 'Charset="windows-1252"'),
        (TEXT.encode("utf-16"), "", "charset=utf-16"),
        (rb'{"id": "Gr\u00fc\u00dfe"}'.decode().encode("utf-16-le"), "", "charset=UTF-16LE"),
        (BODY, "gzip", "charset=ISO-8859-1"),  # mislabelled, and accepted by release 0.1.0
    ],
    ids=range(9),
)
def test_a_body_is_read_as_declared(body, encoding, charset):
    assert read(body, encoding, charset).external_id == "Grüße"


@pytest.mark.parametrize(
    ("body", "encoding", "charset", "cause"),
    [
        (gzip.compress(BODY), "", None, "must declare that with Content-Encoding"),
        (TEXT.encode("latin-1"), "", None, "must name any other charset"),
        (gzip.compress(BODY)[:-3], "gzip", None, "not whole gzip"),
        (gzip.compress(BODY) + b"more", "gzip", None, "not whole gzip"),
        (gzip.compress(b"") * 200, "gzip", None, "not whole gzip"),
        (gzip.compress(BODY.ljust(1001)), "gzip", None, "limit of 1,000 bytes"),
        (b"\x8b\x02\x80", "br", None, "only gzip and deflate"),
        (b"\xff", "", "charset=klingon", "does not know"),
        (b"\x00", "", "charset=punycode", "does not know"),
        (b"\xff", "", "charset=zlib", "does not know"),
        (b"\xff", "", "charset=utf-8", "not valid utf-8"),
    ],
    ids=range(11),
)
def test_nothing_is_guessed_and_the_cause_is_named(body, encoding, charset, cause):
    with pytest.raises(Unreadable, match=cause):
        read(body, encoding, charset)


def test_a_retry_that_was_compressed_again_has_the_same_hash():
    ids = {read(gzip.compress(BODY, mtime=time), "gzip", event_id=None).external_id for time in (1, 2)}
    assert ids == {read(BODY, event_id=None).external_id}


def test_an_untrue_encoding_is_not_passed_on():
    headers = {"content-encoding": "gzip", "content-language": "de", "content-length": "9"}
    assert content_headers(headers, BODY) == {"content-language": "de"}
    assert content_headers(headers, gzip.compress(BODY))["content-encoding"] == "gzip"


@pytest.mark.parametrize(
    ("expression", "exact", "rounded"),
    [
        ("body.ts", "1712345678.123456701", "1712345678.1234567"),
        ("body.n", "0.10", "0.1"),
        ("body.big", "1E400", None),
        ("body.plain", "2.5", None),
        ("join(':', ['a', to_string(body.n)])", "a:0.10", "a:0.1"),
        ("to_string([body.n, {x: body.n}])", '[0.10,{"x":0.10}]', '[0.1,{"x":0.1}]'),
        ("body.n < `1` && max([body.n, `0`])", "0.10", "0.1"),
    ],
)
def test_a_number_keeps_its_text_and_still_compares(expression, exact, rounded):
    body = b'{"ts": 1712345678.123456701, "n": 0.10, "big": 1E400, "plain": 2.5}'
    fact = read(body, event_id=expression, case_id=expression)
    assert (fact.external_id, fact.rounded_id) == (fact.case_id, fact.rounded_case_id) == (exact, rounded)


def test_a_time_may_be_written_with_an_exponent():
    assert read(b'{"id": 1, "at": 1.7E9}', occurred_at="body.at").occurred_at.timestamp() == 1_700_000_000
