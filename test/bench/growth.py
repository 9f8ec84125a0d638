"""Whether a bucket slows down as it grows tenfold."""

import os
import random
import re
import statistics
from contextlib import ExitStack
from pathlib import Path

import loads
from console import print_table, say
from servers import BIN, BUCKET, DEVICE_BYTES, Server, crowfly, new_folder, run

PREFIX = "grown/"


def fill(server: Server, objects: int) -> None:
    say(f"Storing {objects:,} objects")
    run([BIN / "growth-fill", BUCKET, PREFIX, str(objects)], server.client_variables())


def sample(server: Server, objects: int, seconds: int) -> dict[str, float]:
    loads.small_get(server, seconds)  # Brings the keys into the kernel's cache.
    middle = PREFIX + f"{objects // 2:09}"[:4]  # 100,000 keys.
    with loads.background_writes(server):
        figures = {"GET/s, random keys": loads.small_get(server, seconds), "PUT/s": loads.small_put(server, seconds)}
        listed = loads.bench(server, "list", middle, seconds, "--existing", "--concurrency=1")
    return figures | {"Keys listed a second": listed["keys_per_second"]}


def peak_mib(server: Server) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())[0]) / 1024


def report(most_objects: int, keys: int, trials: int, seconds: int, scratch: Path) -> None:
    """Two gateways, so that their trials can alternate."""
    counts = [max(1, most_objects // 10), most_objects]
    with new_folder(scratch) as folder, ExitStack() as running:
        servers = [running.enter_context(crowfly(folder / name, DEVICE_BYTES)) for name in ("few", "many")]
        pair = list(zip(servers, counts, strict=True))
        for server, count in pair:
            fill(server, count)
            numbers = random.Random(1).sample(range(count), min(count, keys))
            loads.choose_reads(server, (loads.presigned(server, "GET", f"{PREFIX}{number:09}") for number in numbers))
        os.sync()
        rounds = [[sample(server, count, seconds) for server, count in pair] for _ in range(trials)]
        peaks = [peak_mib(server) for server in servers]
    table = [["objects in the bucket", *(f"{count:,}" for count in counts), "kept"]]
    for name in rounds[0][0]:
        few, many = (statistics.median(figures[index][name] for figures in rounds) for index in (0, 1))
        table.append([name, f"{few:,.0f}", f"{many:,.0f}", f"{many / few:.0%}"])
    print_table([*table, ["The gateway's peak RSS (MiB)", *(f"{peak:.0f}" for peak in peaks), ""]])
