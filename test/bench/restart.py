"""How long a gateway that was killed takes to serve again, with few objects and with many."""

import os
import signal
import statistics
import time
from contextlib import ExitStack
from pathlib import Path

import growth
import loads
from servers import DEVICE_BYTES, gateway, new_folder, target

FEW_OBJECTS = 5000


def fill(folder: Path, url: str, objects: int) -> None:
    with gateway(folder, f"--target={url}") as server:
        growth.fill(server, objects)
        os.kill(server.pid, signal.SIGKILL)


def restart(folder: Path, url: str) -> float:
    began = time.monotonic()
    with gateway(folder, f"--target={url}") as server:
        loads.store_object(server, "small")
        seconds = time.monotonic() - began
        with loads.background_writes(server):  # They leave the next start a log to recover.
            time.sleep(1)
        os.kill(server.pid, signal.SIGKILL)
    return seconds


def measure(scratch: Path, most_objects: int, trials: int) -> dict[int, float]:
    """The median seconds until a PUT and a GET have been answered, by number of objects."""
    with ExitStack() as running:
        stores = {}
        for count in (FEW_OBJECTS, max(2 * FEW_OBJECTS, most_objects)):
            folder = running.enter_context(new_folder(scratch))
            url, _ = running.enter_context(target(folder, "target", DEVICE_BYTES))
            fill(folder, url, count)
            stores[count] = folder, url
        os.sync()
        rounds = [{count: restart(*store) for count, store in stores.items()} for _ in range(trials)]
    return {count: statistics.median(times[count] for times in rounds) for count in stores}
