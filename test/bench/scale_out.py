"""Whether throughput grows with the targets, when each is held to a rate that leaves this machine's CPUs to spare."""

import json
import os
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import loads
from console import print_table, say
from servers import BUCKET, Server, paced_cluster

MEGABYTES_A_SECOND = {"read": 100, "write": 25}  # Of each target.
SHAPES = ["one object", "many objects"]


@dataclass(frozen=True)
class Cluster:
    targets: int
    redundancy: str = "none"

    def ideal(self, work: str) -> float:
        data_share = 4 / 6 if (self.redundancy, work) == ("ec:4+2", "write") else 1
        return self.targets * MEGABYTES_A_SECOND[work] * data_share


CLUSTERS = [Cluster(1), Cluster(2), Cluster(4), Cluster(8), Cluster(8, "ec:4+2")]
Figures = dict[tuple[Cluster, str, str], float]  # In MB/s, by work and shape too.


def copy(server: Server, source: str | Path, destination: str) -> float:
    report = json.loads(server.crowfly("cp", source, destination, "--path=direct", "--json"))
    return float(report["bytes"] / report["seconds"]) / 1e6


def measure_work(cluster: Cluster, work: str, trials: int, seconds: int, scratch: Path) -> list[float]:
    """For each shape."""
    source, url = scratch / "sparse", f"s3://{BUCKET}/one"
    with source.open("wb") as file:
        file.truncate(int(cluster.ideal(work) * 1e6 * seconds))
    many = ["--path=direct", "--size=8MiB", f"--concurrency={4 * cluster.targets}"]
    with paced_cluster(scratch, cluster.targets, MEGABYTES_A_SECOND[work] * 10**6, cluster.redundancy) as server:
        if work == "read":
            copy(server, source, url)
        rounds = []
        for _ in range(trials):
            os.sync()
            with loads.background_writes(server):
                one = copy(server, url, os.devnull) if work == "read" else copy(server, source, url)
                result = loads.bench(server, "get" if work == "read" else "put", "many", seconds, *many)
            rounds.append((one, loads.megabytes_a_second(result)))
    return [statistics.median(figures) for figures in zip(*rounds, strict=True)]


def measure(clusters: Sequence[Cluster], trials: int, seconds: int, scratch: Path) -> Figures:
    figures: Figures = {}
    for cluster in clusters:
        say(f"Measuring {cluster.targets} target(s), with redundancy {cluster.redundancy}")
        for work in MEGABYTES_A_SECOND:
            for shape, figure in zip(SHAPES, measure_work(cluster, work, trials, seconds, scratch), strict=True):
                figures[cluster, work, shape] = figure
    return figures


def print_figures(figures: Figures) -> None:
    columns = [(work, shape) for work in MEGABYTES_A_SECOND for shape in SHAPES]
    table = [["MB/s, and share of linear", *(f"{work}, {shape}" for work, shape in columns)]]
    for cluster in dict.fromkeys(cluster for cluster, _, _ in figures):
        shares = {column: figures[cluster, *column] / cluster.ideal(column[0]) for column in columns}
        cells = [f"{figures[cluster, *column]:,.0f} ({shares[column]:.0%})" for column in columns]
        table.append([f"{cluster.targets} × target, {cluster.redundancy}", *cells])
    print_table(table)
