"""The files in deploy/, with this machine's paths and ports in place of a server's."""

import http.client
import ssl
import subprocess
from contextlib import closing
from pathlib import Path

from tests.support.needs import program
from tests.support.processes import Process
from tests.support.waiting import eventually, free_port, is_listening

DEPLOY = Path(__file__).parents[2] / "deploy"
INSIDE, OUTSIDE = "127.0.0.1", "127.0.0.2"

_MAIN_CONFIGURATION = """
daemon off; master_process off; pid nginx.pid; events {}
http {
    access_log off;
    client_body_temp_path body; proxy_temp_path proxy;
    fastcgi_temp_path unused; scgi_temp_path unused; uwsgi_temp_path unused;
    include casehook.conf;
}
"""


def adapted(name, replacements):
    text = (DEPLOY / name).read_text()
    for shipped, ours in replacements.items():
        assert shipped in text
        text = text.replace(shipped, str(ours))
    return text


class Nginx(Process):
    """The shipped configuration on an odd port. Serve Casehook on `upstream_port`, with `settings`."""

    def __init__(self, folder):
        nginx = program("nginx", "apt-get install nginx-light")
        self.port, self.upstream_port = free_port(), free_port()
        self.origin, self.access_log = f"https://127.0.0.1:{self.port}", folder / "casehook.log"
        lines = adapted("casehook.env", {"https://hooks.example.com": self.origin}).splitlines()
        self.settings = dict(line.split("=") for line in lines if not line.startswith("#"))
        del self.settings["CASEHOOK_DATA_DIR"]
        self._trust = ssl.create_default_context(cafile=_make_certificate(folder))
        ours = {
            "listen 443": f"listen 127.0.0.1:{self.port}",
            "127.0.0.1:8000": f"127.0.0.1:{self.upstream_port}",
            "/etc/letsencrypt/live/hooks.example.com": folder,
            "/var/log/nginx": folder,
        }
        (folder / "casehook.conf").write_text(adapted("nginx.conf", ours))
        (folder / "nginx.conf").write_text(_MAIN_CONFIGURATION)
        super().__init__(["-p", folder, "-c", "nginx.conf", "-e", "stderr"], {}, command=[nginx])
        eventually(lambda: self.popen.poll() is not None or is_listening(self.port))
        assert self.popen.poll() is None, self.output

    def ask(self, address, method, path, body=None, headers=None):
        """The answer to a client at `address`. The path goes out exactly as given."""
        options = {"source_address": (address, 0), "context": self._trust, "timeout": 60}
        with closing(http.client.HTTPSConnection("127.0.0.1", self.port, **options)) as connection:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            response.content = response.read()
            return response


def _make_certificate(folder):
    certificate = folder / "fullchain.pem"
    command = [
        *(program("openssl", "apt-get install openssl"), "req", "-x509", "-nodes", "-days", "1"),
        *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1"),
        *("-subj", "/CN=127.0.0.1", "-addext", "subjectAltName=IP:127.0.0.1"),
        *("-keyout", folder / "privkey.pem", "-out", certificate),
    ]
    subprocess.run(command, check=True, capture_output=True)
    return certificate
