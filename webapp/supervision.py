"""Makes sure that a process ends when it should."""

import os
import signal
import sys
import threading
import time

PARENT_VARIABLE = "_CASEHOOK_PARENT"
_GRACE_SECONDS = 12


def exit_on_sigterm() -> None:
    """For a process with nothing to clean up. An exception could be dropped or logged wherever it lands."""
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))


def unwind_on_sigterm() -> None:
    """Python drops an exit that is raised inside a finalizer. The signal is then sent again."""

    def signal_again(dropped: "sys.UnraisableHookArgs") -> None:
        if dropped.exc_type is SystemExit:
            threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGTERM)).start()
        else:
            sys.__unraisablehook__(dropped)

    sys.unraisablehook = signal_again
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))


def stop_with_parent(parent: int) -> None:
    """So that `kill -9` on `serve` leaves nothing behind to hold its port."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(_GRACE_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, name="parent", daemon=True).start()
