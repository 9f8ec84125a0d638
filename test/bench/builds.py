"""The rows of the peers' table on two builds of Crowfly, each with its own client, target and gateway."""

import statistics
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import rivals
from console import print_table
from postgres import Postgres
from servers import BIN, DEVICE_BYTES, Server, crowfly, database_near

CATALOGS = {"sqlite": "SQLite", "postgresql": "PostgreSQL"}
THIS, OTHER = "this build", "the other"


@contextmanager
def start(programs: Path, database: Postgres | None, folder: Path) -> Iterator[Server]:
    flags = [f"--catalog={database.url(database.new_database())}"] if database else []
    with crowfly(folder, DEVICE_BYTES, *flags, programs=programs) as server:
        yield server


def ratio_cells(result: rivals.Result) -> list[str]:
    """Each ratio is of two trials that ran one after the other, so that the machine's drift cancels."""
    pairs = zip(result.figures[THIS], result.figures[OTHER], strict=True)
    ratios = [result.row.advantage(this, other) for this, other in pairs]
    return [f"{statistics.median(ratios):.2f}", f"{min(ratios):.2f} to {max(ratios):.2f}"]


def report(other: Path, catalog: str, rows: Sequence[rivals.Row], plan: rivals.Plan, scratch: Path) -> None:
    with ExitStack() as running:
        database = running.enter_context(database_near(scratch)) if catalog == "postgresql" else None
        builds = {THIS: BIN, OTHER: other}
        entrants = [rivals.Entrant(name, partial(start, programs, database)) for name, programs in builds.items()]
        results = rivals.measure(rows, entrants, plan, scratch, with_limits=False)
    table = [[f"on {CATALOGS[catalog]}", THIS, OTHER, "ratio (over 1 is better)", "its range"]]
    for result in results:
        figures = (f"{result.medians[name]:,.0f}" for name in builds)
        table.append([f"{result.row.title} ({result.row.unit})", *figures, *ratio_cells(result)])
    print_table(table)
