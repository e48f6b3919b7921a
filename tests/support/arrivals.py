"""For tests that hand callbacks to intake without HTTP."""

from webapp.hooks import callback_from


def arrived(signed, source="docs", address="127.0.0.1"):
    headers = {name.lower(): value for name, value in signed.headers.items()}
    return callback_from(source, b"", headers, signed.body, address)
