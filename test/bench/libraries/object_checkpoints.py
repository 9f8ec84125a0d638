"""torch.distributed.checkpoint on boto3 and obstore, which have no classes for it.

PyTorch's own writer and reader, with an object for each tensor, and threads on both sides.
"""

import dataclasses
import io
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from torch.distributed.checkpoint import FileSystemReader, FileSystemWriter, LoadPlan, LoadPlanner
from torch.distributed.checkpoint.filesystem import FileSystem
from torch.futures import Future

from libraries.clients import Objects

AnyPath = str | os.PathLike[str]


class LastingBytes(io.BytesIO):
    """PyTorch closes a stream before the upload has taken its bytes."""

    def close(self) -> None:
        pass


class FetchedBytes(io.RawIOBase):
    """BytesIO would copy obstore's."""

    def __init__(self, data: bytes | memoryview) -> None:
        self._view, self._position = memoryview(data), 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, len(self._view))[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        piece = self._view[self._position : self._position + len(buffer)]
        buffer[: len(piece)] = piece
        self._position += len(piece)
        return len(piece)


class ObjectFiles(FileSystem):
    """Paths are keys. A checkpoint is never saved over another."""

    def __init__(self, objects: Objects) -> None:
        self._objects = objects

    @contextmanager
    def create_stream(self, path: AnyPath, mode: str) -> Iterator[io.IOBase]:
        if mode == "rb":
            yield FetchedBytes(self._objects.get(str(path)))
        else:
            stream = LastingBytes()
            yield stream
            # An object appears whole, so the metadata can go straight to its last name.
            self._objects.put(str(path).removesuffix(".tmp"), stream.getvalue())

    def rename(self, path: AnyPath, new_path: AnyPath) -> None:
        pass

    def mkdir(self, path: AnyPath) -> None:
        pass

    def exists(self, path: AnyPath) -> bool:
        return False


class Writer(FileSystemWriter):
    def __init__(self, objects: Objects, prefix: str, threads: int) -> None:
        super().__init__(prefix, single_file_per_rank=False, sync_files=False, thread_count=threads)
        self.fs = ObjectFiles(objects)


class Reader(FileSystemReader):
    def __init__(self, objects: Objects, prefix: str, threads: int) -> None:
        super().__init__(prefix)
        self.fs = ObjectFiles(objects)
        self._threads = threads

    def read_data(self, plan: LoadPlan, planner: LoadPlanner) -> Future[None]:
        read = super().read_data
        with ThreadPoolExecutor(self._threads) as pool:
            done = list(pool.map(lambda item: read(dataclasses.replace(plan, items=[item]), planner), plan.items))
        return done[-1]
