"""The C++ SDK. A call that waits releases the GIL, and raises Error. Nothing here may be used after a fork."""

import enum
from collections.abc import Sequence
from typing import Protocol

version: str

class ErrorKind(enum.Enum):
    service = ...
    network = ...
    outcome_unknown = ...
    invalid_argument = ...
    protocol = ...
    no_direct_path = ...
    device = ...
    corrupt = ...
    expired = ...
    file = ...
    cancelled = ...

class Error(Exception):
    kind: ErrorKind
    code: str
    http_status: int
    headers: dict[str, str]  # These two are empty unless the server refused.
    body: bytes

class Stop:
    def request(self) -> None: ...

def set_stop(stop: Stop | None) -> None:
    """From now on, `stop` ends this thread's calls."""

class Region:
    """A buffer over memory that `owner` keeps alive."""

    def __init__(self, address: int, size: int, owner: object, /) -> None: ...
    def __buffer__(self, flags: int, /) -> memoryview: ...

def prefer_huge_pages(address: int, size: int, /) -> None: ...

class _OnGpu(Protocol):
    """GPU memory, which the object keeps alive. A failure of the CUDA driver raises RuntimeError."""

    @property
    def address(self) -> int: ...
    @property
    def nbytes(self) -> int: ...
    @property
    def stream(self) -> int: ...

def copy_to_gpu(destination: _OnGpu, source: bytes, /) -> None: ...
def copy_from_gpu(source: _OnGpu, /) -> bytes: ...

class Path(enum.Enum):
    auto = ...
    direct = ...
    gateway = ...

class Consistency(enum.Enum):
    strong = ...
    cached = ...

class Config:
    endpoint: str
    region: str
    ca_bundle: str
    verify_tls: bool
    path: Path
    consistency: Consistency
    max_attempts: int
    engine_threads: int
    hedge_after_ms: int
    busy_poll_us: int
    use_attached: bool
    sidecar_socket: str
    prefetch_bytes: int
    host_nqn: str
    restart_wait_ms: int
    connect_timeout_ms: int
    stall_timeout_ms: int
    @staticmethod
    def from_environment(profile: str, /) -> Config: ...

class Client:
    def __init__(self, config: Config, is_given_keys: bool, /) -> None:
        """With `is_given_keys` it signs with those of set_credentials(), and not the config's."""
    def set_credentials(self, access_key: str, secret_key: str, token: str, /) -> None: ...
    def take_logs(self) -> list[tuple[str, str]]:
        """Each level's name and message since the last call."""
    def forget(self, bucket: str, key: str, /) -> None: ...
    def is_crowfly(self) -> bool: ...
    def stats(self) -> tuple[dict[str, int], list[tuple[str, str, int]]]:
        """The totals, and each fallback's reason, detail and count."""

class Endpoints:
    """Several gateways, and which have lately failed. Unlike the rest, a forked child may go on using it."""

    preferred: str
    def __init__(self, urls: str, /) -> None: ...

class Attempts:
    """Which endpoint one call tries next. The notes are about the one that was chosen last."""

    def __init__(self, endpoints: Endpoints, /) -> None: ...
    def choose(self) -> str: ...
    def note_answer(self) -> None: ...
    def note_failure(self, is_busy: bool, was_slow: bool, cause: str, /) -> None: ...
    def move_on(self, spare_costly: bool, /) -> bool:
        """Whether to go at once to one that has not been asked. A costly one has lately hung."""
    def account(self) -> str: ...

class Read:
    def wait(self) -> None: ...
    def cancel(self) -> None: ...

class Reader:
    size: int
    etag: str
    version_id: str
    headers: dict[str, str]
    def start(self, targets: Sequence[tuple[int, memoryview | _OnGpu]], /) -> Read: ...
    def read_into(self, targets: Sequence[tuple[int, memoryview | _OnGpu]], /) -> None: ...
    def read_bytes(self, offsets_and_lengths: Sequence[tuple[int, int]], /) -> list[bytes]: ...
    def prefetch(self, offset: int, length: int, /) -> int: ...

class Registration:
    address: int
    def __init__(self, buffer: memoryview, /) -> None: ...

_Name = tuple[str, str, str, str]  # The bucket, key, version id and ETag that a read asks for.

def open_reader(client: Client, name: _Name, if_none_match: str, customer_key: bytes, /) -> Reader: ...
def get_into(client: Client, name: _Name, offset: int, length: int | None, buffer: memoryview, /) -> int: ...

class Attributes:
    content_type: str
    cache_control: str
    content_disposition: str
    content_encoding: str
    content_language: str
    expires: str
    metadata: dict[str, str]

class Conditions:
    if_match: str
    if_none_match: str

class PutRequest:
    attributes: Attributes
    conditions: Conditions
    size: int | None
    tags: dict[str, str]
    def __init__(self, bucket: str, key: str, /) -> None: ...
    def retain(self, compliance: bool, until_ms: int, /) -> None: ...
    def encrypt(self, server_side: bool, customer_key: bytes, /) -> None: ...
    def hold(self) -> None: ...

_Stored = dict[str, str]  # The reply's headers.

class Writer:
    """Any exception from it aborts it."""

    def __init__(self, client: Client, request: PutRequest, /) -> None: ...
    def start(self, buffer: memoryview, /) -> int: ...
    def write_from_gpu(self, buffer: _OnGpu, /) -> None:
        """Returns when the buffer may be reused."""
    def wait(self, ticket: int, /) -> None:
        """Waits for the write that gave this ticket, and all before it."""
    def commit(self) -> _Stored: ...
    def abort(self) -> None: ...

def put(client: Client, request: PutRequest, buffer: memoryview, /) -> _Stored: ...
def put_many(client: Client, common: PutRequest, objects: Sequence[tuple[str, memoryview]], /) -> list[_Stored]: ...
def put_part(
    client: Client, upload: tuple[str, str, str], number: int, buffer: memoryview, algorithm: str, key: bytes, /
) -> _Stored:
    """`upload` is the bucket, key and upload id, and `key` any customer's key."""

def rename_objects(client: Client, bucket: str, renames: Sequence[tuple[str, str, str, str]], /) -> None:
    """All or none. Each has a source, a destination, and that destination's If-Match and If-None-Match."""

class Batch:
    def keys_and_sizes(self) -> tuple[list[str], list[int]]:
        """A missing key's size is -1."""
    def open(self, index: int, /) -> Reader: ...
    def read_each(self, targets: Sequence[tuple[int, Sequence[memoryview]]], /) -> list[Error | None]:
        """Fills each index's buffers with that object's bytes, in order, and gives its error if it has one."""
    def save(self) -> bytes:
        """A forked child may call this."""

class Fetch:
    """Whole objects on their way."""

    def __init__(self, entries: Sequence[tuple[Batch, int]], /) -> None: ...
    def wait(self) -> list[bytes | Error | None]:
        """None stands for a version that is gone. The list ends at the first Error."""
    def cancel(self) -> None: ...

def open_batch(client: Client, bucket: str, keys: Sequence[str], /) -> Batch: ...
def list_batch(client: Client, bucket: str, prefix: str, token: str, /) -> tuple[Batch, str]: ...
def restore_batch(client: Client, saved: bytes, /) -> Batch: ...
