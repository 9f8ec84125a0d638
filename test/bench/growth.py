"""Whether a bucket slows down as it grows tenfold."""

import os
import random
import re
import statistics
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import loads
from console import goal_text, print_table, say
from servers import BIN, BUCKET, Server, any_server, new_folder, run

KEPT_SHARE_GOAL = 0.8
# Far more than the gateway's own caches hold, and few enough for the kernel's.
SAMPLED_KEYS = 20_000
PREFIX = "grown/"


@dataclass(frozen=True)
class Filled:
    server: Server
    objects: int
    paths_file: Path

    def get(self, seconds: int) -> float:
        summary = loads.wrk(self.server, "", loads.SMALL_CONNECTIONS, seconds, self.paths_file)
        return summary["requests"] / summary["seconds"]

    def sample(self, seconds: int) -> dict[str, float]:
        self.get(seconds)  # Warms them.
        figures = {"GET/s, random keys": self.get(seconds), "PUT/s": loads.small_put(self.server, seconds)}
        middle = PREFIX + f"{self.objects // 2:09}"[:4]  # 100,000 keys.
        listed = loads.bench(self.server, "list", middle, seconds, "--existing", "--concurrency=1")
        return figures | {"Keys listed a second": listed["keys_per_second"]}

    def peak_mib(self) -> float:
        return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.server.pid}/status").read_text())[0]) / 1024


def with_paths(server: Server, objects: int) -> Filled:
    numbers = random.Random(1).sample(range(objects), min(objects, SAMPLED_KEYS))
    urls = (loads.presigned(server, "GET", f"{PREFIX}{number:09}") for number in numbers)
    paths_file = server.log.with_name("paths")
    paths_file.write_text("".join(url.removeprefix(server.url) + "\n" for url in urls))
    return Filled(server, objects, paths_file)


def report(most_objects: int, trials: int, seconds: int, scratch: Path) -> None:
    """Two gateways, so that their trials can alternate."""
    counts = [max(1, most_objects // 10), most_objects]
    with new_folder(scratch) as folder, ExitStack() as running:
        servers = [running.enter_context(any_server("crowfly", folder / name)) for name in ("few", "many")]
        for server, count in zip(servers, counts, strict=True):
            say(f"Storing {count:,} objects")
            run([BIN / "growth-fill", BUCKET, PREFIX, str(count)], server.client_variables())
        os.sync()
        pair = [with_paths(server, count) for server, count in zip(servers, counts, strict=True)]
        rounds = [[filled.sample(seconds) for filled in pair] for _ in range(trials)]
        peaks = [filled.peak_mib() for filled in pair]
    table = [["objects in the bucket", *(f"{count:,}" for count in counts), "kept", "goal"]]
    for name in rounds[0][0]:
        few, many = (statistics.median(figures[index][name] for figures in rounds) for index in (0, 1))
        goal = goal_text(f"{KEPT_SHARE_GOAL:.0%}", many >= KEPT_SHARE_GOAL * few)
        table.append([name, f"{few:,.0f}", f"{many:,.0f}", f"{many / few:.0%}", goal])
    print_table([*table, ["The gateway's peak RSS (MiB)", *(f"{peak:.0f}" for peak in peaks), "", "flat"]])
