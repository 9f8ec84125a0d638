"""A slow target among quick ones, and many writers on one."""

import json
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import loads
from console import goal_text, print_table
from relay import DelayRelay
from servers import BUCKET, DEVICE_BYTES, Server, as_jbofs, gateway, new_folder, paced_cluster, target

DELAY_S = 0.5
SIZES = {"4 KiB": 4 << 10, "8 MiB": 8 << 20}
STORM_BYTES_A_SECOND = 20 * 10**6


def store(server: Server, folder: Path) -> None:
    for size in SIZES.values():
        (folder / f"{size}").mkdir()
        for number in range(12):
            (folder / f"{size}/{number}").write_bytes(bytes(size))
        server.crowfly("cp", "--recursive", folder / f"{size}", f"s3://{BUCKET}/{size}")


def read_p99s(scratch: Path, seconds: int, is_slowed: bool) -> list[float]:
    """In ms, for each size. The relay takes the target's place only to slow it, so healthy runs do not pay for it."""
    with new_folder(scratch) as folder, ExitStack() as running:
        urls, processes = zip(
            *(running.enter_context(target(folder, name, DEVICE_BYTES)) for name in "abc"), strict=True
        )
        server = running.enter_context(gateway(folder, *as_jbofs(urls), "--redundancy=copies:2"))
        store(server, folder)
        if is_slowed:
            processes[0].terminate()
            processes[0].wait()
            moved, _ = running.enter_context(target(folder, "a", DEVICE_BYTES))
            running.enter_context(DelayRelay(urlsplit(moved).port or 0, urlsplit(urls[0]).port or 0, DELAY_S))
        flags = ["--existing", "--path=direct"]
        return [loads.bench(server, "get", f"{size}/", seconds, *flags)["latency_ms"]["p99"] for size in SIZES.values()]


def report_slow_target(trials: int, seconds: int, scratch: Path) -> None:
    rounds = [[read_p99s(scratch, seconds, is_slowed) for is_slowed in (False, True)] for _ in range(trials)]
    table = [["p99 of direct reads (ms)", "healthy", "one of three targets 500 ms late", "ratio", "goal"]]
    for index, name in enumerate(SIZES):
        healthy, slowed = (statistics.median(pair[case][index] for pair in rounds) for case in (0, 1))
        table.append(
            [
                name,
                f"{healthy:.2f}",
                f"{slowed:.2f}",
                f"{slowed / healthy:.2f}×",
                goal_text("3×", slowed <= 3 * healthy),
            ]
        )
    print_table(table)


def report_storm(writers: int, size: int, scratch: Path) -> None:
    source = scratch / "sparse"
    with source.open("wb") as file:
        file.truncate(size)
    with paced_cluster(scratch, 1, STORM_BYTES_A_SECOND, "none") as server, ThreadPoolExecutor(writers) as threads:
        began = time.monotonic()
        list(
            threads.map(
                lambda key: server.crowfly("cp", source, f"s3://{BUCKET}/{key}", "--path=direct"), range(writers)
            )
        )
        share = writers * size / (time.monotonic() - began) / STORM_BYTES_A_SECOND
        held = json.loads(server.crowfly("admin", "status", "--json"))["devices"][0]["quarantined_bytes"]
        was_held = "quarantine" in server.log.read_text()
    title = f"{writers} processes, {size >> 20} MiB each"
    goal = goal_text("80%, and none", share >= 0.8 and not held and not was_held)
    quarantined = "some" if held or was_held else "none"
    print_table(
        [
            ["writers on one 20 MB/s target", "share of its rate", "quarantined", "goal"],
            [title, f"{share:.0%}", quarantined, goal],
        ]
    )
