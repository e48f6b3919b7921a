import json
from typing import Any

import click

from webapp.cli.context import actor, json_option, opened, print_list, read_stdin, secret_option
from webapp.cli.fields import assignments, parse_assignments, print_item, warn_if_managed
from webapp.delivery.public_keys import unsignable_warning
from webapp.errors import Conflict, InvalidInput
from webapp.intake import source_removal
from webapp.intake.mapping_changes import needs_applying, reminder
from webapp.intake.sources import NewSource, SourceChanges, create_source, update_source
from webapp.providers import PROVIDERS
from webapp.queries.sources import all_sources, hook_url, source_item, source_named
from webapp.remapping import runs
from webapp.store.install import public_url
from webapp.text import plural


@click.group()
def source() -> None:
    """Add, show, change and remove sources."""


@source.command()
@click.argument("name")
@click.option("--provider", required=True, type=click.Choice(list(PROVIDERS)))
@secret_option
@click.option("--options", default="{}", metavar="JSON", help="The provider's own settings.")
@opened()
def add(name: str, provider: str, secret_stdin: bool, options: str) -> None:
    """Add a source, and print its hook URL."""
    secret = read_stdin() if secret_stdin else None
    new = NewSource(name=name, provider=provider, secret=secret, options=_parsed(options))
    added, generated = create_source(new, actor())
    click.echo(f"Hook URL: {hook_url(added, public_url())}")
    if generated:
        click.echo(f"Secret (shown only now): {generated}")
        if (sender := PROVIDERS[provider]).issues_secret:
            advice = (
                f"With {sender.label}, the sender chooses the secret, so this one cannot match. "
                f"Pass the right one on standard input to `casehook source set {name} secret=-`."
            )
            click.echo(advice, err=True)
    elif not secret:
        click.echo("It has no public key yet. Add the sender's as its secret.", err=True)
    if warning := unsignable_warning(added):
        click.echo(warning, err=True)


@source.command("list")
@json_option
@opened()
def list_sources(as_json: bool) -> None:
    """List the sources."""
    items = [source_item(each, public_url()) for each in all_sources()]
    print_list(items, ["name", "provider", "hook_url", "retired_at"], as_json)


@source.command()
@click.argument("name")
@json_option
@opened()
def show(name: str, as_json: bool) -> None:
    """Show every field of a source, except its secrets."""
    print_item(source_item(source_named(name), public_url()), as_json)


@assignments(SourceChanges)
@opened()
def set_fields(name: str, typed: tuple[str, ...]) -> None:
    """Change any fields of a source, and show it."""
    changes = parse_assignments(SourceChanges, typed, source_item(source_named(name), public_url()))
    old_options = dict(source_named(name).options)
    keeps_key = source_named(name).api_key is not None and "api_key" not in changes.model_fields_set
    changed = update_source(name, changes, actor())
    print_item(source_item(changed, public_url()), as_json=False)
    warn_if_managed("sources", name)
    if keeps_key and changed.api_key is None:
        click.echo("Warning: The API key was removed, because the API's host changed.", err=True)
    if needs_applying(changed, old_options):
        click.echo(reminder(changed), err=True)


source.add_command(set_fields)


@source.command("read-again")
@click.argument("name")
@click.option("--include-accepted", is_flag=True, help="Also apply the mapping to accepted callbacks.")
@click.option("--dry-run", is_flag=True, help="Only count.")
@opened()
def read_again(name: str, include_accepted: bool, dry_run: bool) -> None:
    """Read a source's unreadable callbacks again, with its present mapping."""
    asked = runs.Reread(include_accepted=include_accepted, dry_run=dry_run)
    counts = runs.read_again(source_named(name), asked, actor())
    if dry_run:
        among = f"{'' if counts.finished else 'the latest '}{plural(counts.read, 'receipt')}"
        click.echo(f"Dry run over {among}: {counts}.")
        return
    counts = counts if counts.finished else runs.finish_here(source_named(name))
    if not counts.finished:
        raise Conflict(f"Stopped, because {name} was changed meanwhile: {counts}. Run it again to finish.")
    click.echo(f"Read again: {counts}.")


@source.command()
@click.argument("name")
@opened()
def retire(name: str) -> None:
    """Keep a source's history, and reject its callbacks."""
    click.echo(f"{source_removal.retire_source(name, actor()).name} is retired.")


@source.command()
@click.argument("name")
@opened()
def resume(name: str) -> None:
    """End a retirement, and recover the callbacks that came meanwhile."""
    click.echo(f"{source_removal.resume_source(name, actor()).name} is in use.")


@source.command()
@click.argument("name")
@opened()
def delete(name: str) -> None:
    """Delete a source that has no history."""
    click.echo(f"Deleted the source {source_removal.delete_source(name, actor()).name}.")


def _parsed(options: str) -> Any:
    try:
        return json.loads(options)
    except ValueError as error:
        raise InvalidInput("--options", f"is not JSON: {error}") from None
