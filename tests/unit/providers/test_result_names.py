import pytest

from webapp.outbound import Reply
from webapp.providers.calls import downloaded


@pytest.mark.parametrize(
    ("header", "name"),
    [
        ("attachment; filename=Forder.pdf; filename*=UTF-8''F%C3%B6rder.pdf", "Förder.pdf"),
        ("attachment; filename*=UTF-8''%D0%90%D0%BA%D1%82.pdf; filename=.pdf", "Акт.pdf"),
        ('attachment; filename="a b.pdf"', "a b.pdf"),
        ("", None),
    ],
)
def test_a_result_keeps_its_exact_name(header, name):
    assert downloaded(Reply(200, {"content-disposition": header})).filename == name
