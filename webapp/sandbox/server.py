"""Both stand-ins on one loopback port."""

import socket
import threading
from dataclasses import replace
from typing import Any, Self

from flask import Flask, Response, jsonify, request
from werkzeug.exceptions import HTTPException
from werkzeug.serving import WSGIRequestHandler, make_server

from webapp.sandbox import accessful_api, control, smartpdf_api
from webapp.sandbox.accessful import Accessful
from webapp.sandbox.behaviour import Behaviour
from webapp.sandbox.files import FingerprintingRequest
from webapp.sandbox.record import Record
from webapp.sandbox.smartpdf import SmartPDF
from webapp.sandbox.world import World

HOST = "127.0.0.1"


class Sandbox:
    """Runs inside a `with` block. Port 0 takes any free port."""

    def __init__(self, behaviour: Behaviour | None = None, port: int = 0) -> None:
        self._world = World(behaviour or Behaviour())
        self.port = port
        self.accessful = Accessful(self._world)
        self.smartpdf = SmartPDF(self._world)

    def __enter__(self) -> Self:
        # Bound here because Werkzeug ends the whole process when a port is taken.
        with socket.create_server((HOST, self.port), backlog=512) as listener:
            self.port = listener.getsockname()[1]
            self._server = make_server(
                HOST,
                self.port,
                _app(self),
                threaded=True,
                request_handler=_QuietHandler,
                fd=listener.fileno(),
            )
        self._world.url = f"http://{HOST}:{self.port}"
        self._world.start()
        self._thread = threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._server.shutdown()
        self._thread.join()
        self._world.stop()

    @property
    def url(self) -> str:
        return self._world.url

    @property
    def accessful_url(self) -> str:
        return self.accessful.url

    @property
    def accessful_key(self) -> str:
        return self.accessful.key

    @property
    def smartpdf_url(self) -> str:
        return self.smartpdf.url

    @property
    def smartpdf_key(self) -> str:
        return self.smartpdf.key

    @property
    def smartpdf_secret(self) -> str:
        return self.smartpdf.secret

    @property
    def behaviour(self) -> Behaviour:
        return self._world.behaviour

    @property
    def record(self) -> Record:
        """A snapshot of everything so far."""
        world = self._world
        with world.lock:
            return Record(list(world.jobs.values()), list(world.callbacks), list(world.calls))

    @property
    def idle(self) -> bool:
        """No job will move and no callback will be sent until someone acts."""
        with self._world.lock:
            return not self._world.outstanding

    def configure(self, /, **changes: Any) -> Behaviour:
        """Change fields of the behaviour. What is already scheduled keeps its time."""
        with self._world.lock:
            self._world.behaviour = replace(self._world.behaviour, **changes)
            return self._world.behaviour

    def wait_until_idle(self, timeout: float = 60) -> None:
        if not self._world.wait_for(lambda: self.idle, timeout):
            waiting = len(self._world.outstanding)
            raise TimeoutError(f"After {timeout} s, {waiting} jobs still have steps or callbacks to come.")


class _QuietHandler(WSGIRequestHandler):
    def log(self, *args: object) -> None:
        """Calls go to the record instead."""


def _app(sandbox: Sandbox) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.request_class = FingerprintingRequest
    app.register_blueprint(accessful_api.blueprint(sandbox.accessful))
    app.register_blueprint(smartpdf_api.blueprint(sandbox.smartpdf))
    app.register_blueprint(control.blueprint(sandbox))

    @app.errorhandler(HTTPException)
    def explain(problem: HTTPException) -> Response | tuple[Response, int]:
        status = problem.code or 500
        if request.path.startswith(Accessful.prefix):
            return accessful_api.error(status, problem.description or problem.name)
        if request.path.startswith(SmartPDF.prefix):
            return smartpdf_api.error(status)
        return jsonify(error=problem.description), status

    return app
