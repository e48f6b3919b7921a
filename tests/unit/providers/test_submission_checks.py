import pytest

from webapp.errors import InvalidInput
from webapp.providers import PROVIDERS

ACCESSFUL, SMARTPDF = PROVIDERS["accessful"].api, PROVIDERS["smartpdf"].api
PDF = b"%PDF-1.7\n"


@pytest.mark.parametrize(
    ("check", "arguments", "field", "words"),
    [
        (ACCESSFUL.check_file, ("a.pdf", 0, b"", None), "file", "empty"),
        (ACCESSFUL.check_file, ("a.pdf", 200 * 2**20 + 1, PDF, None), "file", "200 MB"),
        (ACCESSFUL.check_file, ("a.pdf", 9, b"PK", None), "file", "not a PDF"),
        (ACCESSFUL.check_order, ("ocr", {}), "operation", "no operations"),
        (ACCESSFUL.check_order, (None, {"secret": "x"}), "parameters", "folder-name"),
        (ACCESSFUL.check_url, ("ftp://example.com/a", "a.pdf"), "url", "http"),
        (ACCESSFUL.check_url, ("https://example.com/a", "a b.pdf"), "filename", ".pdf"),
        (SMARTPDF.check_url, ("https://example.com/a", "a.pdf"), "source", "by URL"),
        (SMARTPDF.check_file, ("a.docx", 9, b"PK", "compress"), "file", "not a PDF"),
        (SMARTPDF.check_file, ("a.pdf", 9, PDF, "word-to-pdf"), "file", "already"),
        (SMARTPDF.check_file, ("a.png", 9, b"PNG", "word-to-pdf"), "file", ".docx"),
        (SMARTPDF.check_file, ("a.txt", 9, b"text", "jpg-to-pdf"), "file", ".jpeg"),
        (SMARTPDF.check_order, (None, {}), "operation", "required"),
        (SMARTPDF.check_order, ("../upload", {}), "operation", "path"),
        (SMARTPDF.check_order, ("ocr", {"webhook_url": "x"}), "parameters", "webhook_url"),
        (SMARTPDF.check_order, ("ocr", {"n": float("nan")}), "parameters", "finite"),
        (SMARTPDF.check_order, ("compress", {"level": ["max"]}), "parameters", "level"),
        (SMARTPDF.check_order, ("to-pdfa", {"version": 2}), "parameters", "text"),
        (SMARTPDF.check_order, ("protect", {}), "parameters", "user_password"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_sent(check, arguments, field, words):
    with pytest.raises(InvalidInput, match=words) as caught:
        check(*arguments)
    assert caught.value.field == field


def test_passwords_are_told_from_other_parameters():
    parameters = {"user_password": "a", "owner_password": "b", "level": "low"}
    assert SMARTPDF.password_parameters(parameters) == {"user_password", "owner_password"}


@pytest.mark.parametrize(
    ("api", "hook_url", "base_url", "usable"),
    [
        (ACCESSFUL, "http://hooks.example.com/h", "https://api.example.com", True),
        (SMARTPDF, "http://hooks.example.com/h", "https://api.example.com", False),
        (SMARTPDF, "https://hooks.example.com/h", "https://api.example.com", True),
        (ACCESSFUL, "https://10.0.0.5/h", "https://api.example.com", False),
        (SMARTPDF, "http://localhost:8000/h", "http://127.0.0.1:8100", True),
    ],
)
def test_the_hook_url_is_left_out_only_where_a_public_api_cannot_use_it(api, hook_url, base_url, usable):
    assert (api.hook_url_problem(hook_url, base_url) is None) is usable
