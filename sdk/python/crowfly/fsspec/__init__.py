"""An fsspec file system on the direct path, for URLs such as crowfly://bucket/key."""

import io
import os
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from fsspec.callbacks import DEFAULT_CALLBACK
from fsspec.compression import compr
from fsspec.core import get_compression
from fsspec.registry import register_implementation
from fsspec.spec import make_instance
from fsspec.utils import isfilelike

import crowfly
from crowfly._core.buffers import view_of
from crowfly._install import botocore_clients
from crowfly.fsspec._coroutines import for_other_threads
from crowfly.fsspec._files import CHUNK_BYTES, CompressedFile, ReadFile, WriteFile
from crowfly.fsspec._names import Names, Path, Paths, each_of, s3_arguments
from crowfly.fsspec._options import client_from
from crowfly.fsspec._parallel import for_each
from crowfly.fsspec._reads import download, read_each, read_spans, replacing
from crowfly.fsspec._requests import Requests
from crowfly.fsspec._selection import (
    Pair,
    is_directory,
    local_path,
    pair_up,
    refuse_clashes,
    refuse_escapes,
    select_local,
)
from crowfly.fsspec._transaction import FileTransaction
from crowfly.fsspec._tree import path_of

__all__ = ["CrowflyFileSystem", "S3FileSystem"]

_WRITE_MODES = {"overwrite": "wb", "create": "xb"}
_NOT_THE_CLIENTS = ("s3_additional_kwargs", "requester_pays", "version_aware", "max_concurrency", "asynchronous")


class CrowflyFileSystem(Names):
    """Takes crowfly.client's arguments, or a client of its as `client`.

    It also takes s3fs's options. Calls that write take put_object's arguments, such as ContentType. Listings are never
    cached. Each method has a coroutine, such as _cat_file for cat_file.
    """

    protocol: str | tuple[str, ...] = "crowfly"
    transaction_type = FileTransaction

    _new_client: Any = staticmethod(crowfly.client)

    def __init__(
        self,
        *,
        s3_additional_kwargs: dict[str, Any] | None = None,
        requester_pays: bool = False,
        version_aware: bool = False,
        max_concurrency: int | None = None,
        asynchronous: bool = False,
        loop: Any = None,
        **storage_options: Any,
    ) -> None:
        if max_concurrency is not None and max_concurrency < 1:
            raise ValueError(f"max_concurrency must be at least 1, not {max_concurrency}")
        defaults = s3_arguments({"s3_additional_kwargs": s3_additional_kwargs, "requester_pays": requester_pays})
        requests = Requests(client_from(storage_options, self._new_client), defaults, bool(version_aware))
        super().__init__(requests, asynchronous, loop, max_concurrency)

    def __reduce__(self) -> Any:
        # A session cannot be pickled, but the client that came from it can.
        options = self.storage_options
        if options.get("session") is not None:
            options = {name: options[name] for name in _NOT_THE_CLIENTS if name in options} | {"client": self.client}
        return make_instance, (type(self), (), options)

    def open(
        self,
        path: Path,
        mode: str = "rb",
        block_size: int | None = None,
        cache_options: dict[str, Any] | None = None,
        compression: str | None = None,
        **kwargs: Any,
    ) -> Any:
        path = path_of(path)
        text = {name: kwargs.pop(name) for name in ("encoding", "errors", "newline") if name in kwargs}
        binary_mode = mode.replace("t", "").replace("b", "") + "b"
        compress = compr[get_compression(path, compression)]
        autocommit = kwargs.pop("autocommit", not self._intrans)
        file = self._open(path, binary_mode, block_size, autocommit, cache_options, **kwargs)
        if binary_mode != "rb" and not autocommit and self._intrans:
            self.transaction.files.append(file)
        try:
            if (wrapped := compress(file, mode=mode[0])) is not file:
                file = wrapped if binary_mode == "rb" else CompressedFile(file, wrapped)
            return file if "b" in mode else io.TextIOWrapper(file, **text)
        except BaseException:
            if binary_mode != "rb":
                file.discard()
            raise

    def _open(
        self,
        path: Path,
        mode: str = "rb",
        block_size: int | None = None,
        autocommit: bool = True,
        cache_options: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> Any:
        if mode == "rb":
            _refuse_s3_arguments(kwargs)
            return ReadFile(self, path_of(path), block_size=block_size, cache_options=cache_options, **kwargs)
        if mode not in ("wb", "ab", "xb"):
            raise ValueError(f"an object can be opened with r, w, a or x, but not with {mode!r}")
        return WriteFile(self, path_of(path), mode, autocommit, s3_arguments(kwargs))

    def cat_file(self, path: Path, start: int | None = None, end: int | None = None, **kwargs: Any) -> bytes:
        _refuse_s3_arguments(kwargs)
        return read_spans(self._requests, path_of(path), [(start, end)], kwargs.get("version_id"))[0]

    def cat(self, path: Paths, recursive: bool = False, on_error: str = "raise", **kwargs: Any) -> Any:
        _refuse_s3_arguments(kwargs)
        named = each_of(path)
        if isinstance(named, str) and not recursive:
            try:
                return self.cat_file(named, **kwargs)
            except FileNotFoundError:
                if not self._selector(False, None)(named).is_pattern:
                    raise
        entries = self._entries(named, recursive, kwargs.get("maxdepth"))
        paths = sorted(name for name, info in entries.items() if not is_directory(info))
        if paths == [named]:
            return self.cat_file(paths[0], **kwargs)
        span = kwargs.get("start"), kwargs.get("end")
        if span == (None, None) and not kwargs.get("version_id"):
            results: Iterable[Any] = read_each(self._requests, paths)
        else:
            results = self.cat_ranges(paths, *span, version_id=kwargs.get("version_id"))
        found = {}
        for name, result in zip(paths, results, strict=True):
            if isinstance(result, OSError) and on_error == "raise":
                raise result
            if not isinstance(result, OSError) or on_error == "return":
                found[name] = result
        return found

    def cat_ranges(
        self,
        paths: list[Any],
        starts: Any,
        ends: Any,
        max_gap: int | None = None,
        on_error: str = "return",
        **kwargs: Any,
    ) -> list[Any]:
        _refuse_s3_arguments(kwargs)
        if not isinstance(paths, list):
            raise TypeError("cat_ranges takes a list of paths")
        starts, ends = (list(each) if hasattr(each, "__len__") else [each] * len(paths) for each in (starts, ends))
        if not len(paths) == len(starts) == len(ends):
            raise ValueError(f"there are {len(paths)} paths, {len(starts)} starts and {len(ends)} ends")
        places = defaultdict(list)
        for index, path in enumerate(paths):
            places[path_of(path)].append(index)
        results: list[Any] = [None] * len(paths)

        def read(path: str) -> None:
            found: list[Any]
            try:
                spans = [(starts[index], ends[index]) for index in places[path]]
                found = read_spans(self._requests, path, spans, kwargs.get("version_id"))
            except OSError as error:
                if on_error != "return":
                    raise
                found = [error] * len(places[path])
            for index, result in zip(places[path], found, strict=True):
                results[index] = result

        for_each(read, places, self._most_threads)
        return results

    def pipe_file(self, path: Path, value: Any, mode: str = "overwrite", **kwargs: Any) -> None:
        view = view_of(value, writable=False)
        with self.open(path, _WRITE_MODES[mode], ContentLength=view.nbytes, **s3_arguments(kwargs)) as file:
            file.write(view)

    def pipe(self, path: Path | dict[Any, Any], value: Any = None, **kwargs: Any) -> None:
        values = for_other_threads(path, value)
        for_each(lambda name: self.pipe_file(name, values[name], **kwargs), values, self._most_threads)

    def get_file(
        self, rpath: Path, lpath: Any = None, callback: Any = DEFAULT_CALLBACK, outfile: Any = None, **kwargs: Any
    ) -> None:
        _refuse_s3_arguments(kwargs)
        path, version_id = path_of(rpath), kwargs.get("version_id")
        if outfile is not None or isfilelike(lpath):
            download(self._requests, path, lpath if outfile is None else outfile, callback, version_id)
            return
        lpath = local_path(lpath)
        if path.endswith("/") and not self.isfile(path) and self.isdir(path):
            os.makedirs(lpath, exist_ok=True)
            return
        try:
            with replacing(lpath) as output:
                download(self._requests, path, output, callback, version_id)
        except (FileNotFoundError, IsADirectoryError):
            if self.isfile(path) or not self.isdir(path):
                raise
            os.makedirs(lpath, exist_ok=True)

    def get(
        self,
        rpath: Paths,
        lpath: Paths,
        recursive: bool = False,
        callback: Any = DEFAULT_CALLBACK,
        maxdepth: int | None = None,
        **kwargs: Any,
    ) -> None:
        _refuse_s3_arguments(kwargs)
        destination, select = each_of(lpath, local_path), self._selector(recursive, maxdepth)
        pairs = pair_up(each_of(rpath), destination, select, os.path.isdir, recursive=recursive, depth=maxdepth)
        if isinstance(destination, str):
            refuse_escapes(pairs, destination)
        refuse_clashes(pairs, os.path.normpath)
        callback.set_size(len(pairs))
        small, others = [], []
        for pair in pairs:
            if is_directory(pair.info):
                os.makedirs(pair.destination, exist_ok=True)
                callback.relative_update(1)
            elif pair.info and pair.info["size"] <= CHUNK_BYTES and "version_id" not in kwargs:
                small.append(pair)
            else:
                others.append(pair)
        for pair, body in zip(small, read_each(self._requests, [pair.source for pair in small]), strict=True):
            if isinstance(body, OSError):
                raise body
            with callback.branched(pair.source, pair.destination) as child, replacing(pair.destination) as output:
                child.set_size(len(body))
                child.relative_update(output.write(body))
            callback.relative_update(1)
        self._transfer(self.get_file, others, callback, kwargs)

    def put_file(
        self, lpath: Path, rpath: Path, callback: Any = DEFAULT_CALLBACK, mode: str = "overwrite", **kwargs: Any
    ) -> None:
        lpath = local_path(lpath)
        if os.path.isdir(lpath):
            return
        with open(lpath, "rb") as source:
            # A pipe, or a file in /proc, says that it is empty.
            size = os.fstat(source.fileno()).st_size or None
            callback.set_size(size)
            with self.open(rpath, _WRITE_MODES[mode], ContentLength=size, **s3_arguments(kwargs)) as file:
                while chunk := source.read(CHUNK_BYTES):
                    callback.relative_update(file.write(chunk))

    def put(
        self,
        lpath: Paths,
        rpath: Paths,
        recursive: bool = False,
        callback: Any = DEFAULT_CALLBACK,
        maxdepth: int | None = None,
        **kwargs: Any,
    ) -> None:
        pairs = pair_up(
            each_of(lpath, local_path),
            each_of(rpath),
            lambda path: select_local(path, recursive, maxdepth),
            self.isdir,
            recursive=recursive,
            depth=maxdepth,
        )
        pairs = [pair for pair in pairs if not is_directory(pair.info)]
        refuse_clashes(pairs)
        callback.set_size(len(pairs))
        self._transfer(self.put_file, pairs, callback, kwargs)

    def _transfer(self, move: Any, pairs: list[Pair], callback: Any, options: dict[str, Any]) -> None:
        def transfer(pair: Pair) -> None:
            with callback.branched(pair.source, pair.destination) as child:
                move(pair.source, pair.destination, callback=child, **options)

        for_each(transfer, pairs, self._most_threads, lambda: callback.relative_update(1))


class S3FileSystem(CrowflyFileSystem):
    """What crowfly.install() gives s3:// URLs if s3fs is not installed. fsspec's settings for "s3" apply to it."""

    protocol = "s3", "s3a"
    _new_client = staticmethod(botocore_clients.for_any_server)

    def ls(self, path: Path, detail: bool = False, **kwargs: Any) -> list[Any]:
        """As in s3fs, it gives only names by default."""
        return super().ls(path, detail, **kwargs)


# The package's entry point does this too, but only where it was installed.
register_implementation("crowfly", CrowflyFileSystem, clobber=True)


def _refuse_s3_arguments(options: dict[str, Any]) -> None:
    if names := s3_arguments(options):
        remedy = "a read takes version_id, and the rest from the file system's s3_additional_kwargs"
        raise TypeError(f"a read cannot be given {', '.join(names)}: {remedy}")
