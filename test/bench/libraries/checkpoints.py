"""Saving and loading a checkpoint with torch.distributed.checkpoint, by one rank."""

import itertools
import os
import re
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol

import crowfly.torch
import torch
import torch.distributed.checkpoint as dcp
from s3torchconnector.dcp import S3FileSystem, S3StorageReader, S3StorageWriter

from libraries import clients, object_checkpoints
from libraries.clients import MIB, Boto3Objects, Objects, ObstoreObjects
from libraries.trials import Line, Row, Way, WrongBytes, in_new_process
from servers import BUCKET, REGION, Server

# The bytes of each tensor in one layer of a transformer 2,048 wide: attention, feed-forward and norms.
LAYER_BYTES = (*[8 * MIB] * 4, *[32 * MIB] * 2, *[4096] * 2)
WARMING_BYTES = MIB

State = dict[str, torch.Tensor]


def tensor_sizes(total: int) -> Iterator[int]:
    for size in itertools.cycle(LAYER_BYTES):
        yield min(size, total)
        total -= size
        if total <= 0:
            return


def fill(tensor: torch.Tensor, number: int) -> torch.Tensor:
    """No two words of a checkpoint are alike. It works in place, so as to leave no spare heap for a library to use."""
    words = tensor.view(torch.int64)
    return torch.arange(number << 32, (number << 32) + len(words), out=words).mul_(0x5851F42D4C957F2D)


def empty_state(size: int) -> State:
    return {f"weight{n}": torch.zeros(each // 2, dtype=torch.bfloat16) for n, each in enumerate(tensor_sizes(size))}


def full_state(size: int) -> State:
    state = empty_state(size)
    for number, tensor in enumerate(state.values()):
        fill(tensor, number)
    return state


def check(state: State) -> None:
    room = torch.empty(max(LAYER_BYTES) // 2, dtype=torch.bfloat16)
    for number, (name, tensor) in enumerate(state.items()):
        if not torch.equal(tensor.view(torch.int64), fill(room[: len(tensor)], number)):
            raise WrongBytes(f"other bytes came back for {name}")


class Storage(Protocol):
    def writer(self, prefix: str) -> dcp.StorageWriter: ...
    def reader(self, prefix: str) -> dcp.StorageReader: ...


class CrowflyStorage:
    def __init__(self, server: Server) -> None:
        self._client = clients.of_crowfly(server)

    def writer(self, prefix: str) -> dcp.StorageWriter:
        return crowfly.torch.StorageWriter(f"s3://{BUCKET}/{prefix}", client=self._client)

    def reader(self, prefix: str) -> dcp.StorageReader:
        return crowfly.torch.StorageReader(f"s3://{BUCKET}/{prefix}", client=self._client)


class ObjectStorage:
    def __init__(self, kind: Callable[[Server], Objects], threads: int, server: Server) -> None:
        self._objects, self._threads = kind(server), threads

    def writer(self, prefix: str) -> dcp.StorageWriter:
        return object_checkpoints.Writer(self._objects, prefix, self._threads)

    def reader(self, prefix: str) -> dcp.StorageReader:
        return object_checkpoints.Reader(self._objects, prefix, self._threads)


class ConnectorStorage:
    def __init__(self, threads: int, part_mib: int, server: Server) -> None:
        self._client, self._threads = clients.of_connector(server, part_mib), threads

    def writer(self, prefix: str) -> dcp.StorageWriter:
        writer = S3StorageWriter(REGION, f"s3://{BUCKET}/{prefix}", thread_count=self._threads)
        writer.fs = S3FileSystem(REGION, self._client)  # type: ignore[assignment]
        return writer

    def reader(self, prefix: str) -> dcp.StorageReader:
        reader = S3StorageReader(REGION, f"s3://{BUCKET}/{prefix}")
        reader.fs = S3FileSystem(REGION, self._client, reader_constructor=reader._reader_constructor)
        return reader


Connect = Callable[[Server], Storage]


def threaded(kind: Callable[[Server], Objects]) -> dict[str, Connect]:
    return {f"an object a tensor, {n} threads": partial(ObjectStorage, kind, n) for n in (4, 2)}


STORAGES: Mapping[str, Mapping[str, Connect]] = {
    "Crowfly": {"its classes": CrowflyStorage},
    "boto3": threaded(Boto3Objects),
    "obstore": threaded(ObstoreObjects),
    "s3torchconnector": {
        "its classes, as they come": partial(ConnectorStorage, 1, 8),
        "its classes, 4 writing threads, 32 MiB parts": partial(ConnectorStorage, 4, 32),
    },
}


def save(storage: Storage, prefix: str, state: State) -> None:
    dcp.save(state, storage_writer=storage.writer(prefix), no_dist=True)


def async_save(storage: Storage, prefix: str, state: State) -> None:
    saving = dcp.async_save(state, storage_writer=storage.writer(prefix), no_dist=True)
    assert isinstance(saving, Future)
    saving.result()


def load(storage: Storage, prefix: str, state: State) -> None:
    dcp.load(state, storage_reader=storage.reader(prefix), no_dist=True)


Operation = Callable[[Storage, str, State], None]


@dataclass(frozen=True)
class Cost:
    seconds: float
    memory_mib: float  # The peak, less what the process held with its tensors, before it had a client.


def resident_mib(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def new_prefix() -> str:
    return f"checkpoints/{uuid.uuid4().hex}"


def checked_cost(operation: Operation, connect: Connect, size: int, prefix: str, server: Server) -> Cost:
    state = empty_state(size) if operation is load else full_state(size)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    held_mib = resident_mib("VmRSS")
    storage = connect(server)
    # Opens the connections, and has PyTorch import what it imports late.
    small_prefix = new_prefix()
    for warm in (save, load):
        warm(storage, small_prefix, full_state(WARMING_BYTES))

    started = time.perf_counter()
    operation(storage, prefix, state)
    cost = Cost(time.perf_counter() - started, resident_mib("VmHWM") - held_mib)

    if operation is not load:
        for tensor in state.values():
            tensor.zero_()
        load(storage, prefix, state)
    check(state)
    return cost


def remove(prefix: str, server: Server) -> None:
    server.crowfly("rm", "--recursive", f"s3://{BUCKET}/{prefix}/")


def row(work: str, size_mib: int, way: Callable[[str, Connect], Way]) -> Row:
    ways = {name: {how: way(name, connect) for how, connect in each.items()} for name, each in STORAGES.items()}
    own = Line(f"Checkpoint {work}, {size_mib:,} MiB", ways.pop("Crowfly"))
    return Row("MB/s", [own], ways, must_sync=work == "save")


def save_row(size_mib: int) -> Row:
    def trial(connect: Connect, server: Server) -> float:
        prefix = new_prefix()
        seconds = checked_cost(save, connect, size_mib * MIB, prefix, server).seconds
        remove(prefix, server)
        return size_mib * MIB / seconds / 1e6

    return row("save", size_mib, lambda _library, connect: partial(trial, connect))


def load_row(size_mib: int, scratch: Path) -> Row:
    def trial(library: str, connect: Connect, server: Server) -> float:
        """A library's first trial on a server saves what all of them load."""
        prefix, saved = f"checkpoints/{library}", scratch / f"saved-by-{library}-on-{server.name}"
        if not saved.exists():
            in_new_process(lambda _: save(connect(server), prefix, full_state(size_mib * MIB)), server)
            saved.touch()
            os.sync()
        return size_mib * MIB / checked_cost(load, connect, size_mib * MIB, prefix, server).seconds / 1e6

    return row("load", size_mib, lambda library, connect: partial(trial, library, connect))


def memory_mib(library: str, size_mib: int, server: Server) -> dict[str, float]:
    """By operation, beyond the tensors and async_save's copy of them, in the library's first way."""
    connect = next(iter(STORAGES[library].values()))

    def peak(operation: Operation, prefix: str) -> float:
        return in_new_process(partial(checked_cost, operation, connect, size_mib * MIB, prefix), server).memory_mib

    first, second = new_prefix(), new_prefix()
    peaks = {"save": peak(save, first), "load": peak(load, first)}
    remove(first, server)
    peaks["async_save"] = peak(async_save, second) - size_mib
    remove(second, server)
    return peaks
