"""Runs one call for each of many files, a few at a time."""

from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from crowfly import _native

_THREADS = 8
_QUEUED = 256

Item = TypeVar("Item")


def for_each(
    call: Callable[[Item], object], items: Iterable[Item], limit: int | None, done: Callable[[], object] = lambda: None
) -> None:
    """`done` runs on this thread, once for each item. An error or Ctrl-C stops the other calls, and waits for them."""
    items = list(items)
    if len(items) == 1:
        call(items[0])
        done()
        return
    stop = _native.Stop()
    running: deque[Future[object]] = deque()
    with ThreadPoolExecutor(limit or _THREADS, "crowfly-fsspec", _native.set_stop, (stop,)) as threads:
        try:
            for item in items:
                if len(running) == _QUEUED:
                    running.popleft().result()
                    done()
                running.append(threads.submit(call, item))
            while running:
                running.popleft().result()
                done()
        except BaseException:
            threads.shutdown(wait=False, cancel_futures=True)
            stop.request()
            raise
