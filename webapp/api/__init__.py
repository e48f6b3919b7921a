"""The JSON API. Each module here that has `routes` is served and described."""

from flask import Flask
from werkzeug.utils import find_modules, import_string

from webapp.api import openapi
from webapp.api.problems import problem
from webapp.api.routing import Routes

__all__ = ["init_app", "problem"]


def init_app(app: Flask) -> None:
    modules = map(import_string, find_modules(__name__))
    groups: list[Routes] = [module.routes for module in modules if hasattr(module, "routes")]
    for group in groups:
        app.register_blueprint(group.blueprint)
    app.register_blueprint(openapi.blueprint_for(groups))
