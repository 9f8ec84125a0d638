"""What the native client and boto3 each provide, so that nothing above them needs to know which is at work."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol


class Pending(Protocol):
    """Once either call has returned or raised, nothing touches the buffers."""

    def wait(self) -> None: ...
    def cancel(self) -> None: ...


class Handle(Protocol):
    """One version of an object. Ranges must lie within it. Any thread may use it, and so may a forked child."""

    size: int
    etag: str
    version_id: str

    @property
    def headers(self) -> dict[str, str]:
        """As a GET of the whole object has them, with names in lower case."""

    def start(self, targets: Sequence[tuple[int, memoryview]]) -> Pending: ...
    def read_into(self, targets: Sequence[tuple[int, memoryview]]) -> None: ...
    def read(self, offset: int, length: int) -> bytes: ...
    def read_ranges(self, offsets_and_lengths: Sequence[tuple[int, int]]) -> list[bytes]: ...
    def prefetch(self, offset: int, length: int) -> int:
        """Returns how many bytes it began to fetch."""


class Stored(NamedTuple):
    headers: dict[str, str]  # As the reply to a PUT has them, with names in lower case.
    direct: bool


class Upload(Protocol):
    """An object that is written in order, by one thread at a time. Cancelling a write aborts it, as does any error."""

    def start(self, source: memoryview) -> Pending:
        """Blocks while 32 MiB are in flight."""

    def commit(self) -> Stored: ...
    def abort(self) -> None: ...
