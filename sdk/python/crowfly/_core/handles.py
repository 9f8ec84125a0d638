"""What readers and writers are built on. The native client provides these, and so may an adapter."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from crowfly._core.buffers import View

Headers = dict[str, str]  # As a server's reply has them, with names in lower case.


class Name(NamedTuple):
    """What a read asks for."""

    bucket: str
    key: str
    version_id: str = ""
    if_match: str = ""

    @property
    def url(self) -> str:
        return f"s3://{self.bucket}/{self.key}"


class Pending(NamedTuple):
    """Once either call has returned or raised, nothing touches the buffers."""

    wait: Callable[[], object]
    cancel: Callable[[], object]


FINISHED = Pending(lambda: None, lambda: None)


class Handle(ABC):
    """One version of an object. Ranges must lie within it. Any thread may use it, and so may a forked child."""

    size: int
    etag: str
    version_id: str

    @abstractmethod
    def start(self, targets: Sequence[tuple[int, View]]) -> Pending: ...

    def read_into(self, targets: Sequence[tuple[int, View]]) -> None:
        self.start(targets).wait()

    def read_ranges(self, offsets_and_lengths: Sequence[tuple[int, int]]) -> list[bytes]:
        buffers = [(offset, bytearray(length)) for offset, length in offsets_and_lengths]
        self.read_into([(offset, memoryview(buffer)) for offset, buffer in buffers])
        return [bytes(buffer) for _, buffer in buffers]

    def read(self, offset: int, length: int) -> bytes:
        return self.read_ranges([(offset, length)])[0]

    def prefetch(self, offset: int, length: int) -> int:
        """Returns how many bytes it began to fetch."""
        return 0


class Upload(Protocol):
    """An object that one thread at a time writes in order, but no forked child. An error or a cancel aborts it."""

    def start(self, source: View) -> Pending:
        """Blocks while 32 MiB are in flight, and until GPU memory may be reused."""

    def commit(self) -> Headers: ...
    def abort(self) -> None: ...
