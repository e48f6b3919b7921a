"""`casehook demo` as a process."""

import re

from tests.support.processes import Server
from tests.support.waiting import eventually


class Demo(Server):
    def __init__(self, environment, **options):
        super().__init__([], environment, subcommand="demo", **options)

    def printed(self, pattern):
        """The pattern's group, once the demo has printed it."""

        def found():
            assert self.popen.poll() is None, self.output
            return re.search(pattern, self.output)

        return eventually(found, timeout=400, interval=0.2)[1]

    @property
    def link(self):
        return self.printed(r"(\S+/login/link\S+)\n")
