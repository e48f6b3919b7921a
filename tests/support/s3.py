"""A throwaway S3 server, SeaweedFS, with every port on loopback."""

import json
from contextlib import suppress

import requests

from tests.support.needs import program
from tests.support.processes import Process
from tests.support.waiting import eventually, free_port

KEY_ID, KEY = "dummy-key-id", "dummy-secret-key"
_PORTS = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]


class S3Server(Process):
    """Has one bucket, `files`. `settings` points Casehook at it."""

    def __init__(self, folder):
        weed = program("weed", "micromamba install --channel conda-forge seaweedfs")
        numbers = set()
        while len(numbers) < len(_PORTS):
            numbers.add(free_port())
        ports = dict(zip(_PORTS, numbers, strict=True))
        self.port, self._filer = ports["s3.port"], f"http://127.0.0.1:{ports['filer.port']}"
        self.settings = {
            "CASEHOOK_FILES_URL": "s3://files/casehook",
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
            "AWS_ACCESS_KEY_ID": KEY_ID,
            "AWS_SECRET_ACCESS_KEY": KEY,
        }
        credentials = [{"accessKey": KEY_ID, "secretKey": KEY}]
        identity = {"name": "casehook", "credentials": credentials, "actions": ["Read", "Write", "List"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        options = {
            **ports,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "dir": folder,
            "master.telemetry": "false",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 64,
            "volume.max": 32,
            "volume.minFreeSpace": 0,
            "s3.config": folder / "s3.json",
            "s3.port.iceberg": 0,
        }
        flags = [f"-{name}={value}" for name, value in options.items()]
        super().__init__(["-logtostderr", "server", "-s3", *flags], {}, command=[weed], quiet=True)

    def wait_until_ready(self):
        def is_ready():
            assert self.popen.poll() is None, self.output
            with suppress(requests.ConnectionError):
                return requests.get(self.settings["AWS_ENDPOINT_URL"], timeout=60).status_code == 403

        eventually(is_ready, 120, interval=0.2)
        requests.post(f"{self._filer}/buckets/files/", timeout=60).raise_for_status()
        return self

    def objects(self, path="/buckets/files/casehook"):
        """The content of every object under the prefix, read through SeaweedFS's own interface."""
        listing = requests.get(f"{self._filer}{path}/", headers={"Accept": "application/json"}, timeout=60)
        contents = []
        for entry in (listing.json()["Entries"] if listing.ok else None) or ():
            if entry["FileSize"]:
                contents.append(requests.get(self._filer + entry["FullPath"], timeout=60).content)
            else:
                contents += self.objects(entry["FullPath"])
        return contents
