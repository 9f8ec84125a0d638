"""How long a restore takes, when the journal is as long as it gets."""

import json
import os
import shutil
import signal
import statistics
import time
from pathlib import Path
from typing import Any

import growth
import loads
from console import print_table
from servers import BIN, BUCKET, DEVICE_BYTES, Failure, Server, gateway, new_folder, run, target

LEAST_JOURNAL_BYTES = 64 << 20  # At which a snapshot is taken, unless half of the last is more.


def status_of(server: Server) -> dict[str, Any]:
    status: dict[str, Any] = json.loads(server.admin("status", "--json"))
    return status


def fill_journal(server: Server, step: int) -> None:
    """With batches of new objects, which are the most work for their bytes. It stops just short of a snapshot."""
    server.admin("snapshot")
    snapshot = status_of(server)["snapshot"]
    limit = max(snapshot["bytes"] // 2, LEAST_JOURNAL_BYTES)
    for number in range(1000):
        if status_of(server)["devices"][0]["journal_bytes"] >= limit:
            break
        run([BIN / "growth-fill", BUCKET, f"later/{number}/", str(step)], server.client_variables())
    if status_of(server)["snapshot"]["taken_ms"] != snapshot["taken_ms"]:
        raise Failure("a snapshot emptied the journal")


def report(objects: int, trials: int, scratch: Path) -> None:
    times = []
    with new_folder(scratch) as folder, target(folder, "target", 4 * DEVICE_BYTES) as (url, _):
        with gateway(folder, f"--target={url}") as server:
            growth.fill(server, objects)
        for trial in range(trials + 1):
            began = time.monotonic()
            with gateway(folder, f"--target={url}", *(["--restore=pool"] if trial > 0 else [])) as server:
                loads.store_object(server, "small")
                times.append(time.monotonic() - began)
                if trial == 0:
                    fill_journal(server, max(1000, objects // 50))
                    before = status_of(server)
                elif status_of(server)["objects"] < before["objects"]:
                    raise Failure("the restore lost objects")
                elif trial < trials and status_of(server)["snapshot"]["taken_ms"] != before["snapshot"]["taken_ms"]:
                    raise Failure("a snapshot emptied the journal")
                os.kill(server.pid, signal.SIGKILL)
            shutil.rmtree(folder / "data")
    sizes = [before["snapshot"]["bytes"], before["devices"][0]["journal_bytes"]]
    row = [
        f"{before['objects']:,}",
        *(f"{size / (1 << 20):,.0f}" for size in sizes),
        f"{statistics.median(times[1:]):.1f}",
    ]
    print_table([["objects restored", "snapshot (MiB)", "journal (MiB)", "until a PUT is answered (s)"], row])
