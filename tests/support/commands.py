import click

from webapp.cli import casehook


def commands(group=casehook, prefix=""):
    """Every command with its full name, such as "user add"."""
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from commands(command, f"{prefix}{name} ")
        else:
            yield prefix + name, command
