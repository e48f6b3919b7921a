from typing import TextIO

import click

from webapp.cli.context import actor, json_option, opened, print_list, read_stdin, secret_option
from webapp.cli.fields import assignments, parse_assignments, parse_json, print_item, warn_if_managed
from webapp.delivery import destinations
from webapp.delivery.credentials import HeldCredentials
from webapp.delivery.destinations import DestinationChanges, NewDestination, Routing
from webapp.delivery.routing_preview import preview_routing, routing_warnings
from webapp.queries.destinations import DestinationItem, all_destinations, destination_named, load_counts
from webapp.store.models.destinations import Format
from webapp.text import clean

_TEXT_FILE = click.File(encoding="utf-8-sig", errors="replace")


@click.group()
def destination() -> None:
    """Add, show, change, pause and remove destinations."""


@destination.command()
@click.argument("name")
@click.argument("url")
@click.option("--format", "format_", type=click.Choice([each.value for each in Format]), default="standard")
@click.option("--source", "sources", multiple=True, help="Only this source's events. Repeatable.")
@click.option("--event-type", "event_types", multiple=True, help="Only this type; * is any text. Repeatable.")
@click.option("--filter", "filter_", help="Only events for which this JMESPath expression is true.")
@click.option("--transform", help="A JMESPath expression that gives the JSON to send.")
@secret_option
@click.option(
    "--sign-with-source-secret", is_flag=True, help="Sign with the secret that the handler already has."
)
@click.option("--auth", type=_TEXT_FILE, help="A JSON file with the API's `auth`, or - for standard input.")
@click.option("--client-certificate", type=_TEXT_FILE, help="A PEM file with the certificate and its key.")
@opened()
def add(
    name: str,
    url: str,
    format_: str,
    sources: tuple[str, ...],
    event_types: tuple[str, ...],
    filter_: str | None,
    transform: str | None,
    secret_stdin: bool,
    sign_with_source_secret: bool,
    auth: TextIO | None,
    client_certificate: TextIO | None,
) -> None:
    """Add a destination. It gets the events that arrive from now on."""
    new = NewDestination(
        name=name,
        url=url,
        format=Format(format_),
        sources=list(sources),
        event_types=list(event_types),
        filter=filter_,
        transform=transform,
        secret=read_stdin() if secret_stdin else None,
        sign_with_source_secret=sign_with_source_secret,
        auth=parse_json("auth", auth.read()) if auth else None,
        client_certificate=client_certificate.read() if client_certificate else None,
    )
    added, generated = destinations.create_destination(new, actor())
    click.echo(f"Added the destination {added.name}.")
    if generated and not sign_with_source_secret:
        click.echo(f"Secret (shown only now): {generated}")
    _warn(routing_warnings(added))


@destination.command("list")
@json_option
@opened()
def list_destinations(as_json: bool) -> None:
    """List the destinations."""
    items = [DestinationItem.model_validate(each) for each in all_destinations()]
    load_counts(items)
    print_list(items, ["name", "status", "format", "url", "waiting", "missed"], as_json)


@destination.command()
@click.argument("name")
@json_option
@opened()
def show(name: str, as_json: bool) -> None:
    """Show every field of a destination, except its secrets."""
    found = destination_named(name)
    print_item(DestinationItem.model_validate(found), as_json)
    _warn(routing_warnings(found))


@assignments(DestinationChanges)
@opened()
def set_fields(name: str, typed: tuple[str, ...]) -> None:
    """Change any fields of a destination, and show it."""
    current = DestinationItem.model_validate(destination_named(name))
    changes = parse_assignments(DestinationChanges, typed, current)
    held = HeldCredentials.of(destination_named(name))
    changed = destinations.update_destination(name, changes, actor())
    print_item(DestinationItem.model_validate(changed), as_json=False)
    warn_if_managed("destinations", name)
    _warn(held.removal_warnings(changed) + routing_warnings(changed))


destination.add_command(set_fields)


@destination.command()
@click.option("--source", "sources", multiple=True, help="Only this source's events. Repeatable.")
@click.option("--event-type", "event_types", multiple=True, help="Only this type; * is any text. Repeatable.")
@click.option("--filter", "filter_", help="The JMESPath expression that chooses events.")
@click.option("--transform", help="The JMESPath expression that gives the JSON to send.")
@json_option
@opened()
def preview(
    sources: tuple[str, ...],
    event_types: tuple[str, ...],
    filter_: str | None,
    transform: str | None,
    as_json: bool,
) -> None:
    """Try event types, a filter and a transform on recent events."""
    found = preview_routing(
        Routing(sources=list(sources), event_types=list(event_types), filter=filter_, transform=transform)
    )
    if as_json:
        click.echo(found.model_dump_json(indent=2))
        return
    click.echo(f"Recent events: {found.checked:,}. Matching: {found.matched:,}. Failing: {found.failed:,}.")
    for example in found.examples:
        outcome = (
            example.error or example.output or ("It matches." if example.matches else "It does not match.")
        )
        click.echo(f"Event {example.event_id} ({example.type}): {clean(outcome, 5000)}")
    _warn(found.warnings)


def _warn(warnings: list[str]) -> None:
    for warning in warnings:
        click.echo(f"Warning: {warning}", err=True)


@destination.command()
@click.argument("name")
@opened()
def pause(name: str) -> None:
    """Hold a destination's deliveries."""
    click.echo(f"{destinations.pause(name, actor()).name} is paused.")


@destination.command()
@click.argument("name")
@opened()
def resume(name: str) -> None:
    """End a pause, a retirement or probing, and send the backlog."""
    click.echo(f"{destinations.resume(name, actor()).name} is active.")


@destination.command()
@click.argument("name")
@opened()
def retire(name: str) -> None:
    """Keep a destination's history, cancel its backlog, and send it nothing more."""
    click.echo(f"{destinations.retire(name, actor()).name} is retired.")


@destination.command()
@click.argument("name")
@opened()
def delete(name: str) -> None:
    """Delete a destination that has no history."""
    click.echo(f"Deleted the destination {destinations.delete_destination(name, actor()).name}.")
