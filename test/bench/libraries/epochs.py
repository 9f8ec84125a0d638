"""One epoch of small samples, in a shuffled order. Each is checked where it is read, in place of decoding it."""

import asyncio
import io
import random
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from pathlib import Path

import crowfly.torch
from s3torchconnector import S3MapDataset
from torch.utils.data import DataLoader, Dataset

from libraries import clients
from libraries.clients import Boto3Objects, Objects, ObstoreObjects
from libraries.trials import Line, Row, Way, WrongBytes
from servers import BUCKET, REGION, Server

PREFIX = f"s3://{BUCKET}/samples/"
SAMPLE_BYTES = 110 << 10
BATCH_SAMPLES = 64
WARMING_SAMPLES = 32
STRIDE_BYTES = 64


class Samples:
    """Overlapping windows on one run of bytes, so that a check costs little. Each starts with its number."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.keys = [f"samples/{number:09}" for number in range(count)]
        strides = range(count + SAMPLE_BYTES // STRIDE_BYTES)
        self._run = b"".join(number.to_bytes(8) + random.randbytes(STRIDE_BYTES - 8) for number in strides)

    def sample(self, number: int) -> bytes:
        return self._run[number * STRIDE_BYTES : number * STRIDE_BYTES + SAMPLE_BYTES]

    def identify(self, data: bytes | memoryview) -> int:
        """The sample's number, or -1 if these bytes are no sample."""
        number = int.from_bytes(data[:8])
        return number if len(data) == SAMPLE_BYTES and self._run.startswith(data, number * STRIDE_BYTES) else -1

    def identify_file(self, file: io.BufferedIOBase) -> int:
        return self.identify(file.read())


Epoch = Callable[[Sequence[int]], list[int]]  # From the numbers to read, to those of the samples that came.
Loader = Callable[[Server, Samples], Epoch]


def crowfly_many(server: Server, samples: Samples) -> Epoch:
    s3 = clients.of_crowfly(server)
    return lambda order: [*map(samples.identify, s3.get_many(Bucket=BUCKET, Keys=(samples.keys[n] for n in order)))]


def in_threads(kind: Callable[[Server], Objects], threads: int, server: Server, samples: Samples) -> Epoch:
    objects, pool = kind(server), ThreadPoolExecutor(threads)
    return lambda order: list(pool.map(lambda n: samples.identify(objects.get(samples.keys[n])), order))


def obstore_tasks(tasks: int, server: Server, samples: Samples) -> Epoch:
    store = clients.of_obstore(server)

    async def epoch(order: Sequence[int]) -> list[int]:
        found, turns = [-1] * len(order), enumerate(order)

        async def read() -> None:
            for place, number in turns:
                reply = await store.get_async(samples.keys[number])
                found[place] = samples.identify(memoryview(await reply.bytes_async()))

        await asyncio.gather(*(read() for _ in range(tasks)))
        return found

    return lambda order: asyncio.run(epoch(order))


class ObjectDataset(Dataset[int]):
    def __init__(self, kind: Callable[[Server], Objects], server: Server, samples: Samples) -> None:
        self._connect = partial(kind, server)
        self._samples = samples

    @cached_property
    def _objects(self) -> Objects:
        """Made in each worker."""
        return self._connect()

    def __getitem__(self, number: int) -> int:
        return self._samples.identify(self._objects.get(self._samples.keys[number]))


def crowfly_dataset(server: Server, samples: Samples) -> Dataset[int]:
    client = clients.of_crowfly(server)
    dataset = crowfly.torch.MapDataset.from_prefix(PREFIX, transform=samples.identify_file, client=client)
    len(dataset)  # Lists once, and not in each worker.
    return dataset


def connector_dataset(server: Server, samples: Samples) -> Dataset[int]:
    dataset: S3MapDataset = S3MapDataset.from_prefix(
        PREFIX,
        region=REGION,
        endpoint=server.url,
        transform=samples.identify_file,
        s3client_config=clients.connector_config(),
    )
    len(dataset)  # Lists once, and not in each worker.
    return dataset


def in_workers(
    make: Callable[[Server, Samples], Dataset[int]], workers: int, server: Server, samples: Samples
) -> Epoch:
    batches: list[list[int]] = []
    loader = DataLoader(
        make(server, samples),
        batch_sampler=batches,
        collate_fn=list,
        num_workers=workers,
        persistent_workers=workers > 0,
        multiprocessing_context="fork" if workers else None,
    )

    def epoch(order: Sequence[int]) -> list[int]:
        size = max(1, min(BATCH_SAMPLES, len(order) // max(workers, 1)))  # A short epoch still reaches every worker.
        batches[:] = [list(order[start : start + size]) for start in range(0, len(order), size)]
        return [number for batch in loader for number in batch]

    return epoch


def measure(loader: Loader, samples: Samples, server: Server) -> float:
    epoch = loader(server, samples)
    epoch(range(min(WARMING_SAMPLES, samples.count)))  # Starts the workers, and opens the connections.
    order = random.sample(range(samples.count), samples.count)
    started = time.perf_counter()
    found = epoch(order)
    seconds = time.perf_counter() - started
    if found != order:
        raise WrongBytes("other samples came back")
    return samples.count / seconds


def row(count: int, scratch: Path) -> Row:
    samples, folder = Samples(count), scratch / "samples"

    def store(server: Server) -> None:
        if not folder.exists():
            folder.mkdir()
            for number, key in enumerate(samples.keys):
                (scratch / key).write_bytes(samples.sample(number))
        server.crowfly("cp", "--recursive", "--jobs", "32", folder, PREFIX)

    def way(loader: Loader) -> Way:
        return partial(measure, loader, samples)

    def threads(kind: Callable[[Server], Objects]) -> dict[str, Way]:
        return {"8 threads": way(partial(in_threads, kind, 8))}

    def workers(make: Callable[[Server, Samples], Dataset[int]], *counts: int) -> dict[str, Way]:
        return {f"DataLoader, {n} workers": way(partial(in_workers, make, n)) for n in counts}

    title = f"Shuffled epoch of {count:,} × 110 KiB"
    own = [
        Line(f"{title}, get_many", {"get_many": way(crowfly_many)}),
        Line(f"{title}, MapDataset", workers(crowfly_dataset, 0, 2)),
    ]
    peers = {
        "boto3": workers(partial(ObjectDataset, Boto3Objects), 4) | threads(Boto3Objects),
        "obstore": threads(ObstoreObjects)
        | {"asyncio, 32 tasks": way(partial(obstore_tasks, 32))}
        | workers(partial(ObjectDataset, ObstoreObjects), 4),
        "s3torchconnector": workers(connector_dataset, 4, 8),
    }
    return Row("samples/s", own, peers, store)
