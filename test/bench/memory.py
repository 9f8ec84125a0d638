"""Peak memory of the gateway and the client while one large object moves."""

import json
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import loads
from servers import BUCKET, Failure, Server, crowfly

SPARE_BYTES = 1 << 30


@dataclass(frozen=True)
class Peak:
    transfer: str
    gateway_mib: float
    client_mib: float


def watch(server: Server, path: str, source: str | Path, destination: str, size: int, report: Path) -> Peak:
    process = Path(f"/proc/{server.pid}")
    (process / "clear_refs").write_text("5")  # Resets its peak.
    # The peak that wait4 gives counts the parent's pages from before exec, so the parent must be small.
    time = ["/usr/bin/time", "--format=%M", f"--output={report}"]
    with loads.background_writes(server):
        copied = json.loads(server.crowfly("cp", source, destination, "--json", f"--path={path}", wrapper=time))
    if (copied["bytes"], copied["path"]) != (size, path):
        raise Failure(f"expected {size} bytes on the path {path}: {copied}")
    gateway_kib = re.findall(r"VmHWM:\s*(\d+)", (process / "status").read_text())[0]
    return Peak(f"{copied['action']}, {path}", int(gateway_kib) / 1024, int(report.read_text()) / 1024)


def measure(scratch: Path, size: int) -> Iterator[Peak]:
    if shutil.disk_usage(scratch).free < size + SPARE_BYTES:
        raise Failure(f"the memory row needs {(size + SPARE_BYTES) >> 20} MiB free; choose another --folder")
    source, url = scratch / "sparse", f"s3://{BUCKET}/huge"
    with source.open("wb") as file:
        file.truncate(size)
    for path in ("direct", "gateway"):
        folder = scratch / f"memory-{path}"
        with crowfly(folder, size + SPARE_BYTES) as server:
            yield watch(server, path, source, url, size, folder / "peak")
            yield watch(server, path, url, "/dev/null", size, folder / "peak")
        shutil.rmtree(folder)
