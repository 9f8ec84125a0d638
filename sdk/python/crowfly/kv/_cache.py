"""Batched, asynchronous lookups, reads and writes, in which every failure is a miss."""

import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Self, TypeVar

from crowfly import _native
from crowfly._core import fork
from crowfly._core.batches import MAX_KEYS
from crowfly._core.buffers import view_of
from crowfly.kv._breaker import Breaker, cause_of, is_refusal
from crowfly.kv._bucket import Bucket, Chunk, groups
from crowfly.kv._counters import Counters, Stats
from crowfly.kv._digest import digest
from crowfly.kv._jobs import Job, Queue

_MAX_KEY_BYTES = 1024
_REMEMBERED_UNREADABLE = 65536
_OUTAGES = {_native.ErrorKind.network, _native.ErrorKind.outcome_unknown, _native.ErrorKind.cancelled}

_Result = TypeVar("_Result")


class Cache:
    """Chunks of bytes under `url`, which is s3://BUCKET or s3://BUCKET/PREFIX. Any number of threads may share it.

    Caches share their chunks only if their namespaces are equal. So `namespace` must hold everything but the key that
    decides a chunk's bytes: the weights, the dtypes, the rank and so on. It may be anything that JSON can hold.

    exists(), get() and put() return at once. Each one's future gives a flag for each key, and never an exception.
    Nothing touches the buffers once it is done. A chunk's buffer is host or GPU memory, or a list of such pieces.
    """

    def __init__(
        self,
        url: str,
        namespace: object,
        *,
        endpoint_url: str | None = None,
        path: str = "direct",
        timeout_s: float = 3,
        threads: int = 4,
    ) -> None:
        """Raises ValueError if the gateway refuses the settings, but not if it is out of reach."""
        if not isinstance(url, str) or not url.startswith("s3://") or url[5:6] in ("", "/"):
            raise ValueError(f"the cache's url must be s3://BUCKET or s3://BUCKET/PREFIX, not {url!r}")
        if not namespace:
            raise ValueError("the namespace is empty: it must tell this model's chunks from every other's")
        if not isinstance(timeout_s, int | float) or not 0 < timeout_s < math.inf:
            raise ValueError(f"timeout_s must be a positive number of seconds, not {timeout_s!r}")
        if not isinstance(threads, int) or threads < 1:
            raise ValueError(f"threads must be a whole number of at least 1, not {threads!r}")
        bucket, _, prefix = url[5:].partition("/")
        self.url = url
        self._prefix = f"{prefix.rstrip('/')}/{digest(namespace)}/".lstrip("/")
        self._generation = fork.generation
        self._is_closed = False
        self._lock = threading.Lock()
        self._unreadable: dict[str, None] = {}  # The oldest first.
        self._registrations: list[_native.Registration] = []
        self._counters = Counters(url)
        self._bucket = Bucket(bucket, endpoint_url, path, timeout_s)
        self._lookups, self._gets, self._puts = (Queue(name, threads) for name in ("lookup", "get", "put"))
        probe = partial(self._bucket.look_up, [self._prefix + "probe"])
        self._breaker = Breaker(url, probe, self._counters)
        try:
            probe()
        except (_native.Error, ValueError) as error:
            if is_refusal(error):
                self.close()
                raise ValueError(f"{url} cannot be used as a KV cache: {error}") from None
            self._breaker.trip(error)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    @property
    def is_available(self) -> bool:
        """False during an outage, when every call gives misses at once."""
        return not self._breaker.is_open

    def exists(self, keys: Sequence[str]) -> Future[list[bool]]:
        """Which chunks are stored. It makes one request for each 1,000 keys."""
        chunks = [Chunk(position, key, (), 0) for position, key in enumerate(self._object_keys(keys))]
        self._counters.add(lookups=len(chunks))
        return self._submit(self._lookups, chunks, self._find)

    def get(self, keys: Sequence[str], buffers: Sequence[object]) -> Future[list[bool]]:
        """Fills each buffer with its chunk, if that is of just its size. After a miss its contents are undefined."""
        chunks = self._chunks(keys, buffers, writable=True)
        self._counters.add(gets=len(chunks))
        return self._submit(self._gets, chunks, self._start_reads)

    def put(self, keys: Sequence[str], buffers: Sequence[object], *, replace: bool = True) -> Future[list[bool]]:
        """Stores each chunk. Without `replace` it leaves one that is there, unless get() has failed to read it."""
        chunks = self._chunks(keys, buffers, writable=False)
        self._counters.add(puts=len(chunks))
        return self._submit(self._puts, chunks, partial(self._start_writes, replace))

    def register(self, pool: object) -> None:
        """Lets RDMA register host memory once, and not for each command. It must keep its pages until close()."""
        self._check_usable()
        view = view_of(pool, writable=True)
        if not isinstance(view, memoryview):
            raise TypeError("only host memory can be registered")
        try:
            self._registrations.append(_native.Registration(view))
        except _native.Error as error:
            raise ValueError(str(error)) from None

    def stats(self) -> Stats:
        stats = self._counters.stats()
        stats["requests"] = self._bucket.requests()
        return stats

    def close(self) -> None:
        """Waits for the calls that have been made, and then gives up threads, connections and registered memory."""
        self._is_closed = True
        if self._generation == fork.generation:
            for part in (self._lookups, self._gets, self._puts, self._breaker, self._bucket):
                part.close()
            self._registrations.clear()

    def _check_usable(self) -> None:
        if self._is_closed:
            raise ValueError(f"{self.url}: the cache is closed")
        if self._generation != fork.generation:
            raise ValueError(f"{self.url}: the cache was made before a fork, and only the parent may use it")

    def _object_keys(self, keys: Sequence[str]) -> list[str]:
        self._check_usable()
        if isinstance(keys, str | bytes):
            raise TypeError("keys must be a sequence of keys, not one key")
        room = _MAX_KEY_BYTES - len(self._prefix.encode())
        for key in keys:
            if not isinstance(key, str):
                raise TypeError(f"a key must be a str, not {type(key).__name__}")
            if not 0 < len(key.encode()) <= room or not key.isprintable():
                raise ValueError(f"a key must be from 1 to {room} bytes of printable text, not {key!r}")
        return [self._prefix + key for key in keys]

    def _chunks(self, keys: Sequence[str], buffers: Sequence[object], writable: bool) -> list[Chunk]:
        object_keys = self._object_keys(keys)
        if len(keys) != len(buffers):
            raise ValueError(f"there are {len(keys)} keys, but {len(buffers)} buffers")
        chunks = []
        for position, (key, buffer) in enumerate(zip(object_keys, buffers, strict=True)):
            pieces = [view_of(piece, writable) for piece in (buffer if isinstance(buffer, list | tuple) else [buffer])]
            chunks.append(Chunk(position, key, pieces, sum(piece.nbytes for piece in pieces)))
        return chunks

    def _submit(
        self, queue: Queue, chunks: list[Chunk], task: Callable[[Job, list[Chunk]], None]
    ) -> Future[list[bool]]:
        job = queue.admit(len(chunks)) if self.is_available else None
        if job is None:
            self._counters.add(skipped=len(chunks))
            misses: Future[list[bool]] = Future()
            misses.set_result([False] * len(chunks))
            return misses
        for start in range(0, len(chunks), MAX_KEYS):
            job.spawn(partial(task, job, chunks[start : start + MAX_KEYS]))
        job.release()
        return job.future

    def _attempt(self, chunks: list[Chunk], call: Callable[[], _Result], is_lookup: bool = False) -> _Result | None:
        if not self.is_available:
            self._counters.add(skipped=len(chunks))
            return None
        try:
            return call()
        except (_native.Error, RuntimeError, ValueError) as error:  # The other two are the GPU driver's.
            self._counters.add(errors=1)
            if is_lookup or _is_outage(error):
                self._breaker.trip(error)
            else:
                self._counters.warn_once(_kind_of(error), f"a transfer failed: {cause_of(error)}")
            return None

    def _look_up(self, chunks: list[Chunk]) -> tuple[_native.Batch, list[int]] | None:
        batch = self._attempt(chunks, partial(self._bucket.look_up, [chunk.key for chunk in chunks]), is_lookup=True)
        return None if batch is None else (batch, batch.keys_and_sizes()[1])

    def _find(self, job: Job, chunks: list[Chunk]) -> None:
        if found := self._look_up(chunks):
            for chunk, size in zip(chunks, found[1], strict=True):
                job.flags[chunk.position] = size >= 0
            self._counters.add(lookup_hits=sum(size >= 0 for size in found[1]))

    def _start_reads(self, job: Job, chunks: list[Chunk]) -> None:
        if not (found := self._look_up(chunks)):
            return
        batch, sizes = found
        present = []
        for chunk, size in zip(chunks, sizes, strict=True):
            if size == chunk.size:
                present.append(chunk)
            elif size >= 0:
                self._note_unreadable(chunk, "size", f"{chunk.key} has {size} bytes, but its buffer has {chunk.size}")
        for group in groups(present, writing=False):
            job.spawn(partial(self._read, job, batch, chunks[0].position, group))

    def _read(self, job: Job, batch: _native.Batch, first: int, group: list[Chunk]) -> None:
        if (errors := self._attempt(group, partial(self._bucket.read, batch, first, group))) is None:
            return
        for chunk, error in zip(group, errors, strict=True):
            if error is None:
                job.flags[chunk.position] = True
            elif _is_outage(error):
                self._breaker.trip(error)
                self._distrust(chunk)  # Its device may never answer again.
            else:
                self._note_unreadable(chunk, _kind_of(error), cause_of(error))
        hits = [chunk.size for chunk in group if job.flags[chunk.position]]
        self._counters.add(get_hits=len(hits), read_bytes=sum(hits), errors=len(hits) < len(group))

    def _note_unreadable(self, chunk: Chunk, kind: str, cause: str) -> None:
        self._counters.add(unreadable=1)
        self._counters.warn_once(f"unreadable {kind}", f"a chunk cannot be read, so it is a miss: {cause}")
        self._distrust(chunk)

    def _distrust(self, chunk: Chunk) -> None:
        with self._lock:
            self._unreadable[chunk.key] = None
            if len(self._unreadable) > _REMEMBERED_UNREADABLE:
                del self._unreadable[next(iter(self._unreadable))]

    def _start_writes(self, replace: bool, job: Job, chunks: list[Chunk]) -> None:
        if not replace:
            if not (found := self._look_up(chunks)):
                return
            for chunk, size in zip(chunks, found[1], strict=True):
                job.flags[chunk.position] = size == chunk.size and chunk.key not in self._unreadable
        for group in groups([chunk for chunk in chunks if not job.flags[chunk.position]], writing=True):
            job.spawn(partial(self._write, job, group))

    def _write(self, job: Job, group: list[Chunk]) -> None:
        def write() -> None:
            self._bucket.write(group)
            with self._lock:
                for chunk in group:
                    self._unreadable.pop(chunk.key, None)
                    job.flags[chunk.position] = True
            self._counters.add(stored=len(group), written_bytes=sum(chunk.size for chunk in group))

        self._attempt(group, write)


def _is_outage(error: Exception) -> bool:
    return isinstance(error, _native.Error) and error.kind in _OUTAGES


def _kind_of(error: Exception) -> str:
    return f"{error.kind.name} {error.code}" if isinstance(error, _native.Error) else type(error).__name__
