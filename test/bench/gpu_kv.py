"""Measures the KV cache's get and put with chunks on a GPU and in pinned host memory, beside a plain pinned copy."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import torch
from crowfly.kv import Cache

from console import print_table, say
from servers import CACHE_BUCKET, Failure, Server

CHUNK_BYTES = (512 << 10, 6 << 20, 32 << 20)

Trial = Callable[[], float]  # Gives seconds.
Timer = Callable[[Callable[[], object]], float]
MedianRates = Callable[[Mapping[str, Trial], int, int], Sequence[float]]


class Trials:
    """Each one moves the same random chunks to or from `memory`."""

    def __init__(self, cache: Cache, timed: Timer, chunk_bytes: int, size: int) -> None:
        self._cache, self._timed, self._chunk_bytes = cache, timed, chunk_bytes
        self._keys = [f"{chunk_bytes}/{number}" for number in range(size // chunk_bytes)]
        self._expected = torch.randint(256, (size,), dtype=torch.uint8, device="cuda")
        self.put(self._expected.clone())

    def get(self, memory: torch.Tensor) -> float:
        chunks = torch.split(memory.zero_(), self._chunk_bytes)
        seconds = self._timed(lambda: self._check(self._cache.get(self._keys, chunks).result()))
        if not torch.equal(memory.cuda(), self._expected):
            raise Failure("other bytes came back")
        return seconds

    def put(self, memory: torch.Tensor) -> float:
        chunks = torch.split(memory.copy_(self._expected), self._chunk_bytes)
        seconds = self._timed(lambda: self._check(self._cache.put(self._keys, chunks).result()))
        self.get(memory)
        return seconds

    def copy(self, source: torch.Tensor, target: torch.Tensor) -> float:
        pairs = list(zip(torch.split(source, self._chunk_bytes), torch.split(target, self._chunk_bytes), strict=True))
        return self._timed(lambda: [to.copy_(chunk, non_blocking=True) for chunk, to in pairs])

    def _check(self, flags: list[bool]) -> None:
        if not all(flags):
            raise Failure(f"some chunks were misses: {self._cache.stats()}")


def measure(server: Server, size: int, count: int, timed: Timer, median_rates: MedianRates) -> None:
    """Prints medians of `count` trials of about `size` bytes. The keys must be in the environment."""
    table = [["KV chunks", "GPU memory (MB/s)", "host memory (MB/s)", "ratio", "a plain pinned copy (MB/s)"]]
    server.make_cache(2 * max(size, *CHUNK_BYTES))
    with Cache(f"s3://{CACHE_BUCKET}", "bench", endpoint_url=server.url, timeout_s=60) as cache:
        for chunk_bytes in CHUNK_BYTES:
            whole = max(1, size // chunk_bytes) * chunk_bytes
            trials = Trials(cache, timed, chunk_bytes, whole)
            gpu = torch.zeros(whole, dtype=torch.uint8, device="cuda")
            host = torch.zeros(whole, dtype=torch.uint8).pin_memory()
            for name, trial, ends in (("get", trials.get, (host, gpu)), ("put", trials.put, (gpu, host))):
                title = f"`Cache.{name}`, {chunk_bytes >> 10:,} KiB each"
                say(f"== {title}")
                ways = {"GPU": partial(trial, gpu), "host": partial(trial, host), "copy": partial(trials.copy, *ends)}
                on_gpu, on_host, copied = median_rates(ways, whole, count)
                table.append([title, f"{on_gpu:,.0f}", f"{on_host:,.0f}", f"{on_gpu / on_host:.2f}×", f"{copied:,.0f}"])
    print_table(table)
