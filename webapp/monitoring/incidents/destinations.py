"""Detects what the owner's own services have missed."""

from collections.abc import Iterator

from webapp.monitoring.incidents.findings import Finding, Scene


def failing_destinations(scene: Scene) -> Iterator[Finding]:
    yield from ()
