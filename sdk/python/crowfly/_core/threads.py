"""Runs blocking calls for an event loop, so that cancelling a task also ends its call."""

import asyncio
import contextlib
import contextvars
import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from crowfly import _native

T = TypeVar("T")


class Threads:
    """At most `limit` threads, started as they are needed. Further calls wait their turn."""

    def __init__(self, limit: int) -> None:
        if limit < 1:
            raise ValueError(f"max_threads must be at least 1, not {limit}")
        self._limit = limit
        self._pool = ThreadPoolExecutor(limit, "crowfly-aio")
        self._process = os.getpid()

    async def run(self, function: Callable[[], T], on_cancel: Callable[[], object] | None = None) -> T:
        """Raises CancelledError only once the function has returned, and so no longer uses its buffers."""
        stop = _native.Stop()
        future = self._submit(function, stop)
        try:
            await _finished(future)
        except asyncio.CancelledError:
            stop.request()
            if on_cancel:
                on_cancel()
            future.cancel()
            await _finished_despite_cancelling(future)
            raise
        return future.result()

    async def finish(self, function: Callable[[], object]) -> None:
        """For cleaning up: the function runs to its end even if the task is cancelled."""
        future = self._submit(function, None)
        if await _finished_despite_cancelling(future):
            raise asyncio.CancelledError
        future.result()

    def release(self) -> None:
        """Lets the threads end once they are idle. A later call starts new ones."""
        idle, self._pool = self._pool, ThreadPoolExecutor(self._limit, "crowfly-aio")
        if self._process == os.getpid():
            idle.shutdown(wait=False)
        self._process = os.getpid()

    def _submit(self, function: Callable[[], T], stop: Any) -> Future[T]:
        def stoppable() -> T:
            _native.set_stop(stop)
            try:
                return function()
            finally:
                _native.set_stop(None)

        if self._process != os.getpid():
            self.release()  # The child of a fork has none of the threads.
        return self._pool.submit(contextvars.copy_context().run, stoppable)


async def _finished(future: Future[Any]) -> None:
    loop = asyncio.get_running_loop()
    ended = asyncio.Event()

    def wake(_: object) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has been closed.
            loop.call_soon_threadsafe(ended.set)

    future.add_done_callback(wake)
    await ended.wait()


async def _finished_despite_cancelling(future: Future[Any]) -> bool:
    """Returns whether the task was cancelled meanwhile."""
    was_cancelled = False
    while not future.done():
        try:
            await _finished(future)
        except asyncio.CancelledError:
            was_cancelled = True
    return was_cancelled
