"""`make bench`: measures Casehook beside its peers, and prints a table. docs/performance.md has the method."""

import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import click

from tests.benchmarks import busy, intake, peers, reading
from tests.benchmarks.history import write_history
from tests.benchmarks.installs import Install
from tests.benchmarks.table import print_table
from tests.support.needs import program
from tests.support.postgres import Cluster


@click.command()
@click.option("--events", default=1_000_000, help="The long history. The short one is a tenth of it.")
@click.option("--rounds", default=3, type=click.IntRange(min=1))
@click.option("--seconds", default=8, help="How long each contender is under load in each round.")
@click.option("--folder", type=click.Path(exists=True), help="On the disk to measure. Not a RAM disk.")
def main(events, rounds, seconds, folder):
    for name in ("wrk", "webhook"):
        program(name, f"apt-get install {name}")
    with (
        tempfile.TemporaryDirectory(dir=folder, prefix="casehook-bench-") as scratch,
        Cluster(durable=True) as cluster,
        peers.empty("destination") as port,
    ):
        folder, figures = Path(scratch), {}
        installs = _write_histories(folder, cluster, events, f"http://127.0.0.1:{port}")
        for (database, length), install in installs.items():
            print(f"Reading the {length} history on {database}", flush=True)
            figures |= _read(install, f"{database}_{length}")

        histories = {length: installs["sqlite", length] for length in ("short", "long")}
        measured = []
        for number in range(rounds):
            print(f"Round {number + 1} of {rounds}", flush=True)
            measured.append(intake.one_round(folder, cluster, seconds, histories))
        figures |= {key: statistics.median(each[key] for each in measured) for key in measured[0]}

        if events >= busy.FEWEST_EVENTS:
            print("Callbacks during an export, a prune and a redelivery", flush=True)
            figures["busy", "p99_ms"] = busy.p99_ms(histories["long"], seconds)
    print_table(figures, events)


def _write_histories(folder, cluster, events, destination_url):
    print(f"Writing {events:,} and {events // 10:,} events to each database", flush=True)
    counts = {"long": events, "short": events // 10}
    installs = {
        (database, length): Install(folder, its_cluster)
        for length in counts
        for database, its_cluster in (("postgresql", cluster), ("sqlite", None))
    }
    with ProcessPoolExecutor() as pool:
        writing = [
            pool.submit(write_history, install, counts[length], destination_url)
            for (_, length), install in installs.items()
        ]
    for each in writing:
        each.result()
    return installs


def _read(install, label):
    figures = {}
    for kind, durations in reading.measure(install).items():
        slowest = sorted(durations, key=durations.get, reverse=True)[:5]
        print(
            f"  slowest of {len(durations)}: "
            + ", ".join(f"{path} {durations[path]:.0f} ms" for path in slowest)
        )
        figures[label, f"{kind}_worst_ms"] = durations[slowest[0]]
        figures[label, f"{kind}_median_ms"] = statistics.median(durations.values())
    return figures


if __name__ == "__main__":
    main()
