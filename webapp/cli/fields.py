"""Shows and sets any field of an API model, so that a new field needs no new option."""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar, get_args, get_origin

import click
from pydantic import BaseModel

from webapp.cli.context import read_stdin
from webapp.configuration.managed import managing_file
from webapp.errors import InvalidInput
from webapp.text import clean

Model = TypeVar("Model", bound=BaseModel)
Command = TypeVar("Command", bound=Callable[..., Any])


def assignments(model: type[BaseModel]) -> Callable[[Command], click.Command]:
    """Makes a `set` command that takes NAME and any FIELD=VALUE. Its help lists the model's fields."""

    class SetCommand(click.Command):
        def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
            formatter.write_paragraph()
            formatter.write_text(
                "An empty VALUE gives the default, and FIELD=- reads it from standard input. A list is JSON, or "
                "separated by commas. A table is JSON, and FIELD.KEY=VALUE changes one of its entries."
            )
            with formatter.section("Fields"):
                fields = model.model_fields.items()
                formatter.write_dl(
                    [(name, each.description or "") for name, each in fields if name != "name"]
                )

    def decorate(command: Command) -> click.Command:
        command = click.argument("typed", metavar="FIELD=VALUE...", nargs=-1, required=True)(command)
        return click.command("set", cls=SetCommand)(click.argument("name")(command))

    return decorate


def parse_assignments(model: type[Model], typed: Sequence[str], current: BaseModel) -> Model:
    """`current` gives the other entries of a table of which only some are assigned."""
    values: dict[str, Any] = {}
    stored = current.model_dump(mode="json")
    if sum(each.partition("=")[2] == "-" for each in typed) > 1:
        raise click.UsageError("Only one value can be read from standard input.")
    for assignment in typed:
        path, equals, text = assignment.partition("=")
        given, _, key = path.partition(".")
        name = given.replace("-", "_")
        if not equals:
            raise click.UsageError("Write each change as FIELD=VALUE, without spaces around the sign.")
        if name not in model.model_fields:
            raise InvalidInput(clean(given, 80), "is not a field; --help lists them")
        text = read_stdin() if text == "-" else text
        if key:
            table = values.setdefault(name, stored.get(name))
            if not isinstance(table, dict):
                raise InvalidInput(name, "has no entries; give its whole value")
            _set_entry(table, key, text, path)
        elif name in values:
            raise InvalidInput(name, "is given twice")
        else:
            values[name] = _value(model, name, text)
    return model.model_validate(values)


def print_item(item: BaseModel, as_json: bool) -> None:
    if as_json:
        click.echo(item.model_dump_json(indent=2))
        return
    lines = dict(_lines(item.model_dump(mode="json")))
    width = max(map(len, lines))
    for name, text in lines.items():
        click.echo(f"{name.ljust(width)}  {text}")


def _lines(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in values.items():
        if isinstance(value, dict) and value and not prefix:
            yield from _lines(value, f"{name}.")
        else:
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            yield clean(prefix + name), "-" if value is None else clean(text, 5000)


def _value(model: type[BaseModel], name: str, text: str) -> Any:
    field = model.model_fields[name]
    kinds = set(_kinds(field.annotation))
    if not text:
        return field.get_default(call_default_factory=True)
    if kinds & {list, tuple} and not text.lstrip().startswith("["):
        return [part.strip() for part in text.split(",")]
    if any(issubclass(kind, list | tuple | dict | BaseModel) for kind in kinds):
        return parse_json(name, text)
    return None if text == "null" and str not in kinds else text


def _set_entry(table: dict[str, Any], key: str, text: str, path: str) -> None:
    """An entry that is itself a table takes JSON, or a longer path."""
    outer, _, inner = key.partition(".")
    if inner and isinstance(table.get(outer), dict):
        _set_entry(table[outer], inner, text, path)
    elif not text:
        table.pop(key, None)
    else:
        table[key] = parse_json(path, text) if isinstance(table.get(key), dict | list) else text


def parse_json(name: str, text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(clean(name, 80), f"is not JSON: {error}") from None


def _kinds(annotation: Any) -> Iterator[type]:
    if isinstance(kind := get_origin(annotation) or annotation, type):
        yield kind
    if kind is not dict:
        for argument in get_args(annotation):
            yield from _kinds(argument)


def warn_if_managed(section: str, name: str) -> None:
    if file := managing_file(section, name):
        warning = f"{name} is managed by {clean(file)}. Make the same change there, or applying that file undoes it."
        click.echo(warning, err=True)
