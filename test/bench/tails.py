"""A slow target among quick ones, and many writers on one."""

import json
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import loads
from console import print_table
from relay import DelayRelay
from servers import BUCKET, DEVICE_BYTES, Server, as_jbofs, gateway, new_folder, paced_cluster, target

DELAY_S = 0.5
PREFIXES = {"4 KiB": loads.SMALL_PREFIX, "8 MiB": "medium/"}
STORM_BYTES_A_SECOND = 20 * 10**6


def store(server: Server, keys: int) -> None:
    loads.store_small_objects(server, keys)
    for number in range(12):
        loads.exchange(server, "PUT", f"medium/{number}", bytes(8 << 20))


def read_p99s(scratch: Path, keys: int, seconds: int, is_slowed: bool) -> list[float]:
    """In ms, for each size. The relay takes the target's place only to slow it, so healthy runs do not pay for it."""
    with new_folder(scratch) as folder, ExitStack() as running:
        urls, processes = zip(
            *(running.enter_context(target(folder, name, DEVICE_BYTES)) for name in "abc"), strict=True
        )
        server = running.enter_context(gateway(folder, *as_jbofs(urls), "--redundancy=copies:2"))
        store(server, keys)
        if is_slowed:
            processes[0].terminate()
            processes[0].wait()
            moved, _ = running.enter_context(target(folder, "a", DEVICE_BYTES))
            running.enter_context(DelayRelay(urlsplit(moved).port or 0, urlsplit(urls[0]).port or 0, DELAY_S))
        flags = ["--existing", "--path=direct"]
        with loads.background_writes(server):
            results = [loads.bench(server, "get", prefix, seconds, *flags) for prefix in PREFIXES.values()]
        return [result["latency_ms"]["p99"] for result in results]


def report_slow_target(keys: int, trials: int, seconds: int, scratch: Path) -> None:
    rounds = [[read_p99s(scratch, keys, seconds, is_slowed) for is_slowed in (False, True)] for _ in range(trials)]
    table = [["p99 of direct reads (ms)", "healthy", "one of three targets 500 ms late", "ratio"]]
    for index, name in enumerate(PREFIXES):
        healthy, slowed = (statistics.median(pair[case][index] for pair in rounds) for case in (0, 1))
        table.append([name, f"{healthy:.2f}", f"{slowed:.2f}", f"{slowed / healthy:.2f}×"])
    print_table(table)


def report_storm(writers: int, size: int, scratch: Path) -> None:
    source = scratch / "sparse"
    with source.open("wb") as file:
        file.truncate(size)
    with paced_cluster(scratch, 1, STORM_BYTES_A_SECOND, "none") as server, ThreadPoolExecutor(writers) as threads:
        with loads.background_writes(server):
            began = time.monotonic()
            urls = (f"s3://{BUCKET}/{key}" for key in range(writers))
            list(threads.map(lambda url: server.crowfly("cp", source, url, "--path=direct"), urls))
            share = writers * size / (time.monotonic() - began) / STORM_BYTES_A_SECOND
        held = json.loads(server.admin("status", "--json"))["devices"][0]["quarantined_bytes"]
        was_held = "quarantine" in server.log.read_text()
    title = f"{writers} processes, {size >> 20} MiB each"
    quarantined = "some" if held or was_held else "none"
    print_table(
        [
            ["writers on one 20 MB/s target", "share of its rate", "quarantined"],
            [title, f"{share:.0%}", quarantined],
        ]
    )
