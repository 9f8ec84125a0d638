"""The sidecar's mount, beside rclone mount and s3fs on the other servers. Every trial has a new mount."""

import mmap
import os
import random
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import loads
from console import print_table, say
from servers import BUCKET, PEERS, Failure, Server, Words, any_server, child, new_folder, while_starting
from sidecars import MIB, alternate, sidecar, touch_free_memory

RANDOM_BYTES = 256 << 10
SMALL_BYTES = 110 << 10
RCLONE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "crowfly/conda-clients/bin/rclone"

Mount = Callable[[Server, Path], AbstractContextManager[object]]
Work = Callable[[Path], Iterator[int]]  # Reads, and gives the bytes of each read.


def stamp(number: int) -> bytes:
    """Each file, and each stretch of the large one, starts with its number."""
    return number.to_bytes(8, "little")


def checked(room: mmap.mmap, count: int | None, number: int, expected: int) -> int:
    if count != expected or room[:8] != stamp(number):
        raise Failure("a mount gave other bytes than were stored")
    return count


def read_large(folder: Path, step: int, is_shuffled: bool, flags: int = 0) -> Iterator[int]:
    room = mmap.mmap(-1, step)
    with open(os.open(folder / "large", os.O_RDONLY | flags), "rb", buffering=0) as file:
        offsets = list(range(0, os.fstat(file.fileno()).st_size, step))
        if is_shuffled:
            random.Random(1).shuffle(offsets)
        for offset in offsets:
            yield checked(room, os.preadv(file.fileno(), [room], offset), offset // RANDOM_BYTES, step)


def read_small(folder: Path, is_shuffled: bool) -> Iterator[int]:
    room = mmap.mmap(-1, SMALL_BYTES + 1)
    files = sorted((folder / "small").iterdir())
    if is_shuffled:
        random.Random(1).shuffle(files)
    for path in files:
        with path.open("rb", buffering=0) as file:
            count = file.readinto(room)
        yield checked(room, count, int(path.name), SMALL_BYTES)


WORKS: dict[str, Work] = {
    "Sequential, 1 MiB at a time": partial(read_large, step=MIB, is_shuffled=False),
    "Sequential, with O_DIRECT": partial(read_large, step=MIB, is_shuffled=False, flags=os.O_DIRECT),
    "Random, 256 KiB": partial(read_large, step=RANDOM_BYTES, is_shuffled=True),
    "A folder of 110 KiB files, in order": partial(read_small, is_shuffled=False),
    "The same, shuffled": partial(read_small, is_shuffled=True),
}


def store_files(server: Server, size: int, files: int, folder: Path) -> None:
    with (folder / "large").open("wb") as large:
        large.writelines(stamp(number) + os.urandom(RANDOM_BYTES - 8) for number in range(size // RANDOM_BYTES))
    server.crowfly("cp", folder / "large", f"s3://{BUCKET}/large")
    (folder / "large").unlink()

    def store(number: int) -> None:
        loads.exchange(server, "PUT", f"small/{number:09}", stamp(number) + os.urandom(SMALL_BYTES - 8))

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(store, random.Random(2).sample(range(files), files)))


def own_mount(server: Server, folder: Path) -> AbstractContextManager[object]:
    return sidecar(server, folder.with_suffix(".log"), f"--mount=s3://{BUCKET}={folder}")


@contextmanager
def other_mount(command: Words, variables: dict[str, str], folder: Path) -> Iterator[None]:
    log = folder.with_suffix(".log")
    with child(command, log, variables) as process:
        next(_ for _ in while_starting(process, log, 0.01) if folder.is_mount())
        try:
            yield
        finally:
            subprocess.run(["fusermount3", "-uz", folder], check=True)


def rclone_mount(flags: Sequence[str], server: Server, folder: Path) -> AbstractContextManager[object]:
    remote = ["--config=", "--s3-provider=Other", "--s3-env-auth", f"--s3-endpoint={server.url}"]
    # Else it sends a HEAD for each file that it lists.
    command: Words = [
        RCLONE,
        "mount",
        f":s3:{BUCKET}",
        folder,
        *remote,
        "--use-server-modtime",
        "--no-checksum",
        *flags,
    ]
    return other_mount(command, server.client_variables(), folder)


def s3fs_mount(server: Server, folder: Path) -> AbstractContextManager[object]:
    keys = {"AWSACCESSKEYID": server.keys[0], "AWSSECRETACCESSKEY": server.keys[1]}
    options = f"url={server.url},use_path_request_style,tmpdir={folder.parent}"
    return other_mount(["s3fs", BUCKET, folder, "-f", "-o", options], server.client_variables() | keys, folder)


RIVALS: dict[str, Mount] = {
    "rclone": partial(rclone_mount, []),
    "rclone, 4 streams": partial(rclone_mount, ["--vfs-read-chunk-streams=4", "--vfs-read-chunk-size=16M"]),
    "rclone, small chunks": partial(rclone_mount, ["--vfs-read-chunk-size=256K", "--buffer-size=0"]),
    "s3fs": s3fs_mount,
}


@dataclass(frozen=True)
class Entrant:
    name: str
    server: Server
    mount: Mount
    size: int  # Of the large file.

    def speed(self, work: Work, seconds: int, scratch: Path) -> float:
        """In MB/s, until it has read everything once or the time is up. Opening and listing count."""
        with new_folder(scratch) as parent:
            (folder := parent / "mount").mkdir()
            with self.mount(self.server, folder), loads.background_writes(self.server):
                touch_free_memory(3 * self.size)
                began, total, reads = time.monotonic(), 0, work(folder)
                for count in reads:
                    total += count
                    if (elapsed := time.monotonic() - began) > seconds:
                        break
                del reads  # Which closes its file.
        return total / elapsed / 1e6


def report(kinds: Sequence[str], size: int, files: int, trials: int, seconds: int, scratch: Path) -> None:
    table = [["one reader, cold caches (MB/s)", "Crowfly", "the best other", "which", "lead"]]
    with new_folder(scratch) as folder, ExitStack() as running:
        others = []
        for kind in ["crowfly", *(kind for kind in kinds if kind in PEERS)]:
            server = running.enter_context(any_server(kind, folder / kind))
            store_files(server, size, files, folder)
            if kind in PEERS:
                others += [Entrant(f"{name}, on {server.name}", server, mount, size) for name, mount in RIVALS.items()]
            else:
                own = Entrant("Crowfly", server, own_mount, size)
        for title, work in WORKS.items():
            say(title)
            first = alternate({one.name: partial(one.speed, work, seconds, folder) for one in others}, 1)
            best = sorted(others, key=lambda one: first[one.name])[-2:]
            found = alternate({one.name: partial(one.speed, work, seconds, folder) for one in (own, *best)}, trials)
            ours = found.pop(own.name)
            rival = max(found, key=found.__getitem__, default="")
            against = [f"{found[rival]:,.0f}", rival, f"{ours / found[rival]:.1f}×"] if rival else [""] * 3
            table.append([title, f"{ours:,.0f}", *against])
    print_table(table)
