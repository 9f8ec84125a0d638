"""The rows on which Crowfly runs beside other S3 servers, and beside the machine's limits."""

import os
import statistics
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import limits
import loads
from console import goal_text, print_table, say
from loads import Load
from servers import PEERS, PEERS_THAT_SYNC, Server, any_server, new_folder

Limit = Callable[[Path, int], float]

DIRECT_LOADS = (loads.direct_read, loads.direct_small_read, loads.direct_write, loads.direct_small_write)
# What they write would be reclaimed during later trials, so each trial has a new server.
LARGE_WRITES = (loads.large_put, loads.direct_write)
LIMIT_GOAL = 0.8


@dataclass(frozen=True)
class Row:
    title: str
    unit: str
    goal: float | None
    peer_load: Load
    own_load: Load
    limit: Limit | None = None


ROWS = {
    "direct": Row("Direct read, 32 MiB", "MB/s", 2, loads.large_get, loads.direct_read, limits.iperf3),
    "direct-write": Row("Direct write, 32 MiB", "MB/s", None, loads.large_put, loads.direct_write, limits.fio),
    "direct-small": Row("Direct read, 4 KiB, from the listing", "GET/s", 25, loads.small_get, loads.direct_small_read),
    "direct-batch": Row("Direct write, 4 KiB, in batches", "PUT/s", None, loads.small_put, loads.direct_small_write),
    "large-get": Row("Gateway GET, 32 MiB", "MB/s", 1.3, loads.large_get, loads.large_get),
    "large-put": Row("Gateway PUT, 32 MiB", "MB/s", 1.8, loads.large_put, loads.large_put, limits.fio),
    "small-get": Row("Gateway GET, 4 KiB, 32 connections", "GET/s", 10, loads.small_get, loads.small_get),
    "put": Row("Durable PUT, 4 KiB, 32 connections", "PUT/s", 6, loads.small_put, loads.small_put),
    "first-byte": Row("Time to first byte, one connection", "µs", 6, loads.first_byte, loads.first_byte),
    "list": Row("Listing, one connection", "keys/s", 8, loads.listing, loads.listing),
}


@dataclass(frozen=True)
class Result:
    row: Row
    medians: dict[str, float]  # By server's name.
    limit: float | None

    def lead(self) -> float | None:
        """How many times better than the best peer."""
        peers = [figure for name, figure in self.medians.items() if name != "Crowfly"]
        if not peers or "Crowfly" not in self.medians:
            return None
        own = self.medians["Crowfly"]
        return min(peers) / own if self.row.own_load == loads.first_byte else own / max(peers)


def entrants(row: Row, kinds: Sequence[str]) -> dict[str, tuple[str, Load]]:
    """Each one's kind of server and its load, by name."""
    own = ("crowfly-direct" if row.own_load in DIRECT_LOADS else "crowfly", row.own_load)
    named = {PEERS.get(kind, "Crowfly"): (kind, row.peer_load) if kind in PEERS else own for kind in kinds}
    may_enter = {"Crowfly", *(PEERS_THAT_SYNC if row.own_load in LARGE_WRITES else PEERS.values())}
    return {name: entrant for name, entrant in named.items() if name in may_enter}


def prepare(server: Server, load: Load, scratch: Path) -> None:
    if load in (loads.large_get, loads.direct_read):
        loads.store_object(server, "large")
    elif load in (loads.small_get, loads.first_byte):
        loads.store_object(server, "small")
    elif load == loads.direct_small_read:
        loads.store_listed_keys(server, scratch, "samples", loads.OBJECT_BYTES["small"])
    elif load == loads.listing:
        loads.store_listed_keys(server, scratch)


def on_a_new_server(kind: str, load: Load, scratch: Path, seconds: int) -> float:
    with new_folder(scratch) as folder, any_server(kind, folder / kind) as server:
        return load(server, seconds)


def measure(rows: Sequence[Row], kinds: Sequence[str], trials: int, seconds: int, scratch: Path) -> list[Result]:
    with ExitStack() as running:
        folder = running.enter_context(new_folder(scratch))
        started: dict[str, Server] = {}
        turns: dict[tuple[str, Load | Limit], Callable[[int], float]] = {}
        for row in rows:
            for kind, load in entrants(row, kinds).values():
                if load in LARGE_WRITES:
                    turns[kind, load] = partial(on_a_new_server, kind, load, folder)
                elif (kind, load) not in turns:
                    if kind not in started:
                        say(f"Starting {kind}")
                        started[kind] = running.enter_context(any_server(kind, folder / kind))
                    prepare(started[kind], load, folder)
                    turns[kind, load] = partial(load, started[kind])
            if row.limit:
                turns["limit", row.limit] = partial(row.limit, folder)

        figures: dict[tuple[str, Load | Limit], list[float]] = {turn: [] for turn in turns}
        for trial in range(trials):
            # Back and forth, so that none always follows the same one.
            for kind, work in list(turns)[:: -1 if trial % 2 else 1]:
                os.sync()
                figures[kind, work].append(figure := turns[kind, work](seconds))
                say(f"Trial {trial + 1} of {trials}: {work.__name__:<17} {kind:<14} {figure:>9,.0f}")

    medians = {turn: statistics.median(some) for turn, some in figures.items()}
    return [
        Result(
            row,
            {name: medians[entrant] for name, entrant in entrants(row, kinds).items()},
            medians["limit", row.limit] if row.limit else None,
        )
        for row in rows
    ]


def print_results(results: Sequence[Result], kinds: Sequence[str]) -> None:
    names = [PEERS.get(kind, "Crowfly") for kind in kinds]
    table = [["work", *names, "lead over the best peer", "goal"]]
    shares = [["work", "limit", "MB/s", "Crowfly's share", "goal"]]
    for result in results:
        row, lead = result.row, result.lead()
        cells = [f"{result.medians[name]:,.0f}" if name in result.medians else "" for name in names]
        goal = goal_text(f"{row.goal:g}×", lead >= row.goal) if lead and row.goal else ""
        table.append([f"{row.title} ({row.unit})", *cells, f"{lead:.2f}×" if lead else "", goal])
        if row.limit and result.limit and "Crowfly" in names:
            share = result.medians["Crowfly"] / result.limit
            goal = goal_text(f"{LIMIT_GOAL:.0%}", share >= LIMIT_GOAL) if row.own_load in DIRECT_LOADS else ""
            shares.append([row.title, row.limit.__name__, f"{result.limit:,.0f}", f"{share:.0%}", goal])
    print_table(table)
    if "SeaweedFS" in names:
        print("SeaweedFS answers a PUT without syncing it, and is left out of the large writes.\n")
    if len(shares) > 1:
        print_table(shares)
