"""The local folder that stands for one version of a model, for libraries that take only a path.

It has the small files whole. Of each file of weights it has only the header, from which libraries learn the tensors'
names and dtypes. So whatever tries to read weights from it without Crowfly finds a truncated file, and never zeros.
"""

import os
import tempfile
from pathlib import Path

import crowfly
from crowfly._core.handles import Handle
from crowfly.torch._model_version import ModelVersion
from crowfly.torch._safetensors_header import parse_header, read_header_bytes

_VERSION_FILE = ".crowfly.json"
_MOST_FETCHED_BYTES = 1 << 30


def _private_folder(cache: Path) -> Path:
    """A model may bring code, so nobody else may write here, even if the cache is shared."""
    folder = cache.absolute() / f"crowfly-models-{os.geteuid()}"
    folder.mkdir(0o700, parents=True, exist_ok=True)
    status = folder.lstat()
    if status.st_uid != os.geteuid() or status.st_mode & 0o077:
        raise PermissionError(f"{folder} must be a folder that only you can use: remove it, or chmod 700 it")
    return folder


def _write(path: Path, data: bytes) -> None:
    """The file appears whole. Any other process that writes it has the same bytes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, temporary = tempfile.mkstemp(prefix=".", dir=path.parent)
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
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
    """Makes the version's folder under `cache`, or completes it. Its name is the same on every node."""
    weights = set(version.weights)
    if (size := sum(each.size for name, each in version.files.items() if name not in weights)) > _MOST_FETCHED_BYTES:
        raise ValueError(
            f"{version.url} has {size >> 20} MiB of small files beside its weights, and the limit is "
            f"{_MOST_FETCHED_BYTES >> 20} MiB: give the model a folder of its own"
        )
    folder = _private_folder(cache) / version.full_digest / f"crowfly-{version.digest}"
    if missing := [name for name in version.files if not (folder / name).exists()]:
        for name, file in version.open(client or version.new_client(), missing).items():
            data = _checked_header(file, version.url + name) if name in weights else file.read(0, file.size)
            _write(folder / name, data)
    if not (folder / _VERSION_FILE).exists():
        _write(folder / _VERSION_FILE, version.to_json())
    return folder


def version_in(folder: str | os.PathLike[str]) -> ModelVersion:
    return ModelVersion.from_json(Path(folder, _VERSION_FILE).read_bytes())
