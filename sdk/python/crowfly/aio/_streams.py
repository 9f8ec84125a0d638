"""The bodies, readers, writers and iterators of crowfly.aio."""

import asyncio
import functools
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Generator, Iterable, Iterator
from typing import Any, Generic, Self, TypeVar

import crowfly
from crowfly._boto3 import responses
from crowfly._core.cuda.buffer import for_another_thread
from crowfly._core.output import warn_not_stored
from crowfly._core.threads import Threads

T = TypeVar("T")

_CHUNK_BYTES = 1 << 20  # Each read is a trip to a thread, so boto3's 1 KiB would be slow.


async def iterate(threads: Threads, start: Callable[[], Iterable[T]]) -> AsyncGenerator[T, None]:
    """Takes each step of a blocking iterator on a thread."""
    items: Iterator[T] = await threads.run(lambda: iter(start()))

    def step() -> list[T]:
        for item in items:
            return [item]
        return []

    try:
        while found := await threads.run(step):
            yield found.pop()
    finally:
        if close := getattr(items, "close", None):
            await threads.finish(close)


class _Stream(ABC):
    """Runs one call at a time, in the order in which they were made."""

    def __init__(self, threads: Threads) -> None:
        self._threads = threads
        self._turn = asyncio.Lock()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *rest: object) -> None:
        await self.close()

    @abstractmethod
    async def close(self) -> None: ...


class Body(_Stream):
    """get_object's "Body". A read that is cancelled may have taken bytes, so it closes the body."""

    def __init__(self, threads: Threads, body: responses.StreamingBody) -> None:
        super().__init__(threads)
        self._body = body
        self._closed = False

    async def read(self, amt: int | None = None) -> bytes:
        return await self._run(lambda: self._body.read(amt))

    async def readinto(self, buffer: Any) -> int:
        buffer = for_another_thread(buffer, writable=True)
        return await self._run(lambda: self._body.readinto(buffer))

    async def readline(self) -> bytes:
        return await self._run(self._body.readline)

    async def readlines(self) -> list[bytes]:
        return await self._run(self._body.readlines)

    async def iter_chunks(self, chunk_size: int = _CHUNK_BYTES) -> AsyncGenerator[bytes, None]:
        while chunk := await self.read(chunk_size):
            yield chunk

    async def iter_lines(self, chunk_size: int = _CHUNK_BYTES, keepends: bool = False) -> AsyncGenerator[bytes, None]:
        unfinished = b""
        async for chunk in self.iter_chunks(chunk_size):
            *lines, unfinished = (unfinished + chunk).splitlines(keepends=True)
            for line in lines:
                yield line.splitlines(keepends)[0]
        if unfinished:
            yield unfinished.splitlines(keepends)[0]

    def __aiter__(self) -> AsyncGenerator[bytes, None]:
        return self.iter_chunks()

    def tell(self) -> int:
        return self._body.tell()

    async def close(self) -> None:
        self._closed = True
        async with self._turn:
            await self._threads.finish(self._body.close)

    async def _run(self, function: Callable[[], T]) -> T:
        try:
            async with self._turn:
                if self._closed:
                    raise ValueError("the body has been closed, or a read of it was cancelled")
                return await self._threads.run(function)
        except asyncio.CancelledError:
            await self.close()
            raise


class Reader(_Stream):
    """crowfly.Reader, awaited. A read that is cancelled leaves the position where it was."""

    def __init__(self, threads: Threads, reader: crowfly.Reader) -> None:
        super().__init__(threads)
        self._reader = reader
        self.size = reader.size
        self.etag = reader.etag
        self.version_id = reader.version_id
        self._position = 0

    @property
    def closed(self) -> bool:
        return self._reader.closed

    def tell(self) -> int:
        return self._position

    async def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return await self._from_position(lambda: self._reader.seek(offset, whence))

    async def read(self, size: int | None = -1) -> bytes:
        return await self._from_position(lambda: self._reader.read(size))

    async def readinto(self, buffer: Any) -> int:
        buffer = for_another_thread(buffer, writable=True)
        return await self._from_position(lambda: self._reader.readinto(buffer))

    async def readline(self, size: int = -1) -> bytes:
        return await self._from_position(lambda: self._reader.readline(size))

    async def read_ranges_into(self, ranges: Iterable[tuple[int, Any]]) -> None:
        """Uses no position, so several may run at once."""
        targets = [(offset, for_another_thread(buffer, writable=True)) for offset, buffer in ranges]
        await self._threads.run(lambda: self._reader.read_ranges_into(targets))

    async def prefetch(self, offset: int, length: int) -> int:
        return await self._threads.run(lambda: self._reader.prefetch(offset, length))

    async def close(self) -> None:
        async with self._turn:
            await self._threads.finish(self._reader.close)

    async def _from_position(self, function: Callable[[], T]) -> T:
        def step() -> tuple[T, int]:
            self._reader.seek(self._position)
            return function(), self._reader.tell()

        async with self._turn:
            result, self._position = await self._threads.run(step)
        return result


class Writer(_Stream):
    """crowfly.Writer, awaited. Cancelling any of its calls aborts it, as does an exception in its `async with`."""

    def __init__(self, threads: Threads, writer: crowfly.Writer, handled_when_opened: BaseException | None) -> None:
        super().__init__(threads)
        self._writer = writer
        self._handled_when_opened = handled_when_opened
        self._written = 0
        self._is_aborted = False
        self._was_cancelled = False

    @property
    def closed(self) -> bool:
        return self._writer.closed

    def tell(self) -> int:
        return self._written

    async def write(self, buffer: Any) -> int:
        count = await self._run(functools.partial(self._writer.write, for_another_thread(buffer, writable=False)))
        self._written += count
        return count

    async def commit(self) -> dict[str, Any]:
        """If this is cancelled after the gateway was asked, the object may have been stored, whole."""
        return await self._run(self._writer.commit)

    def close(self) -> Coroutine[Any, Any, None]:
        """Commits, unless it has been committed or aborted, or an exception is being handled."""
        # Decided at the call, since shield() and wait_for() await it in another task.
        if not self.closed and (handled := sys.exception()) is not None and handled is not self._handled_when_opened:
            warn_not_stored(self._writer.name, f"it was closed during {handled!r}")
            return self.abort()
        return self._commit_and_close()

    async def _commit_and_close(self) -> None:
        # Returning quietly after a cancelled write would pass a lost object off as stored.
        if self._was_cancelled or not self._is_aborted:
            await self._run(self._writer.close)

    async def abort(self) -> None:
        self._is_aborted = True
        async with self._turn:
            await self._threads.finish(self._writer.abort)

    async def __aexit__(self, kind: type[BaseException] | None, *rest: object) -> None:
        if kind is not None:
            await self.abort()
        else:
            await self._commit_and_close()

    async def _run(self, function: Callable[[], T]) -> T:
        try:
            async with self._turn:
                if self._is_aborted:
                    raise ValueError("the writer has been aborted, or a call of it was cancelled")
                return await self._threads.run(function)
        except asyncio.CancelledError:
            self._was_cancelled = True
            await self.abort()
            raise


S = TypeVar("S", bound=_Stream)


class Opening(Generic[S]):
    """Use it in `async with`, or await it."""

    def __init__(self, open_stream: Callable[[], Awaitable[S]]) -> None:
        self._open = open_stream

    def __await__(self) -> Generator[Any, None, S]:
        return self._open().__await__()

    async def __aenter__(self) -> S:
        self._stream = await self._open()
        return self._stream

    async def __aexit__(self, *exception: Any) -> None:
        await self._stream.__aexit__(*exception)
