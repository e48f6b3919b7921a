"""Intake with ten filtered destinations, of which each event matches one, beside intake with one plain destination.

`make bench` includes it. By itself: python -m tests.benchmarks.filters
"""

import statistics
import tempfile
from collections import Counter
from pathlib import Path

import click
import psutil

from tests.benchmarks import peers
from tests.benchmarks.installs import Install
from tests.benchmarks.load import require_stored, write_requests, wrk
from tests.support.needs import program

MUST = 0.7
# The requests' file names are numbered, so each filter reads the body and takes a tenth of them.
SUBSCRIPTIONS = {
    "plain": [{}],
    "filtered": [{"filter": f"ends_with(body.data.fileName, '{digit}.pdf')"} for digit in range(10)],
}


def measure(install, load, subscriptions, paused=False):
    """The web process verifies, filters and stores. The worker sends."""
    with peers.empty("destination") as port, install.serving() as server:
        api = server.api(install.token)
        for number, fields in enumerate(subscriptions):
            api.post(
                "/destinations", {"name": f"service-{number}", "url": f"http://127.0.0.1:{port}", **fields}
            )
            if paused:
                api.post(f"/destinations/service-{number}/pause")
        before = _cpu_seconds(server)
        run = load(server.port)
        used = _cpu_seconds(server) - before
        delivered = install.scalar("SELECT count(*) FROM deliveries WHERE status = 'delivered'")
    events = install.scalar("SELECT count(*) FROM events")
    require_stored(events, run)
    assert install.scalar("SELECT count(*) FROM deliveries") == events, "an event matched none, or several"
    assert not install.scalar("SELECT count(*) FROM deliveries WHERE status = 'failed'")
    return {
        "per_second": run.per_second,
        "delivered_per_second": delivered / run.seconds,
        **{f"{name}_us": used[name] / events * 1e6 for name in ("web", "worker")},
    }


def _cpu_seconds(server):
    used = Counter()
    for child in psutil.Process(server.popen.pid).children():
        used["worker" if child.name() == "casehook worker" else "web"] += sum(child.cpu_times()[:2])
    return used


@click.command()
@click.option("--rounds", default=5, type=click.IntRange(min=1))
@click.option("--seconds", default=5, help="How long each contender is under load in each round.")
@click.option("--paused", is_flag=True, help="Pause the destinations, so that sending takes no part.")
def main(rounds, seconds, paused):
    program("wrk", "apt-get install wrk")
    rates, costs = [], []
    with tempfile.TemporaryDirectory(prefix="casehook-bench-") as scratch:
        requests = write_requests(Path(scratch, "requests"), seconds)
        for number in range(rounds):
            found = {
                name: measure(
                    Install(scratch), lambda port: wrk(port, requests, seconds), SUBSCRIPTIONS[name], paused
                )
                for name in sorted(SUBSCRIPTIONS, reverse=bool(number % 2))
            }
            plain, filtered = found["plain"], found["filtered"]
            rates.append(filtered["per_second"] / plain["per_second"])
            costs.append(plain["web_us"] / filtered["web_us"])
            print(
                f"Round {number + 1}: {filtered['per_second']:,.0f}/s to {plain['per_second']:,.0f}/s, "
                f"CPU time per callback {filtered['web_us']:.0f} to {plain['web_us']:.0f} µs in the web process, "
                f"and {filtered['worker_us']:.0f} to {plain['worker_us']:.0f} µs in the worker",
                flush=True,
            )
    for label, ratios in (
        ("Callbacks a second", rates),
        ("Callbacks per CPU second of the web process", costs),
    ):
        spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
        print(
            f"{label}, filtered against plain: {statistics.median(ratios):.2f}× ({spread}; must be {MUST}×)"
        )


if __name__ == "__main__":
    main()
