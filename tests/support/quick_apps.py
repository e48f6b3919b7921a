"""Each test makes its own application. Left alone, compiling URLs and templates would be most of what it costs."""

import functools

from jinja2 import BytecodeCache
from werkzeug.routing import Rule

_compile_builder = Rule._compile_builder


def compile_builder_on_first_use(rule, append_unknown=True):
    builder = functools.cache(lambda: _compile_builder(rule, append_unknown))
    return lambda rule, /, *arguments, **values: builder()(rule, *arguments, **values)


class SharedTemplates(BytecodeCache):
    def __init__(self):
        self._code = {}

    def load_bytecode(self, bucket):
        bucket.code = self._code.get((bucket.key, bucket.checksum))

    def dump_bytecode(self, bucket):
        self._code[bucket.key, bucket.checksum] = bucket.code
