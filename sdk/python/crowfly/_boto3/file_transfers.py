"""upload_file, download_file and their fileobj forms: one direct put_object or get_object, or else boto3's own."""

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from boto3.exceptions import S3UploadFailedError
from boto3.s3.transfer import S3Transfer, TransferConfig
from botocore.exceptions import ClientError
from s3transfer.compat import readable, seekable
from s3transfer.utils import OSUtils

from crowfly._boto3 import get_object, handlers, put_object, sources
from crowfly._boto3.call import Declined, declining, fall_back_for_handler
from crowfly._boto3.routing import RoutingStore

Extra = Mapping[str, Any]
Progress = Callable[[int], object]

_FILE_WRITE_BYTES = 2 << 20
# A Config's fields that say only how to divide and schedule plain requests.
_TUNING = frozenset(
    {"multipart_threshold", "multipart_chunksize", "num_download_attempts", "preferred_transfer_client"}
    | {"use_threads", "max_concurrency", "max_request_concurrency", "max_submission_concurrency"}
    | {"max_request_queue_size", "max_submission_queue_size", "max_io_queue", "max_io_queue_size", "io_chunksize"}
    | {"max_in_memory_upload_chunks", "max_in_memory_download_chunks"}
)


class Transfer:
    """Each method leaves to boto3 both what cannot go direct and what boto3 refuses, so that the errors are its own."""

    def __init__(
        self, store: RoutingStore, bucket: str, key: str, extra: Extra | None, callback: Progress | None, config: Any
    ) -> None:
        self._store, self._boto = store, store.boto
        self._names = {"Bucket": bucket, "Key": key}
        self._extra = dict(extra or {})
        self._callback = callback
        self._config = config
        self._was_refused = False

    def upload_file(self, filename: Any) -> None:
        if _is_file_name(filename) and self._may_upload():
            try:
                with open(filename, "rb") as file:
                    if self._upload(file):
                        return
            except ClientError as error:
                target = "/".join(self._names.values())
                raise S3UploadFailedError(f"Failed to upload {os.fspath(filename)} to {target}: {error}") from error
        self._boto.upload_file(Filename=filename, **self._for_boto3("written"))

    def upload_fileobj(self, file: Any) -> None:
        if not (hasattr(file, "read") and readable(file) and self._may_upload() and self._upload(file)):
            self._boto.upload_fileobj(Fileobj=file, **self._for_boto3("written"))

    def download_file(self, filename: Any) -> None:
        if not _is_file_name(filename) or (body := self._open()) is None:
            self._boto.download_file(Filename=filename, **self._for_boto3("read"))
            return
        with contextlib.closing(body), _replacing(os.fspath(filename)) as file:
            self._copy(body, file, _FILE_WRITE_BYTES)

    def download_fileobj(self, file: Any) -> None:
        if not hasattr(file, "write") or (body := self._open()) is None:
            self._boto.download_fileobj(Fileobj=file, **self._for_boto3("read"))
            return
        with contextlib.closing(body):
            if seekable(file):
                file.seek(0)  # As boto3 does.
            self._copy(body, file, (self._config or TransferConfig()).io_chunksize)

    def _may_upload(self) -> bool:
        replaced = ("CreateMultipartUpload", "UploadPart", "CompleteMultipartUpload", "AbortMultipartUpload")
        # The others describe a multipart upload, and put_object does not take them.
        unknown = (
            self._extra.keys() - self._boto.meta.service_model.operation_model("PutObject").input_shape.members.keys()
        )
        return self._may_go_direct("PutObject", replaced, S3Transfer.ALLOWED_UPLOAD_ARGS, sorted(unknown))

    def _may_go_direct(self, operation: str, replaced: tuple[str, ...], allowed: list[str], unknown: list[str]) -> bool:
        if self._store.path == "gateway" or self._store.change or self._extra.keys() - allowed:
            return False
        settings = vars(self._config).keys() - _TUNING if self._config else set()
        if unhonoured := unknown + sorted(name for name in settings if getattr(self._config, name) is not None):
            self._store.fall_back_for_arguments(operation, unhonoured)
        elif event := handlers.missed_by_transfer(self._boto, operation, replaced):
            fall_back_for_handler(self._store, operation, event)
        else:
            return self._store.serves_endpoint()
        return False

    def _upload(self, file: Any) -> bool:
        body = sources.Reporting(file, self._callback) if self._callback else file
        size = sources.remaining_bytes(file)
        if put_object.is_small(self._store, size):
            # boto3's own transfer would make its last Callback after the commit.
            self._store.client.put_object(Body=b"".join(sources.chunks_of(body, None)), **self._names, **self._extra)
            return True
        try:
            declining(self._store.client).put_object(Body=body, **self._names, **self._extra)
        except Declined:
            return False
        return True

    def _open(self) -> Any:
        """The object's body, or None."""
        if not self._may_go_direct("GetObject", ("HeadObject",), S3Transfer.ALLOWED_DOWNLOAD_ARGS, []):
            return None
        try:
            return declining(self._store.client).get_object(**self._names, **self._extra)["Body"]
        except Declined as declined:
            self._was_refused = declined.expects_refusal
            return None

    def _copy(self, body: Any, file: Any, chunk_bytes: int) -> None:
        while chunk := body.read(chunk_bytes):
            file.write(chunk)
            if self._callback:
                self._callback(len(chunk))

    def _for_boto3(self, direction: str) -> dict[str, Any]:
        def count(increment: int) -> None:
            if self._was_refused:
                self._was_refused = False
                get_object.fall_back_for_change(self._store)
            self._store.count_plain(**{direction: increment})
            if self._callback:
                self._callback(increment)

        return {**self._names, "ExtraArgs": self._extra, "Callback": count, "Config": self._config}


def _is_file_name(name: Any) -> bool:
    return isinstance(os.fspath(name) if isinstance(name, os.PathLike) else name, str)


@contextlib.contextmanager
def _replacing(filename: str) -> Iterator[Any]:
    """A file that takes the name only once it is complete. A pipe or a device is written as it is."""
    files = OSUtils()
    if files.is_special_file(filename):
        with open(filename, "wb") as file:
            yield file
        return
    temporary = files.get_temp_filename(filename)
    try:
        with open(temporary, "wb") as file:
            yield file
        files.rename_file(temporary, filename)
    except BaseException:
        files.remove_file(temporary)
        raise
