"""How fast a replacement is filled, what that writes, and what it costs readers; and repair's pace on small objects."""

import json
import os
import re
import statistics
import subprocess
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import growth
import loads
from console import print_table
from servers import BUCKET, DEVICE_BYTES, Failure, Server, as_jbofs, gateway, new_folder, target

TARGETS = 7
RATE = 100_000_000  # Of each target.
PATIENCE_S = 600
URL = f"s3://{BUCKET}/large"


@dataclass
class Cluster:
    server: Server
    folder: Path
    running: ExitStack
    rate: int
    targets: dict[int, subprocess.Popen[bytes]]

    def status(self) -> dict[str, Any]:
        status: dict[str, Any] = json.loads(self.server.admin("status", "--json"))
        return status

    def live_bytes(self, device: int) -> int:
        return int(next(one["live_bytes"] for one in self.status()["devices"] if one["id"] == device))

    def written_bytes(self) -> int:
        """As the kernel counts them, for the targets that run."""
        texts = (Path(f"/proc/{one.pid}/io").read_text() for one in self.targets.values() if one.poll() is None)
        return sum(int(re.findall(r"^write_bytes: (\d+)", text, re.MULTILINE)[0]) for text in texts)

    def replace(self, device: int) -> int:
        """Gives the bytes that were lost."""
        self.targets[device].kill()
        self.targets[device].wait()
        lost = self.live_bytes(device)
        number = len(self.targets) + 1
        url, self.targets[number] = self.running.enter_context(
            target(self.folder, f"t{number}", DEVICE_BYTES, rate=self.rate)
        )
        self.server.admin("add", f"{url}?jbof={device - 1}", f"--replace={device}")
        return lost


def start_cluster(scratch: Path, running: ExitStack, rate: int) -> Cluster:
    folder = running.enter_context(new_folder(scratch))
    started = [running.enter_context(target(folder, f"t{n}", DEVICE_BYTES, rate=rate)) for n in range(1, TARGETS + 1)]
    server = running.enter_context(gateway(folder, *as_jbofs([url for url, _ in started]), "--redundancy=ec:5+2"))
    return Cluster(server, folder, running, rate, {n + 1: process for n, (_, process) in enumerate(started)})


def seconds_until(has_ended: Callable[[], bool]) -> float:
    began = time.monotonic()
    while not has_ended():
        if time.monotonic() > began + PATIENCE_S:
            raise Failure("repair did not end")
        time.sleep(0.1)
    return time.monotonic() - began


def read(server: Server, seconds: int) -> float:
    flags = ["--existing", "--path=direct", "--concurrency=8", f"--duration={seconds}s"]
    with loads.background_writes(server):
        return loads.megabytes_a_second(json.loads(server.crowfly("bench", "get", URL, "--json", *flags)))


def large_trial(scratch: Path, seconds: int) -> dict[str, float]:
    with ExitStack() as running:
        cluster = start_cluster(scratch, running, RATE)
        source = cluster.folder / "source"
        source.write_bytes(os.urandom(40 << 20))
        for number in range((seconds + 2) * RATE // (8 << 20)):
            cluster.server.crowfly("cp", source, f"{URL}/{number}", "--path=direct")
        healthy = read(cluster.server, seconds)

        lost = cluster.replace(1)
        before = cluster.written_bytes()
        seconds_until(lambda: cluster.live_bytes(1) < lost)
        rate = cluster.live_bytes(1) / seconds_until(lambda: cluster.live_bytes(1) == 0)
        written = cluster.written_bytes() - before

        lost_next = cluster.replace(2)
        seconds_until(lambda: cluster.live_bytes(2) < lost_next)
        during = read(cluster.server, seconds)
        if cluster.live_bytes(2) == 0:
            raise Failure("the rebuild ended before the reads did")
    return {
        "Bytes written for each one lost": written / lost,
        "An idle replacement is filled at (% of its rate)": 100 * rate / RATE,
        "Direct readers meanwhile keep (% of their healthy rate)": 100 * during / healthy,
    }


def small_trial(scratch: Path, objects: int) -> dict[str, float]:
    with ExitStack() as running:
        cluster = start_cluster(scratch, running, 0)
        growth.fill(cluster.server, objects)
        cluster.server.admin("scrub")
        scrubbing = seconds_until(lambda: not cluster.status()["repair"]["scrubbing"])
        lost = cluster.replace(1)
        rebuilding = seconds_until(lambda: cluster.live_bytes(1) == 0)
    return {
        "Objects of 4 KiB are scrubbed at (objects/s)": objects / scrubbing,
        "They are rebuilt at (MiB/s lost)": lost / (1 << 20) / rebuilding,
    }


def report(objects: int, trials: int, seconds: int, scratch: Path) -> None:
    rounds = [large_trial(scratch, seconds) | small_trial(scratch, objects) for _ in range(trials)]
    medians = {name: statistics.median(one[name] for one in rounds) for name in rounds[0]}
    rows = [[name, f"{figure:,.2f}" if figure < 10 else f"{figure:,.0f}"] for name, figure in medians.items()]
    print_table([["rebuilding one of seven targets, ec:5+2", "figure"], *rows])
