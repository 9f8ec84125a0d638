"""The local folder that stands for one version of a model, for libraries that take only a path.

It has the other files whole. Of each file of weights it has only the header, from which libraries learn the tensors'
names and dtypes. So whatever tries to read weights from it without Crowfly finds a truncated file, and never zeros.

Libraries hand its path to users, who may save into it. So each file's date is set to a stamp of the object that it is a
copy of. Any write changes that date, and a file without the right stamp is not trusted.
"""

import hashlib
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import crowfly
from crowfly._core.connection import log
from crowfly._core.handles import Handle
from crowfly.torch._location import Listed
from crowfly.torch._model_version import ModelVersion
from crowfly.torch._safetensors_header import parse_header, read_header_bytes

_VERSION_FILE = ".crowfly.json"
_MOST_FETCHED_BYTES = 4 << 30
_PIECE_BYTES = 16 << 20
_STAMPS_S = range(1_000_000_000, 1_500_000_000, 2)  # Long past, and coarse enough for any file system.


def _private_folder(cache: Path) -> Path:
    """A model may bring code, so nobody else may write here, even if the cache is shared."""
    folder = cache.absolute() / f"crowfly-models-{os.geteuid()}"
    folder.mkdir(0o700, parents=True, exist_ok=True)
    status = folder.lstat()
    if status.st_uid != os.geteuid() or status.st_mode & 0o077:
        raise PermissionError(f"{folder} must be a folder that only you can use: remove it, or chmod 700 it")
    return folder


def _stamp_s(listed: Listed) -> int:
    return _STAMPS_S[int.from_bytes(hashlib.sha256(repr(tuple(listed)).encode()).digest(), "big") % len(_STAMPS_S)]


def _date_s(path: Path) -> float | None:
    try:
        return path.lstat().st_mtime
    except FileNotFoundError:
        return None


def _set_aside_changes(folder: Path, version: ModelVersion) -> None:
    """What a user wrote may be their only copy, so it is kept, beside the folder."""
    aside = None
    for path in list(folder.rglob("*")):
        name = path.relative_to(folder)
        if path.name.startswith(".") or "__pycache__" in name.parts or path.is_dir() or not (date_s := _date_s(path)):
            continue
        if str(name) not in version.files or date_s >= _STAMPS_S.stop:
            if aside is None:
                aside = Path(tempfile.mkdtemp(prefix="changed-", dir=folder.parent))
                log.warning("the local copy of %s was changed, so the changes are moved to %s", version.url, aside)
            (aside / name).parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileNotFoundError):
                path.rename(aside / name)


def _pieces_of(file: Handle) -> Iterator[bytes]:
    return (file.read(start, min(_PIECE_BYTES, file.size - start)) for start in range(0, file.size, _PIECE_BYTES))


def _write(path: Path, pieces: Iterable[bytes], stamp_s: int = _STAMPS_S.start) -> None:
    """The file appears whole. Any other process that writes it has the same bytes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, temporary = tempfile.mkstemp(prefix=".", dir=path.parent)
    try:
        with open(descriptor, "wb") as file:
            file.writelines(pieces)
            file.flush()
            os.fsync(descriptor)
        os.utime(temporary, (stamp_s, stamp_s))
        os.replace(temporary, path)
    except BaseException:
        os.unlink(temporary)
        raise


def _checked_header(file: Handle, url: str) -> bytes:
    try:
        parse_header(header := read_header_bytes(file), file.size)
    except ValueError as error:
        raise ValueError(f"cannot load {url} as safetensors: {error}") from error
    return header


def fetch_folder(version: ModelVersion, cache: Path, client: crowfly.Client | None = None) -> Path:
    """Makes the version's folder under `cache`, or repairs it. Its name is the same on every node."""
    weights = set(version.weights)
    sizes = {name: listed.size for name, listed in version.files.items() if name not in weights}
    if (size := sum(sizes.values())) > _MOST_FETCHED_BYTES:
        raise ValueError(
            f"{version.url} has {size >> 20} MiB of files that a library may need on the local disk, and the limit is "
            f"{_MOST_FETCHED_BYTES >> 20} MiB. The largest is {max(sizes, key=sizes.__getitem__)}: move it to another "
            "folder if the model does not need it, or else load a local copy of the model"
        )
    folder = _private_folder(cache) / version.full_digest / f"crowfly-{version.digest}"
    _set_aside_changes(folder, version)
    if missing := [name for name, listed in version.files.items() if _date_s(folder / name) != _stamp_s(listed)]:
        for name, file in version.open(client or version.new_client(), missing).items():
            pieces = [_checked_header(file, version.url + name)] if name in weights else _pieces_of(file)
            _write(folder / name, pieces, _stamp_s(Listed(file.size, file.etag)))
    if _date_s(folder / _VERSION_FILE) != _STAMPS_S.start:
        _write(folder / _VERSION_FILE, [version.to_json()])
    return folder


def version_in(folder: str | os.PathLike[str]) -> ModelVersion:
    return ModelVersion.from_json(Path(folder, _VERSION_FILE).read_bytes())
