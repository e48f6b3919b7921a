"""Each test makes its own application. Left alone, compiling URLs, templates and SQL would be most of its cost."""

import functools

from flask import Flask
from jinja2 import BytecodeCache
from sqlalchemy.engine import Engine
from sqlalchemy.engine.default import DefaultDialect
from sqlalchemy.util import LRUCache, immutabledict
from werkzeug.routing import Rule

_compile_builder = Rule._compile_builder


def compile_less(patch):
    patch.setattr(Rule, "_compile_builder", _compile_builder_on_first_use)
    patch.setattr(Flask, "jinja_options", {"bytecode_cache": _SharedTemplates()})
    _share_statements(patch)


def _compile_builder_on_first_use(rule, append_unknown=True):
    builder = functools.cache(lambda: _compile_builder(rule, append_unknown))
    return lambda rule, /, *arguments, **values: builder()(rule, *arguments, **values)


def _share_statements(patch):
    """SQLAlchemy files a compiled statement under its engine's dialect, so those of one kind count as equal."""
    patch.setattr(Engine, "_execution_options", immutabledict(compiled_cache=LRUCache(2000)))
    patch.setattr(DefaultDialect, "__eq__", lambda one, other: type(one) is type(other))
    patch.setattr(DefaultDialect, "__hash__", lambda dialect: hash(type(dialect)))


class _SharedTemplates(BytecodeCache):
    def __init__(self):
        self._code = {}

    def load_bytecode(self, bucket):
        bucket.code = self._code.get((bucket.key, bucket.checksum))

    def dump_bytecode(self, bucket):
        self._code[bucket.key, bucket.checksum] = bucket.code
