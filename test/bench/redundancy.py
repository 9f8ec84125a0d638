"""What parity and lost targets cost direct reads."""

import json
import os
import shutil
import time
from contextlib import ExitStack
from pathlib import Path

import loads
from servers import BUCKET, DEVICE_BYTES, START_PATIENCE_S, Failure, Server, gateway, target

UNPROTECTED = "none"
HEALTHY = "ec:4+2"
DEGRADED = "ec:4+2, two targets gone"
BASELINES = {HEALTHY: UNPROTECTED, DEGRADED: UNPROTECTED}
URLS = {UNPROTECTED: "s3://unprotected/large", HEALTHY: f"s3://{BUCKET}/large"}

TARGETS = 6


def read(server: Server, url: str, seconds: int) -> float:
    flags = ["--existing", "--path=direct", f"--concurrency={loads.LARGE_CONNECTIONS}", f"--duration={seconds}s"]
    with loads.background_writes(server, "unprotected"):
        return loads.megabytes_a_second(json.loads(server.crowfly("bench", "get", url, "--json", *flags)))


def wait_until_reachable(server: Server, count: int) -> None:
    deadline = time.monotonic() + START_PATIENCE_S
    while sum(device["reachable"] for device in json.loads(server.admin("status", "--json"))["devices"]) > count:
        if time.monotonic() > deadline:
            raise Failure("the gateway did not notice that targets had gone")
        time.sleep(0.05)


def store(server: Server, folder: Path) -> None:
    source = folder / "source"
    source.write_bytes(os.urandom(loads.OBJECT_BYTES["large"]))
    server.crowfly("mb", "s3://unprotected")
    server.admin("redundancy", "s3://unprotected", UNPROTECTED)
    for url in URLS.values():
        server.crowfly("cp", source, url, "--path=direct")
    os.sync()


def trial(folder: Path, seconds: int, is_odd: bool) -> dict[str, float]:
    """Each case's MB/s. It needs a cluster of its own, since it ends with targets gone."""
    folder.mkdir()
    with ExitStack() as running:
        running.callback(shutil.rmtree, folder)
        numbers = range(1, TARGETS + 1)
        targets = {number: running.enter_context(target(folder, f"t{number}", DEVICE_BYTES)) for number in numbers}
        flags = [word for number, (url, _) in targets.items() for word in ("--target", f"{url}?jbof={number}")]
        server = running.enter_context(gateway(folder, *flags, "--redundancy", HEALTHY))
        store(server, folder)
        figures = {case: read(server, URLS[case], seconds) for case in sorted(URLS, reverse=is_odd)}

        for extent in json.loads(server.crowfly("layout", URLS[HEALTHY], "--json"))["extents"][:2]:
            targets[extent["device"]][1].kill()
        wait_until_reachable(server, TARGETS - 2)
        figures[DEGRADED] = read(server, URLS[HEALTHY], seconds)
        return figures
