"""What parity, lost targets and a rebuild cost direct reads."""

import json
import os
import shutil
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import loads
from servers import BUCKET, DEVICE_BYTES, START_PATIENCE_S, Failure, Server, gateway, target

UNPROTECTED = "none"
HEALTHY = "ec:4+2"
REBUILDING = "ec:4+2, during a rebuild at the default rate"
DEGRADED = "ec:4+2, two targets gone"
BASELINES = {HEALTHY: UNPROTECTED, DEGRADED: UNPROTECTED, REBUILDING: HEALTHY}
URLS = {UNPROTECTED: "s3://unprotected/large", HEALTHY: f"s3://{BUCKET}/large"}

REPAIR_BYTES_PER_SECOND = 128 << 20
LAST_DEVICE = 7  # It holds none of what is read, and is the one to be rebuilt.


def read(server: Server, url: str, seconds: int) -> float:
    flags = ["--existing", "--path=direct", f"--concurrency={loads.LARGE_CONNECTIONS}", f"--duration={seconds}s"]
    # With two more targets gone, too few are left to write with parity.
    with loads.background_writes(server, "unprotected"):
        return loads.megabytes_a_second(json.loads(server.crowfly("bench", "get", url, "--json", *flags)))


def repair_of(server: Server) -> dict[str, Any]:
    repair: dict[str, Any] = json.loads(server.admin("status", "--json"))["repair"]
    return repair


def wait_for_repair(server: Server, *, is_busy: bool) -> None:
    deadline = time.monotonic() + START_PATIENCE_S
    while bool(repair_of(server)["activity"]) != is_busy:
        if time.monotonic() > deadline:
            raise Failure(f"the rebuild did not {'start' if is_busy else 'end'}: {repair_of(server)}")
        time.sleep(0.05)


def wait_until_reachable(server: Server, count: int) -> None:
    deadline = time.monotonic() + START_PATIENCE_S
    while sum(device["reachable"] for device in json.loads(server.admin("status", "--json"))["devices"]) > count:
        if time.monotonic() > deadline:
            raise Failure("the gateway did not notice that targets had gone")
        time.sleep(0.05)


def store(server: Server, folder: Path, seconds: int) -> None:
    source = folder / "source"
    source.write_bytes(os.urandom(loads.OBJECT_BYTES["large"]))
    server.crowfly("mb", "s3://unprotected")
    server.admin("redundancy", "s3://unprotected", UNPROTECTED)
    server.admin("drain", str(LAST_DEVICE))
    for url in URLS.values():
        server.crowfly("cp", source, url, "--path=direct")
    server.admin("undrain", str(LAST_DEVICE))
    os.truncate(source, 2 * (seconds + 1) * REPAIR_BYTES_PER_SECOND)
    server.crowfly("cp", source, f"s3://{BUCKET}/to-rebuild", "--path=direct")
    os.sync()


def trial(folder: Path, seconds: int, is_odd: bool) -> dict[str, float]:
    """Each case's MB/s. It needs a cluster of its own, since it ends with targets gone."""
    folder.mkdir()
    with ExitStack() as running:
        running.callback(shutil.rmtree, folder)
        numbers = range(1, LAST_DEVICE + 1)
        targets = {number: running.enter_context(target(folder, f"t{number}", DEVICE_BYTES)) for number in numbers}
        flags = [word for number, (url, _) in targets.items() for word in ("--target", f"{url}?jbof={number}")]
        server = running.enter_context(gateway(folder, *flags, "--redundancy", HEALTHY))
        store(server, folder, seconds)
        figures = {case: read(server, URLS[case], seconds) for case in sorted(URLS, reverse=is_odd)}

        targets[LAST_DEVICE][1].kill()
        repair_of(server)  # The first status after a loss waits for the device to come back.
        server.admin("drain", str(LAST_DEVICE))  # Which ends its grace period.
        wait_for_repair(server, is_busy=True)
        figures[REBUILDING] = read(server, URLS[HEALTHY], seconds)
        if not repair_of(server)["activity"]:
            raise Failure("the rebuild ended before the reads did")
        wait_for_repair(server, is_busy=False)
        os.sync()

        for extent in json.loads(server.crowfly("layout", URLS[HEALTHY], "--json"))["extents"][:2]:
            targets[extent["device"]][1].kill()
        wait_until_reachable(server, LAST_DEVICE - 3)
        figures[DEGRADED] = read(server, URLS[HEALTHY], seconds)
        return figures
