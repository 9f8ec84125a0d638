"""One gateway on PostgreSQL, beside one on SQLite; and what each request costs the database."""

import os
import statistics
import time
from collections import defaultdict
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import growth
import loads
from console import print_table, say
from costs import NODE_BYTES_A_SECOND
from postgres import Postgres
from servers import DEVICE_BYTES, Server, crowfly, database_near, new_folder

LARGE_MB = loads.OBJECT_BYTES["large"] / 1e6
PRIMARY_CORES = 32
PRIMARY_LOAD = 0.5


def lone_get(server: Server, seconds: int) -> float:
    return loads.small_get(server, seconds, 1)


@dataclass(frozen=True)
class Row:
    title: str
    load: loads.Load
    each: float = 1  # Of the figure, for an object.


ROWS = [
    Row("GET, 4 KiB, 32 connections (GET/s)", loads.small_get),
    Row("GET, 4 KiB, one connection (GET/s)", lone_get),
    Row("Listing, one connection (keys/s)", loads.listing),
    Row("Direct read, 32 MiB (MB/s)", loads.direct_read, each=LARGE_MB),
    Row("Direct read, 4 KiB, from the listing (GET/s)", loads.direct_small_read),
    Row("Durable PUT, 4 KiB, 32 connections (PUT/s)", loads.small_put),
    Row("Direct write, 4 KiB, in batches (PUT/s)", loads.direct_small_write),
    Row("Direct write, 4 KiB, one by one, 32 at once (PUT/s)", loads.direct_small_put),
    Row("Direct write, 32 MiB (MB/s)", loads.direct_write, each=LARGE_MB),
]


def cpu_seconds(database: Postgres) -> float:
    """Of all its processes, with those that have ended."""
    assert database.process
    pid = database.process.pid
    ticks = 0
    for process in [pid, *Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]:
        with suppress(OSError):
            ticks += sum(map(int, Path(f"/proc/{process}/stat").read_text().rsplit(")")[-1].split()[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


def background_cores(database: Postgres, server: Server, seconds: int) -> float:
    """The least of several seconds, since the catalog's first check and a checkpoint may still be running."""
    samples = []
    with loads.background_writes(server):
        for _ in range(3 * seconds):
            before = cpu_seconds(database)
            time.sleep(1)
            samples.append(cpu_seconds(database) - before)
    return min(samples)


def start_crowfly(running: ExitStack, folder: Path, objects: int, keys: int, *flags: str) -> Server:
    """With a lease so long that no trial pays for reclaiming what an earlier one deleted."""
    server = running.enter_context(crowfly(folder, DEVICE_BYTES, "--lease=1h", "--snapshot-every=0", *flags))
    growth.fill(server, objects)
    loads.store_small_objects(server, keys)
    loads.store_object(server, "large")
    return server


def print_model(lookup_us: float, write_us: float) -> None:
    objects = NODE_BYTES_A_SECOND / loads.OBJECT_BYTES["large"]
    nodes = PRIMARY_CORES * PRIMARY_LOAD * 1e6 / (objects * lookup_us)
    print(
        f"A model, not a measurement: a node that reads {NODE_BYTES_A_SECOND / 1e9:.0f} GB/s as 32 MiB objects, each "
        f"by key, makes {objects:,.0f} lookups a second. At {lookup_us:.0f} µs each, {PRIMARY_LOAD:.0%} of a primary "
        f"with {PRIMARY_CORES} cores serves {nodes:,.0f} such nodes. Writes take turns, so at {write_us:,.0f} µs each "
        f"the cluster commits about {1e6 / write_us:,.0f} of them a second, or {LARGE_MB * 1e3 / write_us:,.0f} GB/s.\n"
    )


def report(objects: int, keys: int, trials: int, seconds: int, scratch: Path) -> None:
    figures: dict[tuple[str, loads.Load], list[float]] = defaultdict(list)
    spent: dict[loads.Load, list[float]] = defaultdict(list)
    with new_folder(scratch) as folder, ExitStack() as running:
        database = running.enter_context(database_near(scratch))
        url = database.url(catalog := database.new_database())
        servers = {
            "SQLite": start_crowfly(running, folder / "sqlite", objects, keys),
            "PostgreSQL": start_crowfly(running, folder / "postgresql", objects, keys, f"--catalog={url}"),
        }
        database.sql("VACUUM ANALYZE", catalog)  # Or autovacuum would, in some trial.
        background = background_cores(database, servers["PostgreSQL"], seconds)
        for row in ROWS:
            for trial in range(trials):
                for name in list(servers)[:: -1 if trial % 2 else 1]:
                    os.sync()
                    with loads.background_writes(servers[name]):
                        began, before = time.monotonic(), cpu_seconds(database)
                        figures[name, row.load].append(figure := row.load(servers[name], seconds))
                        used = cpu_seconds(database) - before - background * (time.monotonic() - began)
                    if name == "PostgreSQL":
                        spent[row.load].append(1e6 * used / (figure / row.each * seconds))
                    say(f"Trial {trial + 1} of {trials}: {row.load.__name__:<18} {name:<10} {figure:>9,.0f}")

    costs = {load: statistics.median(some) for load, some in spent.items()}
    table = [["work", *servers, "the database's CPU for an object (µs)"]]
    for row in ROWS:
        medians = (statistics.median(figures[name, row.load]) for name in servers)
        table.append([row.title, *(f"{median:,.0f}" for median in medians), f"{costs[row.load]:,.1f}"])
    print_table(table)
    print_model(costs[lone_get], costs[loads.direct_small_put])
