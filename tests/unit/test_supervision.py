import subprocess
import sys

import pytest

SIGNALLED_IN_A_FINALIZER = """
import signal, time
from webapp import supervision

class Doomed:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)

supervision.{}()
Doomed()
time.sleep(30)
print("still running")
"""


@pytest.mark.parametrize("way", ["exit_on_sigterm", "unwind_on_sigterm"])
def test_a_sigterm_that_arrives_in_a_finalizer_still_ends_the_process(way):
    program = SIGNALLED_IN_A_FINALIZER.format(way)
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
