"""The shapes of boto3's responses, for type checkers. Which fields are present depends on the object."""

import datetime
from collections.abc import Iterator
from typing import Any, Protocol, TypedDict


class StreamingBody(Protocol):
    def read(self, amt: int | None = None) -> bytes: ...
    def readinto(self, b: Any) -> int: ...
    def readline(self, size: int = -1, /) -> bytes: ...
    def readlines(self) -> list[bytes]: ...
    def readable(self) -> bool: ...
    def iter_chunks(self, chunk_size: int = 1024) -> Iterator[bytes]: ...
    def iter_lines(self, chunk_size: int = 1024, keepends: bool = False) -> Iterator[bytes]: ...
    def tell(self) -> int: ...
    def close(self) -> None: ...
    def set_socket_timeout(self, timeout: float | None) -> None: ...
    def __iter__(self) -> Iterator[bytes]: ...
    def __next__(self) -> bytes: ...
    def __enter__(self) -> Any: ...
    def __exit__(self, *exception: object) -> None: ...


class ResponseMetadata(TypedDict):
    RequestId: str
    HostId: str
    HTTPStatusCode: int
    HTTPHeaders: dict[str, str]
    RetryAttempts: int


class _Checked(TypedDict):
    ResponseMetadata: ResponseMetadata
    ETag: str
    ChecksumCRC32: str
    ChecksumCRC32C: str
    ChecksumCRC64NVME: str
    ChecksumSHA1: str
    ChecksumSHA256: str
    ServerSideEncryption: str
    SSECustomerAlgorithm: str
    SSECustomerKeyMD5: str
    SSEKMSKeyId: str
    BucketKeyEnabled: bool
    RequestCharged: str


class UploadPartResponse(_Checked):
    pass


class PutObjectResponse(_Checked):
    ChecksumType: str
    Expiration: str
    VersionId: str


class ObjectResponse(PutObjectResponse):
    AcceptRanges: str
    CacheControl: str
    ContentDisposition: str
    ContentEncoding: str
    ContentLanguage: str
    ContentLength: int
    ContentRange: str
    ContentType: str
    DeleteMarker: bool
    Expires: datetime.datetime
    ExpiresString: str
    LastModified: datetime.datetime
    Metadata: dict[str, str]
    MissingMeta: int
    ObjectLockLegalHoldStatus: str
    ObjectLockMode: str
    ObjectLockRetainUntilDate: datetime.datetime
    PartsCount: int
    ReplicationStatus: str
    Restore: str
    StorageClass: str
    TagCount: int
    WebsiteRedirectLocation: str


class GetObjectResponse(ObjectResponse):
    Body: StreamingBody
