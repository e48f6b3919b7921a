"""Seals every Python process that has this folder on its PYTHONPATH.

Whatever URL curl is given, it gets one on the stub at DRILL_STUB_PORT in its place. Python's own sockets
reach that port on 127.0.0.1 and nothing else, and look up no name.
"""

import os
import sys
import traceback
from urllib.parse import quote

LOOPBACK = "127.0.0.1"
LOOKUPS = ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr")
SENDS = ("socket.connect", "socket.sendto", "socket.sendmsg")


def seal(port):
    import pycurl

    class StubbedCurl(pycurl.Curl):
        def setopt(self, option, value):
            if option == pycurl.URL:
                value = f"http://{LOOPBACK}:{port}/stubbed?url={quote(value, safe='')}"
            super().setopt(option, value)

    def refuse(event, arguments):
        if (
            (event in LOOKUPS and arguments[0] != LOOPBACK)
            or (event in SENDS and arguments[1] not in (None, (LOOPBACK, port)))
            or (event == "subprocess.Popen" and arguments[0] != sys.executable)
            or event.startswith(("syslog.", "socket.getnameinfo"))
        ):
            raise PermissionError(f"sealed: {event}")

    pycurl.Curl = StubbedCurl
    sys.addaudithook(refuse)


try:
    seal(int(os.environ["DRILL_STUB_PORT"]))
except Exception:  # Python would print it and carry on, unsealed
    traceback.print_exc()
    os._exit(1)
