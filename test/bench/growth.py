"""Whether a bucket slows down as it grows tenfold."""

import os
import re
import statistics
from contextlib import ExitStack
from pathlib import Path

import loads
from console import goal_text, print_table, say
from servers import Server, any_server, new_folder

KEPT_SHARE_GOAL = 0.8


def sample(server: Server, seconds: int) -> dict[str, float]:
    reads = loads.bench(server, "get", "listed/", seconds, "--existing", "--path=gateway", "--concurrency=32")
    figures = {"GET/s, random keys": reads["operations_per_second"], "PUT/s": loads.small_put(server, seconds)}
    return figures | {"Keys listed a second": loads.listing(server, seconds)}


def peak_mib(server: Server) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())[0]) / 1024


def report(most_objects: int, trials: int, seconds: int, scratch: Path) -> None:
    """Two gateways, so that their trials can alternate."""
    folders = [max(1, most_objects // 10 // loads.LISTED_KEYS), max(1, most_objects // loads.LISTED_KEYS)]
    with new_folder(scratch) as folder, ExitStack() as running:
        servers = [running.enter_context(any_server("crowfly", folder / name)) for name in ("few", "many")]
        for server, count in zip(servers, folders, strict=True):
            say(f"Storing {count * loads.LISTED_KEYS:,} objects")
            for number in range(count):
                loads.store_listed_keys(server, folder, f"listed/{number}", jobs=256)
        os.sync()
        rounds = [[sample(server, seconds) for server in servers] for _ in range(trials)]
        peaks = [peak_mib(server) for server in servers]
    table = [["objects in the bucket", *(f"{count * loads.LISTED_KEYS:,}" for count in folders), "kept", "goal"]]
    for name in rounds[0][0]:
        few, many = (statistics.median(pair[index][name] for pair in rounds) for index in (0, 1))
        goal = goal_text(f"{KEPT_SHARE_GOAL:.0%}", many >= KEPT_SHARE_GOAL * few)
        table.append([name, f"{few:,.0f}", f"{many:,.0f}", f"{many / few:.0%}", goal])
    print_table([*table, ["The gateway's peak RSS (MiB)", *(f"{peak:.0f}" for peak in peaks), "", "flat"]])
