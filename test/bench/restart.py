"""How long a gateway that was killed takes to serve again, with few objects and with many."""

import os
import shutil
import signal
import statistics
import time
from pathlib import Path

import loads
from servers import gateway

DEVICE = ["--embedded-size", "16GiB"]  # Sparse.


def fill(folder: Path, objects: int, scratch: Path) -> None:
    folder.mkdir()
    with gateway(folder, *DEVICE) as server:
        for number in range(objects // loads.LISTED_KEYS):
            loads.store_listed_keys(server, scratch, f"{number}")
        loads.store_object(server, "small")
        os.kill(server.pid, signal.SIGKILL)


def restart(folder: Path) -> float:
    began = time.monotonic()
    with gateway(folder, *DEVICE, has_bucket=True) as server:
        loads.store_object(server, "small")
        seconds = time.monotonic() - began
        os.kill(server.pid, signal.SIGKILL)
    return seconds


def measure(scratch: Path, most_objects: int, trials: int) -> dict[int, float]:
    """The median seconds until a PUT and a GET have been answered, by number of objects."""
    counts = [loads.LISTED_KEYS, loads.LISTED_KEYS * max(2, most_objects // loads.LISTED_KEYS)]
    folders = {count: scratch / f"restart-{count}" for count in counts}
    for count, folder in folders.items():
        fill(folder, count, scratch)
    os.sync()
    rounds = [{count: restart(folder) for count, folder in folders.items()} for _ in range(trials)]
    for folder in folders.values():
        shutil.rmtree(folder)
    return {count: statistics.median(times[count] for times in rounds) for count in counts}
