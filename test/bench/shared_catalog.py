"""One gateway on PostgreSQL, beside one on SQLite and the peers; and what each request costs the database."""

import os
import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path

import growth
import loads
from console import goal_text, print_table, say
from costs import NODE_BYTES_A_SECOND
from postgres import Postgres
from rivals import prepare
from servers import BIN, BUCKET, DEVICE_BYTES, PEERS, Server, gateway, new_folder, peer, run, target

LARGE_MB = loads.OBJECT_BYTES["large"] / 1e6
SAME_SHARE = 0.9
PRIMARY_CORES = 32
PRIMARY_LOAD = 0.5


def random_get(server: Server, seconds: int, connections: int = loads.SMALL_CONNECTIONS) -> float:
    summary = loads.wrk(server, "", connections, seconds, server.log.with_name("paths"))
    return summary["requests"] / summary["seconds"]


def lone_get(server: Server, seconds: int) -> float:
    return random_get(server, seconds, 1)


def lone_write(server: Server, seconds: int) -> float:
    """Each reserves, records its controllers and commits, as a large one does."""
    flags = ["--path=direct", "--size=4096", f"--concurrency={loads.SMALL_CONNECTIONS}"]
    return float(loads.bench(server, "put", "put", seconds, *flags)["operations_per_second"])


@dataclass(frozen=True)
class Row:
    title: str
    load: loads.Load
    peer_load: loads.Load | None = None
    is_direct: bool = False
    each: float = 1  # Of the figure, for an object.


LONE_GET = Row("GET, 4 KiB, random keys, one connection (GET/s)", lone_get)
LONE_WRITE = Row("Direct write, 4 KiB, one by one, 32 at once (PUT/s)", lone_write, is_direct=True)
ROWS = [
    Row("GET, 4 KiB, one key, 32 connections (GET/s)", loads.small_get, loads.small_get),
    Row("GET, 4 KiB, random keys, 32 connections (GET/s)", random_get, loads.small_get),
    LONE_GET,
    Row("Listing, one connection (keys/s)", loads.listing),
    Row("Direct read, 32 MiB (MB/s)", loads.direct_read, is_direct=True, each=LARGE_MB),
    Row("Direct read, 4 KiB, from the listing (GET/s)", loads.direct_small_read, is_direct=True),
    Row("Durable PUT, 4 KiB, 32 connections (PUT/s)", loads.small_put, loads.small_put),
    Row("Direct write, 4 KiB, in batches (PUT/s)", loads.direct_small_write, is_direct=True),
    LONE_WRITE,
    Row("Direct write, 32 MiB (MB/s)", loads.direct_write, is_direct=True, each=LARGE_MB),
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


def open_to_all(folder: Path) -> Path:
    """The nearest folder, itself or above, that the database's own user can reach."""
    return next(one for one in (folder, *folder.parents) if all(up.stat().st_mode & 1 for up in (one, *one.parents)))


def start_crowfly(running: ExitStack, folder: Path, objects: int, *flags: str) -> Server:
    """With a lease so long that no trial pays for reclaiming what an earlier one deleted."""
    folder.mkdir()
    url, _ = running.enter_context(target(folder, "target", DEVICE_BYTES))
    server = running.enter_context(gateway(folder, "--target", url, "--lease=1h", "--snapshot-every=0", *flags))
    run([BIN / "growth-fill", BUCKET, growth.PREFIX, str(objects)], server.client_variables())
    growth.with_paths(server, objects)
    for load in (loads.small_get, loads.direct_read, loads.direct_small_read, loads.listing):
        prepare(server, load, folder.parent)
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


def report(kinds: Sequence[str], objects: int, trials: int, seconds: int, scratch: Path) -> None:
    figures: dict[tuple[str, loads.Load], list[float]] = defaultdict(list)
    spent: dict[loads.Load, list[float]] = defaultdict(list)
    with new_folder(scratch) as folder, ExitStack() as running:
        database = running.enter_context(closing(Postgres(parent=open_to_all(scratch)))).start()
        url = database.url(database.new_database())
        servers = {
            "SQLite": start_crowfly(running, folder / "sqlite", objects),
            "PostgreSQL": start_crowfly(running, folder / "postgresql", objects, f"--catalog={url}"),
        }
        peers = {PEERS[kind]: running.enter_context(peer(kind, folder / kind)) for kind in kinds if kind in PEERS}
        for server in peers.values():
            prepare(server, loads.small_get, folder)
        servers |= peers

        for trial in range(trials):
            for row in ROWS:
                turns: list[tuple[str, Callable[[Server, int], float]]] = [
                    ("SQLite", row.load),
                    ("PostgreSQL", row.load),
                ]
                turns += [(name, row.load) for name in peers if row.peer_load == row.load]
                for name, load in turns[:: -1 if trial % 2 else 1]:
                    os.sync()
                    before = cpu_seconds(database)
                    figures[name, load].append(figure := load(servers[name], seconds))
                    if name == "PostgreSQL":
                        spent[load].append(1e6 * (cpu_seconds(database) - before) / (figure / row.each * seconds))
                    say(f"Trial {trial + 1} of {trials}: {load.__name__:<18} {name:<10} {figure:>9,.0f}")

    medians = {turn: statistics.median(some) for turn, some in figures.items()}
    costs = {load: statistics.median(some) for load, some in spent.items()}
    table = [["work", "SQLite", "PostgreSQL", "fastest peer", "goal", "the database's CPU for an object (µs)"]]
    for row in ROWS:
        local, shared = medians["SQLite", row.load], medians["PostgreSQL", row.load]
        best = max((medians[name, row.peer_load] for name in peers if row.peer_load), default=0)
        goal = goal_text("as SQLite", shared >= SAME_SHARE * local) if row.is_direct else ""
        goal = goal_text("ahead of it", shared > best) if best else goal
        table.append(
            [row.title, f"{local:,.0f}", f"{shared:,.0f}", f"{best:,.0f}" * bool(best), goal, f"{costs[row.load]:,.1f}"]
        )
    print_table(table)
    print_model(costs[LONE_GET.load], costs[LONE_WRITE.load])
