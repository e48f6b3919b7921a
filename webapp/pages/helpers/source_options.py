"""The form fields for a provider's options, derived from its options model."""

from dataclasses import dataclass
from typing import Any, Literal, get_args, get_origin

from pydantic import ValidationError

from webapp.errors import InvalidInput
from webapp.inputs import problems
from webapp.pages.helpers.forms import Form
from webapp.providers.base import Provider

PREFIX = "options."


@dataclass(frozen=True)
class OptionField:
    name: str
    label: str
    hint: str | None
    choices: tuple[str, ...]
    is_map: bool  # typed as lines of `key = value`
    optional: bool
    is_write_only: bool


def option_fields(provider: Provider) -> list[OptionField]:
    return [
        OptionField(
            PREFIX + name,
            field.title or name,
            field.description,
            choices=get_args(field.annotation) if get_origin(field.annotation) is Literal else (),
            is_map=get_origin(field.annotation) is dict,
            optional=not field.get_default(call_default_factory=True),
            is_write_only=name in provider.write_only_options,
        )
        for name, field in provider.options_model.model_fields.items()
    ]


def options_as_typed(provider: Provider, stored: dict[str, Any]) -> dict[str, Any]:
    try:
        options = provider.options_model.model_validate(stored).model_dump(mode="json")
    except ValidationError:  # shown as stored, so that they can be fixed
        options = provider.options_model().model_dump(mode="json") | stored
    return {
        PREFIX + name: _lines(value) if isinstance(value, dict) else value
        for name, value in options.items()
        if name not in provider.write_only_options
    }


def read_options(provider: Provider, form: Form) -> dict[str, Any]:
    """Every option, with its default where it was left blank, unless it is write-only. Marks all that are wrong."""
    typed = form.read(provider.options_model, PREFIX)
    for field in option_fields(provider):
        if field.is_map and (name := field.name.removeprefix(PREFIX)) in typed:
            typed[name] = _pairs(field.name, typed[name])
    kept = {name for name in provider.write_only_options if name not in typed}
    try:
        return provider.options_model.model_validate(typed).model_dump(mode="json", exclude=kept)
    except ValidationError as error:
        wrong = {PREFIX + name: _naming_key(name, message) for name, message in problems(error).items()}
        form.errors |= wrong
        raise InvalidInput(*wrong.popitem()) from None


def _naming_key(name: str, message: str) -> str:
    """A map is one field of the form, so its error has to say which line is meant."""
    key = name.partition(".")[2]
    return f"the value for “{key}” is wrong. {message}" if key else message


def _lines(pairs: dict[str, str]) -> str:
    return "\n".join(f"{key} = {value}" for key, value in pairs.items())


def _pairs(field: str, text: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for number, line in enumerate(map(str.strip, text.splitlines()), start=1):
        if not line:
            continue
        key, separator, value = (part.strip() for part in line.rpartition("="))
        if not (key and separator and value):
            raise InvalidInput(field, f"line {number} should read like “paid = completed”")
        if pairs.setdefault(key, value) != value:
            raise InvalidInput(field, f"line {number} contradicts an earlier line")
    return pairs
