"""The C++ SDK. A call that waits releases the GIL, and raises Error. Nothing here may be used after a fork."""

import enum
from collections.abc import Sequence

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

class Path(enum.Enum):
    auto = ...
    direct = ...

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
    prefetch_bytes: int
    host_nqn: str
    restart_wait_ms: int
    connect_timeout_ms: int
    stall_timeout_ms: int

class Client:
    def __init__(self, config: Config, /) -> None: ...
    def set_credentials(self, access_key: str, secret_key: str, token: str, /) -> None: ...
    def take_logs(self) -> list[tuple[str, str]]:
        """Each level's name and message since the last call."""
    def forget(self, bucket: str, key: str, /) -> None: ...
    def is_crowfly(self) -> bool: ...
    def stats(self) -> tuple[dict[str, int], list[tuple[str, str, int]]]:
        """The totals, and each fallback's reason, detail and count."""

class Read:
    def wait(self) -> None: ...
    def cancel(self) -> None: ...

class Reader:
    size: int
    etag: str
    version_id: str
    headers: dict[str, str]
    def start(self, targets: Sequence[tuple[int, memoryview]], /) -> Read: ...
    def read_into(self, targets: Sequence[tuple[int, memoryview]], /) -> None: ...
    def read_bytes(self, offsets_and_lengths: Sequence[tuple[int, int]], /) -> list[bytes]: ...
    def prefetch(self, offset: int, length: int, /) -> int: ...

class Registration:
    address: int
    def __init__(self, buffer: memoryview, /) -> None: ...

def open_reader(
    client: Client, bucket: str, key: str, version_id: str, if_match: str, if_none_match: str, customer_key: bytes, /
) -> Reader: ...
def get_into(
    client: Client,
    bucket: str,
    key: str,
    version_id: str,
    if_match: str,
    offset: int,
    length: int | None,
    buffer: memoryview,
    /,
) -> int: ...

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

_Stored = tuple[dict[str, str], bool]  # The reply's headers, and whether the bytes went direct.

class Writer:
    """Any exception from it aborts it."""

    def __init__(self, client: Client, request: PutRequest, /) -> None: ...
    def start(self, buffer: memoryview, /) -> int: ...
    def wait(self, ticket: int, /) -> None:
        """Waits for the write that gave this ticket, and all before it."""
    def commit(self) -> _Stored: ...
    def abort(self) -> None: ...

def put(client: Client, request: PutRequest, buffer: memoryview, /) -> _Stored: ...
def put_many(client: Client, common: PutRequest, objects: Sequence[tuple[str, memoryview]], /) -> list[_Stored]: ...
def put_part(
    client: Client,
    bucket: str,
    key: str,
    upload_id: str,
    number: int,
    buffer: memoryview,
    algorithm: str,
    customer_key: bytes,
    /,
) -> _Stored: ...

class Batch:
    def keys_and_sizes(self) -> tuple[list[str], list[int]]:
        """A missing key's size is -1."""
    def open(self, index: int, /) -> Reader: ...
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
