"""crowfly.install: puts the direct path beneath the libraries of a process, each when it is imported."""

import importlib.util
import multiprocessing
import threading
from types import ModuleType
from typing import Any

from crowfly._boto3.client import Path
from crowfly._import_hook import when_imported
from crowfly._install import botocore_clients, pandas_formats, s3fs_transfers

_lock = threading.Lock()


def install(*, path: Path = "auto") -> None:
    """From now on, new boto3 S3 clients and fsspec's s3:// move bytes directly when their endpoint is a gateway.

    It also holds in this process's multiprocessing workers. `path` is as for crowfly.client, but says nothing about
    other servers. A later call only changes `path`, for the clients that are made after it.
    """
    if path not in ("auto", "direct", "gateway"):
        raise ValueError(f'path must be "auto", "direct" or "gateway", not {path!r}')
    with _lock:
        is_first, botocore_clients.path = botocore_clients.path is None, path
        # A new Process copies this from its parent, and takes it to a spawned child in its pickle.
        multiprocessing.current_process()._config["crowfly"] = _Inherited(path)  # type: ignore[attr-defined]
    if is_first:
        botocore_clients.patch()
        when_imported("s3fs", s3fs_transfers.patch)
        when_imported("fsspec", _stand_in_for_s3fs)
        when_imported("pandas.io.parquet", pandas_formats.patch_parquet)
        when_imported("pandas.io.orc", pandas_formats.patch_orc)


class _Inherited:
    """To unpickle it is to install."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        install(path=self._path)


def _stand_in_for_s3fs(fsspec: ModuleType) -> None:
    if importlib.util.find_spec("s3fs") is None:
        known = importlib.import_module("fsspec.registry").known_implementations
        for protocol in ("s3", "s3a"):
            if known[protocol]["class"].startswith("s3fs."):
                fsspec.register_implementation(protocol, "crowfly.fsspec.S3FileSystem", clobber=True)
