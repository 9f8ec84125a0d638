"""Work that is done in the background, on bounded threads and queues."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from crowfly.kv._counters import log

MAX_JOBS = 1024


class Job:
    """One call's tasks, which may add more. Its future has the flags once all have ended, and never an exception."""

    def __init__(self, count: int, threads: ThreadPoolExecutor) -> None:
        self.flags = [False] * count
        self.future: Future[list[bool]] = Future()
        self.future.set_running_or_notify_cancel()  # A cancel would tell the caller that the buffers are free.
        self._threads = threads
        self._lock = threading.Lock()
        self._unfinished = 1  # Whoever made it calls release().

    def spawn(self, task: Callable[[], None]) -> None:
        with self._lock:
            self._unfinished += 1
        try:
            self._threads.submit(self._run, task)
        except RuntimeError:  # The interpreter is ending.
            self.release()

    def release(self) -> None:
        with self._lock:
            self._unfinished -= 1
            if self._unfinished:
                return
        self.future.set_result(self.flags)

    def _run(self, task: Callable[[], None]) -> None:
        try:
            task()
        except Exception:
            log.exception("a task of the cache failed, so its chunks are misses")
        finally:
            self.release()


class Queue:
    """Each kind of call has its own, so that a lookup never waits behind writes."""

    def __init__(self, name: str, threads: int) -> None:
        self._threads = ThreadPoolExecutor(threads, f"crowfly-kv-{name}")
        self._changed = threading.Condition()
        self._jobs = 0
        self._is_closed = False

    def admit(self, count: int) -> Job | None:
        """None if the queue is full."""
        with self._changed:
            if self._is_closed or self._jobs >= MAX_JOBS:
                return None
            self._jobs += 1
        job = Job(count, self._threads)
        job.future.add_done_callback(self._leave)
        return job

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.wait_for(lambda: self._jobs == 0)
        self._threads.shutdown()

    def _leave(self, _future: object) -> None:
        with self._changed:
            self._jobs -= 1
            self._changed.notify_all()
