"""The methods of an asynchronous file system, each of which runs its blocking twin on a thread."""

import functools
import os
import sys
import threading
from collections.abc import Callable, Coroutine
from typing import Any, Self

from fsspec import AbstractFileSystem
from fsspec.asyn import AsyncFileSystem, get_loop

import crowfly.aio
from crowfly._core.cuda.buffer import for_another_thread
from crowfly._core.output import warn_not_stored
from crowfly._core.threads import Threads

_THREADS = 32


def for_other_threads(path: Any, value: Any) -> dict[Any, Any]:
    """The values that pipe() was given, by path."""
    given = path if isinstance(path, dict) else {path: value}
    return {name: for_another_thread(each, writable=False) for name, each in given.items()}


def _awaitable(method: str) -> Callable[..., Coroutine[Any, Any, Any]]:
    async def call(self: "Coroutines", /, *positional: Any, batch_size: int | None = None, **named: Any) -> Any:
        return await self._threads.run(functools.partial(getattr(self, method), *positional, **named))

    return call


class _ThreadId:
    def __get__(self, instance: object, owner: type) -> int:
        return threading.get_ident()


class Coroutines(AsyncFileSystem):  # type: ignore[misc]
    """The blocking methods need no event loop, so both kinds work on any instance, and after a fork."""

    client: "crowfly.Client"
    mirror_sync_methods = False
    # fsspec would give all threads one cached instance, and a transaction would then take other threads' files.
    _extra_tokenize_attributes = ("_thread_id",)
    _thread_id = _ThreadId()

    def __init__(self, asynchronous: bool, loop: Any, threads: int | None) -> None:
        AbstractFileSystem.__init__(self)  # AsyncFileSystem's own would start a thread.
        self.asynchronous, self.batch_size = asynchronous, None
        self._given_loop, self._threads = loop, Threads(threads or _THREADS)

    @property
    def loop(self) -> Any:
        return None if self.asynchronous else self._given_loop or get_loop()

    _cat = _awaitable("cat")
    _cat_file = _awaitable("cat_file")
    _cat_ranges = _awaitable("cat_ranges")
    _copy = _awaitable("copy")
    _cp_file = _awaitable("cp_file")
    _du = _awaitable("du")
    _exists = _awaitable("exists")
    _expand_path = _awaitable("expand_path")
    _find = _awaitable("find")
    _get = _awaitable("get")
    _get_file = _awaitable("get_file")
    _glob = _awaitable("glob")
    _info = _awaitable("info")
    _isdir = _awaitable("isdir")
    _isfile = _awaitable("isfile")
    _ls = _awaitable("ls")
    _makedirs = _awaitable("makedirs")
    _mkdir = _awaitable("mkdir")
    _mv = _mv_file = _awaitable("mv")
    _put = _awaitable("put")
    _put_file = _awaitable("put_file")
    _rm_file = _awaitable("rm_file")
    _rmdir = _awaitable("rmdir")
    _touch = _awaitable("touch")

    # zarr removes an array's path before it creates the array. As a pattern, "run[1]" would remove "run1".
    async def _rm(
        self, path: Any, recursive: bool = False, batch_size: int | None = None, *, glob: bool = False, **kwargs: Any
    ) -> None:
        await self._threads.run(lambda: self.rm(path, recursive, glob=glob, **kwargs))

    # A tensor on a GPU must be taken on the thread whose stream has made it.
    async def _pipe(self, path: Any, value: Any = None, batch_size: int | None = None, **kwargs: Any) -> None:
        values = for_other_threads(path, value)
        await self._threads.run(lambda: self.pipe(values, **kwargs))

    async def _pipe_file(self, path: Any, value: Any, mode: str = "overwrite", **kwargs: Any) -> None:
        value = for_another_thread(value, writable=False)
        await self._threads.run(lambda: self.pipe_file(path, value, mode, **kwargs))

    async def open_async(self, path: Any, mode: str = "rb", **kwargs: Any) -> "AsyncFile":
        if "b" not in mode or kwargs.get("compression"):
            raise ValueError(f"open_async takes a binary mode and no compression, so use open() for {path}")
        return AsyncFile(self._threads, await self._threads.run(lambda: self.open(path, mode, **kwargs)))

    async def set_session(self) -> crowfly.aio.Client:
        """Not needed. Programs for s3fs call it first, and close its result last."""
        return await crowfly.aio.Client(lambda: self.client, _THREADS)


class AsyncFile:
    """One task at a time may use it. A file that is being written is stored only if every call on it ends well."""

    def __init__(self, threads: Threads, file: Any) -> None:
        self._threads, self._file = threads, file
        self.path, self.mode, self.size = file.path, file.mode, getattr(file, "size", None)
        self._handled_when_opened = sys.exception()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *rest: Any) -> None:
        await (self._threads.run(self._file.close) if kind is None else self._give_up())

    @property
    def closed(self) -> bool:
        return bool(self._file.closed)

    def tell(self) -> int:
        return int(self._file.tell())

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return int(self._file.seek(offset, whence))

    async def read(self, length: int = -1) -> bytes:
        data: bytes = await self._threads.run(lambda: self._file.read(length))
        return data

    async def write(self, data: Any) -> int:
        data = for_another_thread(data, writable=False)
        try:
            return int(await self._threads.run(lambda: self._file.write(data)))
        except BaseException:
            await self._give_up()
            raise

    async def close(self) -> None:
        # The file itself cannot tell, on its other thread, that a `finally` clause is closing it.
        if (
            self.mode != "rb"
            and not self.closed
            and (handled := sys.exception()) not in (None, self._handled_when_opened)
        ):
            warn_not_stored(self._file.full_name, f"it was closed during {handled!r}")
            await self._give_up()
        await self._threads.run(self._file.close)

    async def _give_up(self) -> None:
        if self.mode != "rb":
            await self._threads.finish(self._file.discard)
        await self._threads.finish(self._file.close)
