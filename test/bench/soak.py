"""Keeps a cluster of seven targets under load and faults, and prints what the gateway held in each part of the run.

Each round puts, gets and lists on both paths, with overwrites and deletions, kills a client in the middle of an upload,
and kills a target for long enough that it is rebuilt. The run fails if a request fails, or if dead space is left.
"""

import argparse
import itertools
import json
import os
import re
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import loads
from console import hardware, positive, print_table, run_program, say
from servers import BIN, BUCKET, DEVICE_BYTES, START_PATIENCE_S, Failure, Server, gateway, target

MIB = 1 << 20
TARGETS = 7
LOAD_SECONDS = 4
PARTS = 5
SETTINGS = ["--redundancy=ec:4+2", "--lease=2s", "--snapshot-every=5s", "--repair-after=1s"]
LOADS = [
    ["put", "--path=gateway", "--size=4KiB", "--objects=500", "--concurrency=8"],
    ["put", "--path=direct", "--size=5MiB", "--objects=8", "--concurrency=1"],
    ["put", "--path=gateway", "--size=3MiB", "--objects=8", "--concurrency=1"],
    ["get", "--path=direct", "--size=110KiB", "--objects=50", "--concurrency=2"],
    ["get", "--path=gateway", "--size=9MiB", "--concurrency=1"],
    ["list", "--objects=300", "--concurrency=1"],
]

Sample = dict[str, float]


class Cluster:
    def __init__(self, folder: Path, running: ExitStack) -> None:
        self.folder, self.running = folder, running
        self.targets = [running.enter_context(target(folder, f"t{n}", DEVICE_BYTES)) for n in range(TARGETS)]
        flags = [f"--target={url}?jbof={number}" for number, (url, _) in enumerate(self.targets)]
        self.server: Server = running.enter_context(gateway(folder, *flags, *SETTINGS))

    def devices(self) -> list[dict[str, Any]]:
        devices: list[dict[str, Any]] = json.loads(self.server.admin("status", "--json"))["devices"]
        return devices

    def dead_bytes(self) -> int:
        return sum(device["retired_bytes"] + device["quarantined_bytes"] for device in self.devices())

    def sample(self) -> Sample:
        process, data = Path(f"/proc/{self.server.pid}"), self.folder / "data"
        return {
            "memory (MiB)": int(re.findall(r"VmRSS:\s*(\d+)", (process / "status").read_text())[0]) / 1024,
            "descriptors": len(os.listdir(process / "fd")),
            "WAL (MiB)": (data / "catalog.db-wal").stat().st_size / MIB,
            "catalog (MiB)": (data / "catalog.db").stat().st_size / MIB,
            "dead space (MiB)": self.dead_bytes() / MIB,
        }

    def kill_a_writer(self) -> None:
        command = [str(BIN / "crowfly"), "cp", "-", f"s3://{BUCKET}/never", "--path=direct"]
        with subprocess.Popen(command, env=self.server.client_variables(), stdin=subprocess.PIPE) as writer:
            assert writer.stdin
            writer.stdin.write(bytes(16 * MIB))
            writer.stdin.flush()
            writer.kill()

    def reboot(self, number: int) -> None:
        url, process = self.targets[number]
        process.kill()
        process.wait()
        time.sleep(3)
        again = target(self.folder, f"t{number}", DEVICE_BYTES, urlsplit(url).port or 0)
        self.targets[number] = self.running.enter_context(again)

    def wait_until_clean(self) -> None:
        deadline = time.monotonic() + START_PATIENCE_S
        while dead := self.dead_bytes():
            if time.monotonic() > deadline:
                raise Failure(f"{dead} bytes of dead space did not come back")
            time.sleep(1)


def work(cluster: Cluster, seconds: int) -> None:
    loads.store_object(cluster.server, "large")
    end = time.monotonic() + seconds
    for turn in itertools.takewhile(lambda _: time.monotonic() < end, itertools.count()):
        with ThreadPoolExecutor(len(LOADS)) as threads:
            list(threads.map(lambda load: loads.bench(cluster.server, load[0], "", LOAD_SECONDS, *load[1:]), LOADS))
        cluster.kill_a_writer()
        cluster.reboot(turn % TARGETS)
        say(f"Round {turn + 1}")


@contextmanager
def sampling(cluster: Cluster) -> Iterator[list[Sample]]:
    samples: list[Sample] = []
    ending = threading.Event()

    def sample() -> None:
        while not ending.wait(0.5):
            samples.append(cluster.sample())

    with ThreadPoolExecutor(1) as thread:
        sampler = thread.submit(sample)
        try:
            yield samples
        finally:
            ending.set()
        sampler.result()


def print_peaks(samples: list[Sample]) -> None:
    parts = [samples[len(samples) * n // PARTS : len(samples) * (n + 1) // PARTS] for n in range(PARTS)]
    rows = [[name, *(f"{max(sample[name] for sample in part):,.0f}" for part in parts)] for name in samples[0]]
    print_table([["the most in each fifth of the run", *(f"{n + 1}" for n in range(PARTS))], *rows])


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench --soak", description=__doc__)
    parser.add_argument("--duration", type=positive, default=1200, metavar="SECONDS", help="(1200)")
    parser.add_argument("--folder", type=Path, default="/var/tmp", help="with 20 GiB free (/var/tmp)")
    arguments = parser.parse_args()
    with ExitStack() as running:
        scratch = tempfile.TemporaryDirectory(prefix="crowfly-soak-", dir=arguments.folder.resolve())
        cluster = Cluster(Path(running.enter_context(scratch)), running)
        with sampling(cluster) as samples:
            work(cluster, arguments.duration)
        cluster.wait_until_clean()
        cluster.server.admin("check", "--data")
        print_peaks(samples)
        print(hardware(cluster.folder))


if __name__ == "__main__":
    run_program(main)
