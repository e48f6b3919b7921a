"""Ties a child process to its parent, so that `kill -9` on `serve` leaves nothing behind to hold its port."""

import os
import signal
import threading
import time

PARENT_VARIABLE = "_CASEHOOK_PARENT"
_GRACE_SECONDS = 12


def stop_with_parent(parent: int) -> None:
    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(_GRACE_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, name="parent", daemon=True).start()
