import os
import shutil

import pytest


def program(name, install, path=None):
    """The program's path. Skips the test, saying what to install, where it is missing."""
    found = shutil.which(name, path=os.pathsep.join(filter(None, [os.environ["PATH"], "/usr/sbin", path])))
    if found is None:
        pytest.skip(f"needs {name}: {install}")
    return found
