"""Measures Crowfly beside other S3 servers on this machine, and prints the figures as Markdown.

Each figure is the median of trials that go round the servers in turn, while 50 small PUTs a second go on. Crowfly is
used as a tenant with a quota, and keeps its bytes behind a crowfly-target. Any failed request fails the run. With
--python first it measures the Python package instead, and with --soak a long run; each has its own --help.
"""

import argparse
import statistics
from collections.abc import Sequence
from pathlib import Path

import builds
import charts
import costs
import growth
import loads
import memory
import mounts
import rebuild
import redundancy
import restart
import restore
import rivals
import scale_out
import shared_catalog
import sidecars
import tails
import tenants
from console import hardware, positive, print_table, run_program, say, some_of
from servers import PEERS, ROOT, new_folder

OWN_ROWS = [
    "scale-out",
    "gateway-cost",
    "engine-cost",
    "slow-target",
    "storm",
    "redundancy",
    "rebuild",
    "shares",
    "encryption",
    "tenants",
    "restart",
    "restore",
    "memory",
    "growth",
    "postgresql",
    "mount",
    "endpoint",
    "crowd",
]


def print_memory(size_mib: int, peaks: Sequence[memory.Peak]) -> None:
    rows = [[peak.transfer, f"{peak.gateway_mib:.0f}", f"{peak.client_mib:.0f}"] for peak in peaks]
    print_table([[f"peak RSS, moving {size_mib:,} MiB", "gateway (MiB)", "client (MiB)"], *rows])


def print_redundancy(trials: Sequence[dict[str, float]]) -> None:
    medians = {case: statistics.median(trial[case] for trial in trials) for case in trials[0]}
    table = [["direct read, 32 MiB", "MB/s", "share"]]
    table.append([redundancy.UNPROTECTED, f"{medians[redundancy.UNPROTECTED]:,.0f}", ""])
    for case, base in redundancy.BASELINES.items():
        table.append([case, f"{medians[case]:,.0f}", f"{medians[case] / medians[base]:.0%} of {base}"])
    print_table(table)


def print_restarts(seconds: dict[int, float]) -> None:
    rows = [[f"{objects:,} objects", f"{time * 1000:,.0f}"] for objects, time in seconds.items()]
    print_table([["restart after kill -9", "ms"], *rows])


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    for flag, choices, about in (
        ("--rows", ["peers", *rivals.ROWS, *OWN_ROWS], f"; peers stands for the {len(rivals.ROWS)} after it"),
        ("--servers", ["crowfly", *PEERS], ""),
        ("--catalogs", [*builds.CATALOGS], ", for --against"),
    ):
        parser.add_argument(flag, type=some_of(choices), default=choices, help=f"some of {','.join(choices)}{about}")
    parser.add_argument(
        "--against", type=Path, metavar="FOLDER", help="another build's programs, to run the peers' rows beside instead"
    )
    parser.add_argument("--keys", type=positive, default=loads.SMALL_KEYS, help="that small reads go round (12000)")
    parser.add_argument("--trials", type=positive, default=3, help="for each figure (3)")
    parser.add_argument("--duration", type=positive, default=4, metavar="SECONDS", help="of each trial (4)")
    parser.add_argument("--memory-mib", type=positive, default=8192, help="the memory row's object (8192)")
    parser.add_argument(
        "--objects",
        type=positive,
        default=250_000,
        help="in the rebuild, restart and postgresql rows; restore has four times as many (250000)",
    )
    parser.add_argument("--grow-to", type=positive, default=10_000_000, help="the growth row's most objects (10000000)")
    parser.add_argument("--targets", type=positive, default=8, help="the scale-out row's most (8)")
    parser.add_argument("--writers", type=positive, default=64, help="in the storm (64)")
    parser.add_argument("--tenants", type=positive, default=1000, help="the tenants row's (1000)")
    parser.add_argument("--model-mib", type=positive, default=1024, help="read in the sidecar's three rows (1024)")
    parser.add_argument("--files", type=positive, default=3000, help="in the mount row's folder (3000)")
    parser.add_argument("--nodes", type=positive, default=8, help="in the crowd row (8)")
    parser.add_argument("--folder", type=Path, default="/var/tmp", help="on the disk to measure (/var/tmp)")
    parser.add_argument("--charts", type=Path, default=ROOT / "build/charts", help="where they go (build/charts)")
    arguments = parser.parse_args()
    if "peers" in arguments.rows:
        arguments.rows = [*arguments.rows, *rivals.ROWS]
    if arguments.against and not set(arguments.rows) & set(rivals.ROWS):
        parser.error(f"--against needs some of the rows {','.join(rivals.ROWS)}")
    return arguments


def run_own_row(row: str, arguments: argparse.Namespace, scratch: Path) -> None:
    trials, seconds, keys = arguments.trials, arguments.duration, arguments.keys
    match row:
        case "scale-out":
            clusters = [cluster for cluster in scale_out.CLUSTERS if cluster.targets <= arguments.targets]
            figures = scale_out.measure(clusters, trials, seconds, scratch)
            scale_out.print_figures(figures)
            charts.draw_scale_out(figures, arguments.charts)
        case "gateway-cost":
            costs.report_gateway(keys, trials, seconds, scratch)
        case "engine-cost":
            costs.report_engine()
        case "slow-target":
            tails.report_slow_target(keys, trials, seconds, scratch)
        case "storm":
            tails.report_storm(arguments.writers, 16 << 20, scratch)
        case "redundancy":
            print_redundancy([redundancy.trial(scratch / "pool", seconds, turn % 2 == 1) for turn in range(trials)])
        case "rebuild":
            rebuild.report(arguments.objects, trials, seconds, scratch)
        case "shares":
            tenants.report_shares(trials, seconds, scratch)
        case "encryption":
            tenants.report_encryption(trials, seconds, scratch)
        case "tenants":
            tenants.report_many(arguments.tenants, keys, trials, seconds, scratch)
        case "restart":
            print_restarts(restart.measure(scratch, arguments.objects, trials))
        case "restore":
            restore.report(4 * arguments.objects, trials, scratch)
        case "memory":
            print_memory(arguments.memory_mib, list(memory.measure(scratch, arguments.memory_mib << 20)))
        case "growth":
            growth.report(arguments.grow_to, keys, trials, seconds, scratch)
        case "postgresql":
            shared_catalog.report(arguments.objects, keys, trials, seconds, scratch)
        case "mount":
            mounts.report(arguments.servers, arguments.model_mib << 20, arguments.files, trials, seconds, scratch)
        case "endpoint":
            sidecars.report_endpoint(arguments.model_mib << 20, trials, seconds, scratch)
        case "crowd":
            sidecars.report_crowd(arguments.nodes, arguments.model_mib << 20, trials, scratch)


def run_rows(rows: Sequence[rivals.Row], plan: rivals.Plan, arguments: argparse.Namespace, scratch: Path) -> None:
    if rows:
        entrants = rivals.entrants_of(arguments.servers)
        results = rivals.measure(rows, entrants, plan, scratch)
        rivals.print_results(results, [entrant.name for entrant in entrants])
        charts.draw_rivals(results, arguments.charts)
    for row in OWN_ROWS:
        if row in arguments.rows:
            say(f"Measuring {row}")
            run_own_row(row, arguments, scratch)


def main() -> None:
    arguments = parse_arguments()
    rows = [row for name, row in rivals.ROWS.items() if name in arguments.rows]
    plan = rivals.Plan(arguments.trials, arguments.duration, arguments.keys)
    with new_folder(arguments.folder.resolve()) as scratch:
        if arguments.against:
            for catalog in arguments.catalogs:
                builds.report(arguments.against.resolve(), catalog, rows, plan, scratch)
        else:
            run_rows(rows, plan, arguments, scratch)
        print(f"Medians of {plan.trials} trials of {plan.seconds} s. Small reads went round {plan.keys:,} keys.")
        print(loads.background_summary(), hardware(scratch), sep="\n")


if __name__ == "__main__":
    run_program(main)
