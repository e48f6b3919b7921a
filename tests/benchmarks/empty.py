"""ASGI applications that do next to nothing: the ceiling, and a fast destination."""

import json
import time

_arrivals = []


async def _answer(send, body=b"{}"):
    await send({"type": "http.response.start", "status": 200, "headers": []})
    await send({"type": "http.response.body", "body": body})


async def _read(receive):
    body, message = b"", {"more_body": True}
    while message.get("more_body"):
        message = await receive()
        body += message.get("body", b"")
    return body


async def ceiling(scope, receive, send):
    await _read(receive)
    await _answer(send)


async def destination(scope, receive, send):
    """`GET /count` says how many events have come, and `GET /times` when each did."""
    if scope["method"] == "POST":
        _arrivals.append((await _read(receive), time.time()))
        await _answer(send)
    elif scope["path"] == "/count":
        await _answer(send, json.dumps([len(_arrivals), _arrivals[-1][1] if _arrivals else 0]).encode())
    else:
        await _answer(send, json.dumps({json.loads(body)["id"]: at for body, at in _arrivals}).encode())
