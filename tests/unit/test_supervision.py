import subprocess
import sys

SIGNALLED_IN_A_FINALIZER = """
import signal, time
from webapp.supervision import exit_on_sigterm

class Doomed:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)

exit_on_sigterm()
Doomed()
time.sleep(30)
print("still running")
"""


def test_a_sigterm_that_arrives_in_a_finalizer_still_ends_the_process():
    done = subprocess.run([sys.executable, "-c", SIGNALLED_IN_A_FINALIZER], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
