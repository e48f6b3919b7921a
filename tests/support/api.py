"""One client for Casehook, in this process or over HTTP."""

from tests.support.callbacks import SECRET
from tests.support.waiting import eventually


class Api:
    """`send(method, path, **options)` is a Flask test client's or a `requests` session's."""

    def __init__(self, send, token):
        self._send, self.token = send, token

    def request(self, method, path, headers=None, **options):
        """The raw response."""
        headers = {"Authorization": f"Bearer {self.token}", **(headers or {})}
        return self._send(method, f"/api/v1{path}", headers=headers, **options)

    def call(self, method, path, status=None, **options):
        """The JSON answer, which must have `status`, or any 2xx."""
        response = self.request(method, path, **options)
        assert response.status_code == status if status else response.status_code < 300, response.text
        return json_of(response)

    def get(self, path, status=None, /, **query):
        return self.call("GET", path, status, params=query)

    def post(self, path, json=None, status=None, **options):
        return self.call("POST", path, status, json=json, **options)

    def patch(self, path, json, status=None):
        return self.call("PATCH", path, status, json=json)

    def items(self, path, **query):
        """Every item of a list, newest first."""
        found, cursor = [], {}
        while True:
            page = self.call("GET", path, params={"limit": 500, **query, **cursor})
            found += page["items"]
            if not page["next_cursor"]:
                return found
            cursor = {"cursor": page["next_cursor"]}

    def one(self, path, **query):
        (item,) = self.items(path, **query)
        return item

    def wait_for(self, path, count=1, timeout=30, **query):
        """The list's items, once there are at least `count`."""
        eventually(lambda: len(self.items(path, **query)) >= count, timeout, interval=0.1)
        return self.items(path, **query)

    def add_source(self, name="docs", provider="accessful", **fields):
        return self.post("/sources", {"name": name, "provider": provider, "secret": SECRET, **fields}, 201)

    def hook(self, callback, source="docs"):
        """Sends a callback as its provider would, and gives the raw response."""
        return self._send("POST", f"/hooks/{source}", headers=callback.headers, data=callback.body)

    def accept(self, callback, source="docs"):
        """Sends a callback that must be accepted, and gives its event."""
        answer = json_of(self.hook(callback, source))
        assert answer["outcome"] == "accepted", answer
        return self.get("/events", limit=1)["items"][0]


def json_of(response):
    return response.json() if callable(response.json) else response.json


def flask_sender(app):
    def send(method, path, params=None, **options):
        return app.test_client().open(
            path, method=method, query_string=params or None, buffered=True, **options
        )

    return send
