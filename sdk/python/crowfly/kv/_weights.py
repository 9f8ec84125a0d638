"""Names for the weights that a process has loaded, which differ whenever the weights do."""

import fcntl
import hashlib
import json
import os
import re
import stat
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from crowfly.kv._digest import digest

_SLICE_BYTES = 256 << 20
_READ_BYTES = 1 << 20
_MAX_THREADS = 16
_TICK_S = 0.01  # Of the clock that dates files.
_NOT_OF_THE_MODEL = (".md", ".log")


class UnknownWeightsError(ValueError):
    """There is no telling which weights were loaded, so a cached chunk might be another model's."""


def is_commit(revision: str | None) -> bool:
    return re.fullmatch("[0-9a-f]{40}", revision or "") is not None


def is_from_crowfly(model: str) -> bool:
    """Crowfly's loader names the folder of a model's config after a digest of that config and the weights."""
    return re.fullmatch("crowfly-[0-9a-f]{32}", Path(model).name) is not None


def weights_digest(model: str | os.PathLike[str]) -> str:
    """Of every byte of the model that this process has loaded from a folder or a file, wherever that is.

    Raises UnknownWeightsError if the files have changed since the process started: it may have loaded the old ones.
    """
    path = Path(model).absolute()
    try:
        files = _files_of(path)
        check_unchanged(path, *files.values())
        signature = {name: _signature(file) for name, file in files.items()}
        result = _remembered(path, signature, partial(_hash_files, files))
        check_unchanged(path, *files.values())
    except (OSError, RuntimeError) as error:  # The second is for a loop of links.
        raise UnknownWeightsError(f"the model's files cannot be read: {error}") from None
    return result


def check_unchanged(*paths: Path) -> None:
    """That each path means what it did when this process started, and has the same contents."""
    started = _process_start()
    for path in paths:
        target = path.resolve(strict=True)
        for step in (*_steps_to(path), target):
            status = step.lstat()
            is_folder_above = stat.S_ISDIR(status.st_mode) and step != target
            if status.st_ctime > started and (not is_folder_above or _was_moved(step.resolve())):
                raise UnknownWeightsError(f"{step} has changed since this process started")


def _was_moved(folder: Path) -> bool:
    """A move sets its ctime and its parent's mtime. A new entry sets its own mtime too, and a copy-up no mtime."""
    status = folder.stat()
    return status.st_ctime_ns != status.st_mtime_ns and folder.parent.stat().st_mtime > status.st_ctime - _TICK_S


def _steps_to(path: Path) -> Iterator[Path]:
    """Each folder and link that opening the path goes through."""
    for step in (path, *path.parents):
        yield step
        if step.is_symlink():
            yield from _steps_to(step.parent / step.readlink())


def _process_start() -> float:
    ticks = int(Path("/proc/self/stat").read_text().rpartition(")")[2].split()[19]) + 1  # The kernel rounds down.
    return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + ticks / os.sysconf("SC_CLK_TCK")


def _files_of(model: Path) -> dict[str, Path]:
    """Engines look in the folder itself, and wherever an index of shards points."""
    if not model.is_dir():
        return {"": model}
    names = {file.name for file in model.iterdir() if file.is_file() and file.suffix not in _NOT_OF_THE_MODEL}
    for index in model.glob("*.index.json"):
        with suppress(ValueError, KeyError, TypeError, AttributeError):  # Then no engine can use it either.
            names.update(name for name in json.loads(index.read_bytes())["weight_map"].values() if "/" in name)
    files = {name: model / name for name in sorted(names) if not Path(name).name.startswith(".")}
    if all(name.endswith((".json", ".txt", ".py", ".model", ".jinja")) for name in files):
        raise UnknownWeightsError(f"{model} holds no weights")
    return files


def _signature(file: Path) -> tuple[int, ...]:
    status = file.stat()
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _remembered(model: Path, signature: object, compute: Callable[[], str]) -> str:
    """So that a node reads the files once, however many ranks it has and however often they restart."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_text()  # Inode numbers mean nothing on another machine.
    state = digest(signature, boot)
    with ExitStack() as opened:
        try:
            folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "crowfly/weights-digests"
            folder.mkdir(parents=True, exist_ok=True)
            note = opened.enter_context((folder / digest(str(model), os.uname().nodename)).open("a+b", buffering=0))
            fcntl.flock(note, fcntl.LOCK_EX)
            note.seek(0)
            known = re.fullmatch(f"{state} ([0-9a-f]{{32}})", note.read().decode(errors="replace"))
        except (OSError, RuntimeError):  # There is no home, or it is read-only.
            return compute()
        if known:
            return known[1]
        result = compute()
        with suppress(OSError):
            note.truncate(0)
            note.write(f"{state} {result}".encode())
        return result


def _hash_files(files: dict[str, Path]) -> str:
    with ThreadPoolExecutor(min(_MAX_THREADS, len(os.sched_getaffinity(0))), "crowfly-kv-digest") as threads:
        slices = {
            name: threads.map(partial(_hash_slice, file), range(0, file.stat().st_size, _SLICE_BYTES))
            for name, file in files.items()
        }
        return digest({name: list(hashes) for name, hashes in slices.items()})


def _hash_slice(file: Path, start: int) -> str:
    hasher = hashlib.sha256()
    with file.open("rb") as opened:
        opened.seek(start)
        while opened.tell() < start + _SLICE_BYTES and (data := opened.read(_READ_BYTES)):
            hasher.update(data)
    return hasher.hexdigest()
