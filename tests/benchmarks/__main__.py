"""`make bench`: measures Casehook beside its peers, and prints a table. docs/performance.md has the method."""

import statistics
import tempfile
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
        folder, figures, histories = Path(scratch), {}, {}
        for database, its_cluster in (("postgresql", cluster), ("sqlite", None)):
            for length, count in (("short", events // 10), ("long", events)):
                print(f"Writing {count:,} events to {database}, then reading them", flush=True)
                histories[length] = Install(folder, its_cluster)
                write_history(histories[length], count, f"http://127.0.0.1:{port}")
                figures |= _read(histories[length], f"{database}_{length}")

        measured = []
        for number in range(rounds):
            print(f"Round {number + 1} of {rounds}", flush=True)
            measured.append(intake.one_round(folder, cluster, seconds, histories))
        figures |= {key: statistics.median(each[key] for each in measured) for key in measured[0]}

        print("Callbacks during an export, a prune and a redelivery", flush=True)
        figures["busy", "p99_ms"] = busy.p99_ms(histories["long"], seconds)
    print_table(figures, events)


def _read(install, label):
    figures = {}
    for kind, durations in zip(("pages", "search"), reading.measure(install), strict=True):
        slowest = sorted(durations, key=durations.get, reverse=True)[:5]
        print(
            f"  slowest of {len(durations)}: "
            + ", ".join(f"{path} {durations[path]:.0f} ms" for path in slowest)
        )
        figures[label, f"{kind}_worst_ms"] = durations[slowest[0]]
        figures[label, f"{kind}_median_ms"] = statistics.median(durations.values())
    return figures


main()
