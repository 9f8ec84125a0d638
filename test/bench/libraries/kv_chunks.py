"""Chunks of a KV cache, read into and written from an engine's pool, a batch at a time."""

import io
import mmap
import random
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Protocol

import boto3
from botocore.config import Config
from crowfly.kv import Cache
from obstore.store import S3Store

from libraries.trials import Line, Row, Way, Ways, WrongBytes, in_new_process
from servers import BUCKET, CACHE_BUCKET, Failure, Server

MIB = 1 << 20
LEAST_TIME_S = 0.5
MOST_BATCHES = 10


class Chunks(Protocol):
    def read(self, keys: Sequence[str], buffers: Sequence[memoryview]) -> Sequence[bytes | memoryview]: ...
    def write(self, keys: Sequence[str], buffers: Sequence[memoryview]) -> None: ...
    def find(self, keys: Sequence[str]) -> None: ...


Kind = Callable[[Server], Chunks]


class Objects(Protocol):
    """Any thread may call. Neither library hashes a body for its signature, which over HTTPS it would not."""

    def get(self, key: str) -> bytes | memoryview: ...
    def put(self, key: str, data: memoryview) -> None: ...
    def head(self, key: str) -> None: ...


class Boto3Objects:
    def __init__(self, server: Server) -> None:
        config = Config(max_pool_connections=32, s3={"payload_signing_enabled": False})
        self._s3 = boto3.client("s3", endpoint_url=server.url, config=config)

    def get(self, key: str) -> bytes:
        return bytes(self._s3.get_object(Bucket=BUCKET, Key=key)["Body"].read())

    def put(self, key: str, data: memoryview) -> None:
        self._s3.put_object(Bucket=BUCKET, Key=key, Body=io.BytesIO(data))  # It takes no memoryview.

    def head(self, key: str) -> None:
        self._s3.head_object(Bucket=BUCKET, Key=key)


class ObstoreObjects:
    def __init__(self, server: Server) -> None:
        self.store = S3Store(BUCKET, endpoint=server.url, unsigned_payload=True, client_options={"allow_http": True})

    def get(self, key: str) -> memoryview:
        return memoryview(self.store.get(key).bytes())

    def put(self, key: str, data: memoryview) -> None:
        self.store.put(key, data, use_multipart=False)

    def head(self, key: str) -> None:
        self.store.head(key)


class CrowflyChunks:
    def __init__(self, server: Server) -> None:
        self.cache = Cache(f"s3://{CACHE_BUCKET}", "bench", endpoint_url=server.url, timeout_s=60)

    def read(self, keys: Sequence[str], buffers: Sequence[memoryview]) -> Sequence[memoryview]:
        self._check(self.cache.get(keys, buffers).result())
        return buffers

    def write(self, keys: Sequence[str], buffers: Sequence[memoryview]) -> None:
        self._check(self.cache.put(keys, buffers).result())

    def find(self, keys: Sequence[str]) -> None:
        self._check(self.cache.exists(keys).result())

    def _check(self, flags: list[bool]) -> None:
        if not all(flags):
            raise Failure(f"some chunks were misses: {self.cache.stats()}")


class ThreadedChunks:
    """Neither library reads into a buffer. Without `copies`, the bytes may stay where it put them."""

    def __init__(self, kind: Callable[[Server], Objects], threads: int, server: Server, copies: bool = True) -> None:
        self._objects, self._threads, self._copies = kind(server), ThreadPoolExecutor(threads), copies

    def read(self, keys: Sequence[str], buffers: Sequence[memoryview]) -> Sequence[bytes | memoryview]:
        return list(self._threads.map(self._read_one, keys, buffers))

    def write(self, keys: Sequence[str], buffers: Sequence[memoryview]) -> None:
        list(self._threads.map(self._write_one, keys, buffers))

    def find(self, keys: Sequence[str]) -> None:
        list(self._threads.map(self._objects.head, keys))

    def _read_one(self, key: str, buffer: memoryview) -> bytes | memoryview:
        data = self._objects.get(key)
        if not self._copies:
            return data
        buffer[:] = data
        return buffer

    def _write_one(self, key: str, buffer: memoryview) -> None:
        self._objects.put(key, buffer)


class Batch:
    """Random chunks, the same in every process, and a pool that has room for them."""

    def __init__(self, chunk_bytes: int, count: int) -> None:
        self.size = chunk_bytes * count
        self.expected = [random.Random(number).randbytes(chunk_bytes) for number in range(count)]
        pool = memoryview(mmap.mmap(-1, self.size, mmap.MAP_PRIVATE))
        self.buffers = [pool[start : start + chunk_bytes] for start in range(0, self.size, chunk_bytes)]

    def keys(self, folder: str) -> list[str]:
        return [f"{folder}-{len(self.expected[0])}/{number}" for number in range(len(self.expected))]

    def fill(self) -> None:
        for buffer, chunk in zip(self.buffers, self.expected, strict=True):
            buffer[:] = chunk

    def timed_read(self, chunks: Chunks, keys: Sequence[str]) -> float:
        zeros = bytes(len(self.expected[0]))
        for buffer in self.buffers:
            buffer[:] = zeros
        started = time.perf_counter()
        found = chunks.read(keys, self.buffers)
        seconds = time.perf_counter() - started
        if any(bytes(data) != chunk for data, chunk in zip(found, self.expected, strict=True)):
            raise WrongBytes("other bytes came back")
        return seconds


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def mean_seconds(trial: Callable[[], float]) -> float:
    trial()  # Opens the connections.
    times = [trial()]
    while sum(times) < LEAST_TIME_S and len(times) < MOST_BATCHES:
        times.append(trial())
    return sum(times) / len(times)


def read_rate(chunk_bytes: int, count: int, kind: Kind, server: Server) -> float:
    batch, chunks = Batch(chunk_bytes, count), kind(server)
    return batch.size / mean_seconds(partial(batch.timed_read, chunks, batch.keys("stored"))) / 1e6


def write_rate(chunk_bytes: int, count: int, kind: Kind, server: Server) -> float:
    """Each batch has new keys, as a cache's do. In Crowfly they evict older ones; elsewhere they are deleted."""
    batch, chunks, written = Batch(chunk_bytes, count), kind(server), []
    batch.fill()

    def write() -> float:
        written.append(batch.keys(f"new-{random.SystemRandom().getrandbits(64):x}"))
        return timed(partial(chunks.write, written[-1], batch.buffers))

    seconds = mean_seconds(write)
    batch.timed_read(chunks, written[-1])
    if not isinstance(chunks, CrowflyChunks):
        store = ObstoreObjects(server).store
        store.delete([entry["path"] for entry in store.list().collect() if "new-" in entry["path"]])
    return batch.size / seconds / 1e6


def lookup_rate(count: int, kind: Kind, server: Server) -> float:
    find = partial(kind(server).find, Batch(1, count).keys("stored"))
    return count / mean_seconds(partial(timed, find))


def preparation(chunk_bytes: int, count: int) -> Callable[[Server], None]:
    def store(server: Server) -> None:
        batch = Batch(chunk_bytes, count)
        batch.fill()
        ThreadedChunks(ObstoreObjects, 4, server).write(batch.keys("stored"), batch.buffers)
        if server.name == "Crowfly":
            CrowflyChunks(server).write(batch.keys("stored"), batch.buffers)

    return cache(partial(in_new_process, store))


def peers(rate: Callable[[Kind, Server], float], reads: bool = False) -> dict[str, Ways]:
    def in_threads(kind: Callable[[Server], Objects]) -> dict[str, Way]:
        return {f"{count} threads": partial(rate, partial(ThreadedChunks, kind, count)) for count in (4, 16)}

    uncopied = {"4 threads, no copy": partial(rate, partial(ThreadedChunks, ObstoreObjects, 4, copies=False))}
    return {"boto3": in_threads(Boto3Objects), "obstore": in_threads(ObstoreObjects) | (uncopied if reads else {})}


def lookup_summary(server: Server, lookups: int) -> str:
    """A sentence on the time and the requests that Crowfly's lookup takes."""

    def measure(server: Server) -> str:
        chunks, keys = CrowflyChunks(server), Batch(1, lookups).keys("stored")
        seconds = mean_seconds(partial(timed, partial(chunks.find, keys)))
        before = chunks.cache.stats()["requests"]
        chunks.find(keys)
        requests = chunks.cache.stats()["requests"] - before
        return f"Looking up {lookups:,} KV chunks took {1000 * seconds:.1f} ms and {requests} request(s)."

    preparation(1, lookups)(server)
    return in_new_process(measure, server)


def rows(batch_mib: int, lookups: int, sizes: Sequence[int]) -> list[Row]:
    """Reads and writes of each size of chunk, and then lookups. The other libraries are boto3 and obstore."""
    made = []
    for size in sizes:
        count, name = max(1, batch_mib * MIB // size), f"{size // MIB} MiB" if size >= MIB else f"{size >> 10} KiB"
        read, write = partial(read_rate, size, count), partial(write_rate, size, count)
        reading = Line(f"Read of KV chunks of {name}", {"Cache.get": partial(read, CrowflyChunks)})
        writing = Line(f"Write of KV chunks of {name}", {"Cache.put": partial(write, CrowflyChunks)})
        made.append(Row("MB/s", [reading], peers(read, reads=True), preparation(size, count)))
        made.append(Row("MB/s", [writing], peers(write), must_sync=True))
    find = partial(lookup_rate, lookups)
    finding = Line(f"Lookup of {lookups:,} KV chunks", {"Cache.exists": partial(find, CrowflyChunks)})
    return [*made, Row("chunks/s", [finding], peers(find), preparation(1, lookups))]
