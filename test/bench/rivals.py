"""The rows on which Crowfly runs beside other S3 servers, and beside the machine's limits."""

import os
import statistics
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import limits
import loads
from console import print_table, say
from loads import Load
from servers import PEERS, PEERS_THAT_SYNC, Server, any_server, new_folder, wait_until_idle

Limit = Callable[[Path, int], float]
Trial = Callable[[int], float]


@dataclass(frozen=True)
class Row:
    title: str
    unit: str
    peer_load: Load
    own_load: Load
    limit: Limit | None = None

    def advantage(self, figure: float, other: float) -> float:
        return other / figure if self.own_load == loads.first_byte else figure / other


# Reads come first, since the space that a write trial frees is reclaimed during later ones.
ROWS = {
    "direct": Row("Direct read, 32 MiB", "MB/s", loads.large_get, loads.direct_read, limits.iperf3),
    "large-get": Row("Gateway GET, 32 MiB", "MB/s", loads.large_get, loads.large_get),
    "direct-get": Row("Direct read, 4 KiB, by key, 32 at once", "GET/s", loads.small_get, loads.direct_small_get),
    "direct-small": Row("Direct read, 4 KiB, from the listing", "GET/s", loads.small_get, loads.direct_small_read),
    "small-get": Row("Gateway GET, 4 KiB, 32 connections", "GET/s", loads.small_get, loads.small_get),
    "first-byte": Row("Time to first byte, one connection", "µs", loads.first_byte, loads.first_byte),
    "list": Row("Listing, one connection", "keys/s", loads.listing, loads.listing),
    "direct-put": Row("Direct write, 4 KiB, one by one, 32 at once", "PUT/s", loads.small_put, loads.direct_small_put),
    "direct-batch": Row("Direct write, 4 KiB, in batches", "PUT/s", loads.small_put, loads.direct_small_write),
    "put": Row("Durable PUT, 4 KiB, 32 connections", "PUT/s", loads.small_put, loads.small_put),
    "direct-write": Row("Direct write, 32 MiB", "MB/s", loads.large_put, loads.direct_write, limits.fio),
    "large-put": Row("Gateway PUT, 32 MiB", "MB/s", loads.large_put, loads.large_put, limits.fio),
}


@dataclass(frozen=True)
class Plan:
    trials: int
    seconds: int
    keys: int


@dataclass(frozen=True)
class Entrant:
    name: str
    start: Callable[[Path], AbstractContextManager[Server]]
    is_peer: bool = False

    def load_for(self, row: Row) -> Load | None:
        if not self.is_peer:
            return row.own_load
        return row.peer_load if row.peer_load != loads.large_put or self.name in PEERS_THAT_SYNC else None


@dataclass(frozen=True)
class Result:
    row: Row
    figures: dict[str, list[float]]  # Each trial's, by the entrant's name.
    limit: float | None

    @property
    def medians(self) -> dict[str, float]:
        return {name: statistics.median(some) for name, some in self.figures.items()}

    def lead(self) -> float | None:
        """How many times better than the best peer."""
        peers = self.medians
        own = peers.pop("Crowfly", None)
        return min(self.row.advantage(own, figure) for figure in peers.values()) if own and peers else None


def entrants_of(kinds: Sequence[str]) -> list[Entrant]:
    return [Entrant(PEERS.get(kind, "Crowfly"), partial(any_server, kind), kind in PEERS) for kind in kinds]


def on_a_new_server(entrant: Entrant, load: Load, scratch: Path, seconds: int) -> float:
    """For large writes, which would otherwise fill the disk."""
    with new_folder(scratch) as folder, entrant.start(folder / "server") as server:
        return loads.trial(load, server, seconds)


def start_trials(
    rows: Sequence[Row], entrant: Entrant, keys: int, folder: Path, running: ExitStack
) -> dict[Load, Trial]:
    """Starts the entrant's server, and stores what the rows read."""
    wanted = {load: row for row in rows if (load := entrant.load_for(row))}
    trials: dict[Load, Trial] = {load: partial(on_a_new_server, entrant, load, folder) for load in wanted}
    if lasting := [load for load, row in wanted.items() if row.peer_load != loads.large_put]:
        say(f"Starting {entrant.name}")
        server = running.enter_context(entrant.start(running.enter_context(new_folder(folder)) / "server"))
        loads.store_object(server, "large")
        if any(wanted[load].peer_load != loads.large_get for load in lasting):
            loads.store_small_objects(server, keys)
        trials |= {load: partial(loads.trial, load, server) for load in lasting}
    return trials


def measure(
    rows: Sequence[Row], entrants: Sequence[Entrant], plan: Plan, scratch: Path, *, with_limits: bool = True
) -> list[Result]:
    figures: dict[tuple[str, Load | Limit | None], list[float]] = {}
    with ExitStack() as running:
        trials = {entrant: start_trials(rows, entrant, plan.keys, scratch, running) for entrant in entrants}
        # Rows that share the peers' figure run together, so that all of them are close to it in time.
        for peer_load in dict.fromkeys(row.peer_load for row in rows):
            turns: dict[tuple[str, Load | Limit], Trial] = {}
            for row in (row for row in rows if row.peer_load == peer_load):
                turns |= {(one.name, load): trials[one][load] for one in entrants if (load := one.load_for(row))}
                if row.limit and with_limits:
                    turns["limit", row.limit] = partial(row.limit, scratch)
            for trial in range(plan.trials):
                # Back and forth, so that none always follows the same one.
                for name, work in list(turns)[:: -1 if trial % 2 else 1]:
                    os.sync()
                    wait_until_idle()
                    figures.setdefault((name, work), []).append(figure := turns[name, work](plan.seconds))
                    say(f"Trial {trial + 1} of {plan.trials}: {work.__name__:<18} {name:<10} {figure:>9,.0f}")
    return [
        Result(
            row,
            {one.name: figures[one.name, one.load_for(row)] for one in entrants if one.load_for(row)},
            statistics.median(figures["limit", row.limit]) if row.limit and with_limits else None,
        )
        for row in rows
    ]


def print_results(results: Sequence[Result], names: Sequence[str]) -> None:
    table = [["work", *names, "lead over the best peer"]]
    shares = [["work", "limit", "MB/s", "Crowfly's share"]]
    for result in results:
        row, lead = result.row, result.lead()
        cells = [f"{result.medians[name]:,.0f}" if name in result.medians else "" for name in names]
        table.append([f"{row.title} ({row.unit})", *cells, f"{lead:.2f}×" if lead else ""])
        if row.limit and result.limit and "Crowfly" in names:
            share = result.medians["Crowfly"] / result.limit
            shares.append([row.title, row.limit.__name__, f"{result.limit:,.0f}", f"{share:.0%}"])
    print_table(table)
    if "SeaweedFS" in names:
        print("SeaweedFS answers a PUT without syncing it, and is left out of the large writes.\n")
    if len(shares) > 1:
        print_table(shares)
