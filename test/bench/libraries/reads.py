"""One large object, read again and again."""

import mmap
import random
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import accumulate
from pathlib import Path
from typing import Any

from boto3.s3.transfer import TransferConfig
from s3torchconnector import S3ReaderConstructor

from libraries import clients
from libraries.clients import MIB, Boto3Objects, Objects, ObstoreObjects
from libraries.trials import Line, Row, Way, WrongBytes
from servers import BUCKET, Server

KEY = "large"
PART_BYTES = 8 * MIB
LEAST_TIME_S = 0.5
MOST_READS = 10

Read = Callable[[], Any]  # Gives the object's bytes in pieces, unless it filled the buffer.
Reader = Callable[[Server, mmap.mmap], Read]


def crowfly_into(server: Server, buffer: mmap.mmap) -> Read:
    return partial(clients.of_crowfly(server).get_into, Bucket=BUCKET, Key=KEY, Buffer=buffer)


def ranges_into(kind: Callable[[Server], Objects], threads: int, server: Server, buffer: mmap.mmap) -> Read:
    objects, pool = kind(server), ThreadPoolExecutor(threads)

    def read_part(offset: int) -> None:
        length = min(PART_BYTES, len(buffer) - offset)
        buffer[offset : offset + length] = objects.get_range(KEY, offset, length)

    return lambda: list(pool.map(read_part, range(0, len(buffer), PART_BYTES)))


def boto3_download_into(server: Server, buffer: mmap.mmap) -> Read:
    config = TransferConfig(io_chunksize=MIB, preferred_transfer_client="classic")
    return partial(clients.of_boto3(server).download_fileobj, BUCKET, KEY, buffer, Config=config)


def obstore_stream_into(server: Server, buffer: mmap.mmap) -> Read:
    store = clients.of_obstore(server)
    return lambda: [buffer.write(chunk) for chunk in store.get(KEY).stream(MIB)]


def obstore_pieces(server: Server, buffer: mmap.mmap) -> Read:
    """obstore cannot read into a buffer, so it may also leave the bytes where it put them."""
    objects, pool, starts = ObstoreObjects(server), ThreadPoolExecutor(4), range(0, len(buffer), PART_BYTES)
    return lambda: list(pool.map(lambda at: objects.get_range(KEY, at, min(PART_BYTES, len(buffer) - at)), starts))


def connector_into(part_mib: int, server: Server, buffer: mmap.mmap) -> Read:
    client, ranged = clients.of_connector(server, part_mib), S3ReaderConstructor.range_based()
    return lambda: client.get_object(BUCKET, KEY, reader_constructor=ranged).readinto(buffer)


def crowfly_bytes(server: Server, _buffer: mmap.mmap) -> Read:
    s3 = clients.of_crowfly(server)
    return lambda: [s3.get_object(Bucket=BUCKET, Key=KEY)["Body"].read()]


def whole_bytes(kind: Callable[[Server], Objects], server: Server, _buffer: mmap.mmap) -> Read:
    objects = kind(server)
    return lambda: [objects.get(KEY)]


def connector_bytes(server: Server, _buffer: mmap.mmap) -> Read:
    client, ranged = clients.of_connector(server), S3ReaderConstructor.range_based()
    return lambda: [client.get_object(BUCKET, KEY, reader_constructor=ranged).read()]


def check(pieces: Sequence[Any], expected: bytes) -> None:
    *starts, end = accumulate(map(len, pieces), initial=0)
    if end != len(expected) or not all(map(expected.startswith, pieces, starts)):
        raise WrongBytes("other bytes came back")


class LargeObject:
    def __init__(self, size_mib: int, scratch: Path) -> None:
        self._size_mib = size_mib
        self._file = scratch / KEY
        self._store = cache(self._upload)

    def _upload(self, server: Server) -> None:
        if not self._file.exists():
            with self._file.open("wb") as file:
                file.writelines(random.randbytes(MIB) for _ in range(self._size_mib))
        server.crowfly("cp", self._file, f"s3://{BUCKET}/{KEY}")

    def _measure(self, reader: Reader, server: Server, *, fills_buffer: bool) -> float:
        expected, zeros = self._file.read_bytes(), bytes(MIB)
        buffer = mmap.mmap(-1, len(expected), mmap.MAP_PRIVATE)  # Aligned, as a tensor is.
        read = reader(server, buffer)

        def timed() -> float:
            if fills_buffer:
                for _ in range(self._size_mib):
                    buffer.write(zeros)
                buffer.seek(0)
            started = time.perf_counter()
            result = read()
            seconds = time.perf_counter() - started
            buffer.seek(0)
            check([buffer] if fills_buffer else result, expected)
            return seconds

        timed()  # Opens the connections.
        times = [timed()]
        while sum(times) < LEAST_TIME_S and len(times) < MOST_READS:
            times.append(timed())
        return len(expected) * len(times) / sum(times) / 1e6

    def into_buffer(self) -> Row:
        def way(reader: Reader) -> Way:
            return partial(self._measure, reader, fills_buffer=True)

        def ranges(kind: Callable[[Server], Objects]) -> dict[str, Way]:
            return {f"8 MiB ranges, {n} threads": way(partial(ranges_into, kind, n)) for n in (4, 16)}

        pieces = {"8 MiB ranges, 4 threads, no copy": partial(self._measure, obstore_pieces, fills_buffer=False)}
        title = f"Read of {self._size_mib:,} MiB into a reused buffer"
        peers = {
            "boto3": ranges(Boto3Objects) | {"download_fileobj": way(boto3_download_into)},
            "obstore": ranges(ObstoreObjects) | {"one stream": way(obstore_stream_into)} | pieces,
            "s3torchconnector": {f"readinto, {n} MiB parts": way(partial(connector_into, n)) for n in (8, 32)},
        }
        own = Line(title, {"get_into": way(crowfly_into)})
        return Row("MB/s", [own], peers, self._store)

    def as_bytes(self) -> Row:
        def way(reader: Reader) -> Way:
            return partial(self._measure, reader, fills_buffer=False)

        peers = {
            "boto3": {"get_object().read()": way(partial(whole_bytes, Boto3Objects))},
            "obstore": {"get().bytes()": way(partial(whole_bytes, ObstoreObjects))},
            "s3torchconnector": {"read()": way(connector_bytes)},
        }
        own = Line(f"Read of {self._size_mib:,} MiB as new bytes", {"get_object().read()": way(crowfly_bytes)})
        return Row("MB/s", [own], peers, self._store)
