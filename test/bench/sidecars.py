"""The sidecar's local endpoint beside the gateway, and many sidecars that load one object."""

import mmap
import os
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import loads
from console import print_table, say
from servers import (
    BIN,
    BUCKET,
    DEVICE_BYTES,
    Failure,
    Server,
    announced,
    as_jbofs,
    child,
    cpu_seconds_of,
    crowfly,
    free_peer_port,
    gateway,
    new_folder,
    target,
    wait_until_idle,
)

MIB = 1 << 20
TARGETS = 6
TARGET_BYTES_A_SECOND = 25 * 10**6


@contextmanager
def sidecar(server: Server, log: Path, *flags: str) -> Iterator[Server]:
    """The same cluster, at the sidecar's endpoint."""
    command = [str(BIN / "crowfly-sidecar"), "--listen=127.0.0.1:0", *flags]
    with child(command, log, server.client_variables()) as process:
        yield replace(server, url=announced(r"serving S3 at ([^,\s]+)[,\s]", process, log), pid=process.pid, log=log)


def touch_free_memory(size: int) -> None:
    """A hypervisor may take back free pages. Their next use is then so slow that all caches fill at one speed."""
    with mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS) as memory:
        memory.madvise(mmap.MADV_HUGEPAGE)
        memory[:: mmap.PAGESIZE] = bytes(size // mmap.PAGESIZE)


def alternate(work: dict[str, Callable[[], float]], trials: int) -> dict[str, float]:
    figures: dict[str, list[float]] = {name: [] for name in work}
    for trial in range(trials):
        for name in list(work)[:: -1 if trial % 2 else 1]:
            os.sync()
            wait_until_idle()
            figures[name].append(work[name]())
            say(f"Trial {trial + 1} of {trials}: {name:<32} {figures[name][-1]:>9,.1f}")
    return {name: statistics.median(some) for name, some in figures.items()}


def store_random(server: Server, key: str, size: int, folder: Path) -> None:
    (folder / "object").write_bytes(b"".join(os.urandom(MIB) for _ in range(size // MIB)))
    server.crowfly("cp", folder / "object", f"s3://{BUCKET}/{key}")
    (folder / "object").unlink()


def report_endpoint(size: int, trials: int, seconds: int, scratch: Path) -> None:
    def speed(server: Server, front: Server, work: str, connections: int) -> float:
        flags = ["--path=gateway", f"--concurrency={connections}", *["--existing"] * (work == "get")]
        with loads.background_writes(server):
            return loads.megabytes_a_second(loads.bench(front, work, f"{work}/", seconds, *flags))

    table = [["plain S3, 32 MiB (MB/s)", "gateway", "local endpoint", "ratio", "from its cache"]]
    with new_folder(scratch) as folder, crowfly(folder / "server", DEVICE_BYTES) as server, ExitStack() as running:
        for number in range(max(size // loads.OBJECT_BYTES["large"], 2)):
            store_random(server, f"get/{number}", loads.OBJECT_BYTES["large"], folder)
        # The first cache is smaller than an object, so that it is always being filled, and never hit.
        fronts = {"gateway": server} | {
            name: running.enter_context(
                sidecar(server, folder / f"{name}.log", "--socket=off", f"--cache-memory={room}")
            )
            for name, room in (("cold", 24 * MIB), ("warm", 2 * size + 64 * MIB))
        }
        speed(server, fronts["warm"], "get", 1)
        for work, connections in (("get", 1), ("get", loads.LARGE_CONNECTIONS), ("put", loads.LARGE_CONNECTIONS)):
            wanted = {name: front for name, front in fronts.items() if work == "get" or name != "warm"}
            found = alternate(
                {name: partial(speed, server, one, work, connections) for name, one in wanted.items()}, trials
            )
            cells = [f"{found['gateway']:,.0f}", f"{found['cold']:,.0f}", f"{found['cold'] / found['gateway']:.2f}×"]
            table.append(
                [f"{work.upper()}, {connections} at once", *cells, f"{found['warm']:,.0f}" if "warm" in found else ""]
            )
    print_table(table)


def proc_field(pid: int, file: str, name: str) -> int:
    return int(re.findall(rf"{name}:\s+(\d+)", Path(f"/proc/{pid}/{file}").read_text())[0])


@dataclass(frozen=True)
class Loading:
    seconds: float
    cpu_seconds: float  # Of all the sidecars.
    peak_bytes: int  # Of the largest.


def load_together(server: Server, nodes: int, cache_bytes: int, has_peers: bool, folder: Path) -> Loading:
    """Each node is a new sidecar and one SDK client."""
    port = free_peer_port()
    addresses = [f"127.0.1.{number + 1}:{port}" for number in range(nodes)]
    with ExitStack() as running:
        sockets = running.enter_context(tempfile.TemporaryDirectory())  # Their paths must be short.
        pids = []
        for number, address in enumerate(addresses):
            flags = [f"--socket={sockets}/{number}", f"--cache-memory={cache_bytes}"]
            flags += [f"--peer-listen={address}", f"--peer={','.join(addresses)}"] if has_peers else []
            pids.append(running.enter_context(sidecar(server, folder / f"sidecar-{number}.log", *flags)).pid)
        with loads.background_writes(server):
            touch_free_memory(nodes * cache_bytes)
            began = time.monotonic()
            readers = [
                running.enter_context(
                    subprocess.Popen(
                        [BIN / "crowfly", "cat", f"s3://{BUCKET}/model", "--path=direct"],
                        env=server.client_variables() | {"CROWFLY_SIDECAR_SOCKET": f"{sockets}/{number}"},
                        stdout=subprocess.DEVNULL,
                    )
                )
                for number in range(nodes)
            ]
            if failed := sum(reader.wait() != 0 for reader in readers):
                raise Failure(f"{failed} of the nodes could not read the object")
            seconds = time.monotonic() - began
        peak_kib = max(proc_field(pid, "status", "VmHWM") for pid in pids)
        return Loading(seconds, sum(map(cpu_seconds_of, pids)), peak_kib << 10)


def report_crowd(nodes: int, size: int, trials: int, scratch: Path) -> None:
    with new_folder(scratch) as folder, ExitStack() as running:
        targets = [
            running.enter_context(target(folder, f"t{number}", DEVICE_BYTES, rate=TARGET_BYTES_A_SECOND))
            for number in range(TARGETS)
        ]
        server = running.enter_context(gateway(folder, *as_jbofs([url for url, _ in targets]), "--redundancy=ec:4+2"))
        store_random(server, "model", size, folder)
        read: dict[bool, list[int]] = {False: [], True: []}
        loadings: dict[bool, list[Loading]] = {False: [], True: []}

        def trial(has_peers: bool) -> float:
            # By the kernel's count of what the targets read from their files.
            before = sum(proc_field(process.pid, "io", "rchar") for _, process in targets)
            loadings[has_peers].append(load_together(server, nodes, size, has_peers, folder))
            read[has_peers].append(sum(proc_field(process.pid, "io", "rchar") for _, process in targets) - before)
            return loadings[has_peers][-1].seconds

        cases = {"without peers": False, "with peers": True}
        seconds = alternate({name: partial(trial, has_peers) for name, has_peers in cases.items()}, trials)
    columns = ["seconds", "sooner", "read from the targets", "sidecars' CPU for a GB (s)", "MiB beyond the cache"]
    table = [[f"{nodes} sidecars load {size // MIB:,} MiB", *columns]]
    for name, has_peers in cases.items():
        sooner, times = seconds["without peers"] / seconds[name], statistics.median(read[has_peers]) / size
        cpu = statistics.median(one.cpu_seconds for one in loadings[has_peers]) / (nodes * size / 1e9)
        beyond = (max(one.peak_bytes for one in loadings[has_peers]) - size) / MIB
        table.append(
            [name, f"{seconds[name]:.1f}", f"{sooner:.1f}×", f"{times:.2f} × its size", f"{cpu:.2f}", f"{beyond:.0f}"]
        )
    print_table(table)
