"""The tables, one file per subject."""

import importlib
import pkgutil


def load_models() -> None:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
