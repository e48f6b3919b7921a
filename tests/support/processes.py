"""Real `casehook` processes."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import requests

from tests.support.api import Api
from tests.support.waiting import eventually, free_port

COMMAND = [sys.executable, "-m", "webapp"]


class Process:
    """Leads a process group of its own, so that `kill` reaches its children and nothing else."""

    def __init__(self, arguments, environment, command=COMMAND, quiet=False, **options):
        self._quiet = quiet
        self._folder = tempfile.TemporaryDirectory(prefix="casehook-process-")
        self._log = Path(self._folder.name, "log")
        with self._log.open("wb") as log:
            self.popen = subprocess.Popen(
                [*command, *arguments],
                env={**os.environ, **environment},
                cwd=self._folder.name,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **options,
            )

    @property
    def output(self):
        return self._log.read_text()

    def terminate(self, timeout=30):
        self.popen.terminate()
        return self.popen.wait(timeout)

    def kill(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.popen.pid, signal.SIGKILL)
        self.popen.wait()

    def close(self):
        self.kill()
        if not self._quiet:
            print(self.output[-20_000:])  # pytest shows it beside a failure
        self._folder.cleanup()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


class Server(Process):
    def __init__(self, arguments, environment, port=None, subcommand="serve", **options):
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        super().__init__([subcommand, "--port", str(self.port), *arguments], environment, **options)

    def send(self, method, path, **options):
        return requests.request(
            method, self.url + path, **{"timeout": 60, "allow_redirects": False, **options}
        )

    def api(self, token):
        return Api(self.send, token)

    def wait_until_ready(self, timeout=90):
        def is_ready():
            assert self.popen.poll() is None, self.output
            with contextlib.suppress(requests.ConnectionError):
                return self.send("GET", "/readyz").status_code == 200

        eventually(is_ready, timeout)
        return self
