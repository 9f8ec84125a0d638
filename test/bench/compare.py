"""Measures Crowfly beside other S3 servers on this machine, and prints the figures as Markdown.

Each figure is the median of trials that go round the servers in turn. Any failed request fails the run; a goal that
is missed does not. With --python first it measures the Python package instead, and with --soak a long run; each has
its own --help.
"""

import argparse
import os
import statistics
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import loads
import memory
import redundancy
import restart
from console import MEMORY_GOAL_MIB, hardware, positive, print_table, run_program, say, some_of
from servers import PEERS, Server, crowfly, peer

Load = Callable[[Server, int], float]
Figures = dict[tuple[str, Load], list[float]]  # By server's name and load.

DEVICE_BYTES = 16 << 30  # Sparse.


@dataclass(frozen=True)
class Row:
    title: str
    unit: str
    goal: float
    peer_load: Load
    own_load: Load

    def load_for(self, name: str) -> Load:
        return self.own_load if name == "Crowfly" else self.peer_load


ROWS = {
    "direct": Row("Direct read, 32 MiB; peers' GET", "MB/s", 1.5, loads.large_get, loads.direct_read),
    "large-get": Row("Gateway GET, 32 MiB", "MB/s", 1, loads.large_get, loads.large_get),
    "small-get": Row("Gateway GET, 4 KiB, 32 connections", "GET/s", 4, loads.small_get, loads.small_get),
    "put": Row("Durable PUT, 4 KiB, 32 connections", "PUT/s", 3, loads.small_put, loads.small_put),
    "list": Row("Listing, one connection", "keys/s", 3, loads.listing, loads.listing),
}


def prepare(server: Server, load: Load, scratch: Path) -> None:
    if load in (loads.large_get, loads.direct_read):
        loads.store_object(server, "large")
    elif load == loads.small_get:
        loads.store_object(server, "small")
    elif load == loads.listing:
        loads.store_listed_keys(server, scratch)


def measure_speed(rows: Sequence[Row], kinds: Sequence[str], trials: int, seconds: int, scratch: Path) -> Figures:
    with ExitStack() as running:
        started: dict[str, Server] = {}
        turns: dict[Load, list[Server]] = {}
        for row in rows:
            for kind in kinds:
                load = row.own_load if kind == "crowfly" else row.peer_load
                direct = load == loads.direct_read
                instance = "crowfly-direct" if direct else kind
                if instance not in started:
                    say(f"Starting {instance}")
                    folder = scratch / instance
                    start = (
                        peer(kind, folder) if kind in PEERS else crowfly(folder, DEVICE_BYTES, separate_target=direct)
                    )
                    started[instance] = running.enter_context(start)
                if started[instance] not in turns.setdefault(load, []):
                    turns[load].append(started[instance])
                    prepare(started[instance], load, scratch)

        figures: Figures = {}
        for trial in range(trials):
            for load, servers in turns.items():
                # Each trial starts with another server, so that none always follows the same one.
                first = trial % len(servers)
                for server in servers[first:] + servers[:first]:
                    os.sync()
                    figure = load(server, seconds)
                    figures.setdefault((server.name, load), []).append(figure)
                    say(f"Trial {trial + 1} of {trials}: {load.__name__:<11} {server.name:<9} {figure:>9,.0f}")
        return figures


def print_speed(rows: Sequence[Row], names: Sequence[str], figures: Figures) -> None:
    compared = "Crowfly" in names and len(names) > 1
    table = [["work", *names, *(["Crowfly to fastest peer", "goal"] if compared else [])]]
    for row in rows:
        medians = {name: statistics.median(figures[name, row.load_for(name)]) for name in names}
        cells = [f"{row.title} ({row.unit})", *(f"{median:,.0f}" for median in medians.values())]
        if compared:
            ratio = medians.pop("Crowfly") / max(medians.values())
            cells += [f"{ratio:.2f}×", f"{row.goal:g}×" + ("" if ratio >= row.goal else ", missed")]
        table.append(cells)
    print_table(table)
    if ROWS["put"] in rows and "SeaweedFS" in names:
        print("SeaweedFS answers a PUT without syncing it; the others sync first.\n")


def print_memory(size_mib: int, peaks: Sequence[memory.Peak]) -> None:
    table = [[f"peak RSS, moving {size_mib:,} MiB", "gateway (MiB)", "client (MiB)", "goal"]]
    for peak in peaks:
        missed = "" if max(peak.gateway_mib, peak.client_mib) < MEMORY_GOAL_MIB else ", missed"
        table.append([peak.transfer, f"{peak.gateway_mib:.0f}", f"{peak.client_mib:.0f}", f"{MEMORY_GOAL_MIB}{missed}"])
    print_table(table)


def print_redundancy(trials: Sequence[dict[str, float]]) -> None:
    medians = {case: statistics.median(trial[case] for trial in trials) for case in trials[0]}
    table = [["direct read, 32 MiB", "MB/s", "share", "goal"]]
    table.append([redundancy.UNPROTECTED, f"{medians[redundancy.UNPROTECTED]:,.0f}", "", ""])
    for case, (goal, base) in redundancy.GOALS.items():
        share = medians[case] / medians[base]
        missed = "" if share >= goal else ", missed"
        table.append([case, f"{medians[case]:,.0f}", f"{share:.0%} of {base}", f"{goal:.0%}{missed}"])
    print_table(table)


def print_restarts(seconds: dict[int, float]) -> None:
    rows = [[f"{objects:,} objects", f"{time * 1000:,.0f}"] for objects, time in seconds.items()]
    print_table([["restart after kill -9", "ms"], *rows])


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    for flag, choices in (("--rows", [*ROWS, "redundancy", "restart", "memory"]), ("--servers", ["crowfly", *PEERS])):
        parser.add_argument(flag, type=some_of(choices), default=choices, help=f"some of {','.join(choices)}")
    parser.add_argument("--trials", type=positive, default=3, help="for each figure (3)")
    parser.add_argument("--duration", type=positive, default=4, metavar="SECONDS", help="of each trial (4)")
    parser.add_argument("--memory-mib", type=positive, default=8192, help="the memory row's object (8192)")
    parser.add_argument("--objects", type=positive, default=250_000, help="the restart row's most (250000)")
    parser.add_argument("--folder", type=Path, default="/var/tmp", help="on the disk to measure (/var/tmp)")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    with tempfile.TemporaryDirectory(prefix="crowfly-bench-", dir=arguments.folder.resolve()) as folder:
        scratch = Path(folder)
        if rows := [ROWS[name] for name in arguments.rows if name in ROWS]:
            figures = measure_speed(rows, arguments.servers, arguments.trials, arguments.duration, scratch)
            print_speed(rows, [PEERS.get(kind, "Crowfly") for kind in arguments.servers], figures)
            print(f"Medians of {arguments.trials} trials of {arguments.duration} s.\n", flush=True)
        if "redundancy" in arguments.rows:
            say("Measuring redundancy")
            turns = range(arguments.trials)
            print_redundancy([redundancy.trial(scratch / "pool", arguments.duration, turn % 2 == 1) for turn in turns])
        if "restart" in arguments.rows:
            say("Measuring restarts")
            print_restarts(restart.measure(scratch, arguments.objects, arguments.trials))
        if "memory" in arguments.rows:
            say("Measuring memory")
            print_memory(arguments.memory_mib, list(memory.measure(scratch, arguments.memory_mib << 20)))
        print(hardware(scratch))


if __name__ == "__main__":
    run_program(main)
