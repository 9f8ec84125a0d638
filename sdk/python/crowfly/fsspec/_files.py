"""Open files."""

import atexit
import errno
import io
import shutil
import sys
import time
from contextlib import suppress
from typing import Any

from fsspec.spec import AbstractBufferedFile

from crowfly import Writer
from crowfly._core.output import Output
from crowfly.fsspec._errors import as_os_errors, os_error
from crowfly.fsspec._requests import Requests
from crowfly.fsspec._tree import attributes_of, encryption_for, object_at

CHUNK_BYTES = 8 << 20
_PYARROW_PATIENCE_S = 0.1


@atexit.register
def _let_pyarrow_finish() -> None:
    """Its threads drop a Python file just after a read returns. If the interpreter is ending by then, they abort the
    process, and pyarrow has no call that waits for them."""
    if "pyarrow" in sys.modules:
        time.sleep(_PYARROW_PATIENCE_S)


class ReadFile(AbstractBufferedFile):  # type: ignore[misc]
    """One version of an object. The reader reads ahead, so fsspec's caches are used only when one is asked for."""

    def __init__(
        self, fs: Any, path: str, version_id: str | None = None, if_match: str | None = None, **options: Any
    ) -> None:
        with as_os_errors(path):
            self._reader = reader = fs._requests.open_reader(object_at(path), version_id, if_match)
        self.version_id = reader.version_id
        if fs.version_aware:
            version_id = reader.version_id
        self.details = {"name": path, "size": reader.size, "type": "file", "ETag": reader.etag}
        options = {"cache_type": "none"} | options | {"size": reader.size}
        # The last two are for an unpickled copy, which must open the same version.
        super().__init__(fs, path, "rb", **options, version_id=version_id, if_match=reader.etag)

    def _fetch_range(self, start: int, end: int) -> bytes:
        with self._reader._locked(), as_os_errors(self.path):
            self._reader.seek(start)
            data: bytes = self._reader.read(max(min(end, self.size) - start, 0))
            return data

    def _at_position(self, method: str, argument: object) -> Any:
        with self._reader._locked(), as_os_errors(self.path):
            self._reader.seek(self.loc)
            result = getattr(self._reader, method)(argument)
            self.loc: int = self._reader.tell()
            return result

    def readinto(self, buffer: Any) -> Any:
        return self._at_position("readinto", buffer)

    def readline(self, size: int | None = -1) -> Any:
        return self._at_position("readline", size)

    def readlines(self, hint: int = -1) -> list[bytes]:
        return io.IOBase.readlines(self, hint)

    def close(self) -> None:
        super().close()
        if self.closed:
            self._reader.close()


class WriteFile(Output):
    def __init__(self, fs: Any, path: str, mode: str, autocommit: bool, arguments: dict[str, Any]) -> None:
        self.fs, self.path, self.mode, self.autocommit = fs, path, mode, autocommit
        self._exclusive = mode == "xb"
        self._discarded = False
        self.version_id: str | None = None  # Once it is stored.
        if mode == "ab":
            with as_os_errors(path):
                self._writer = _continue_object(fs._requests, object_at(path), arguments)
        else:
            if self._exclusive:
                if fs.isfile(path):
                    raise os_error(errno.EEXIST, path)
                arguments = arguments | {"IfNoneMatch": "*"}
            with as_os_errors(path, exclusive=self._exclusive):
                self._writer = fs._requests.open_writer(object_at(path), arguments)
        super().__init__(self.full_name)

    @property
    def full_name(self) -> str:
        return str(self.fs.unstrip_protocol(self.path))

    def write(self, data: Any) -> int:
        if self.closed:
            raise ValueError("write to a closed file")
        if self._discarded:
            # Wrappers flush as they close, and must not hide the exception that is closing them.
            return memoryview(data).nbytes
        with as_os_errors(self.path, exclusive=self._exclusive):
            return self._writer.write(data)

    def tell(self) -> int:
        return self._writer.tell()

    def commit(self) -> None:
        """For a file opened with autocommit=False, or in a transaction."""
        self.require_closed()
        self._store()

    def require_closed(self) -> None:
        if not self.closed and not self._is_settled:
            self.discard()
            raise ValueError(f"{self.path} is still open, so it may be incomplete: close it before the commit")

    def discard(self) -> None:
        if not self._is_settled:
            self._is_settled = self._discarded = True
            self._writer.abort()

    _discard = discard

    def _finish(self) -> None:
        if self.autocommit:
            self._store()

    def _store(self) -> None:
        if not self._is_settled:
            self._is_settled = True
            with as_os_errors(self.path, exclusive=self._exclusive):
                self.version_id = self._writer.commit().get("VersionId")


class CompressedFile(Output):
    """Most compressors leave their file open when they close, and count on the collector to store it."""

    def __init__(self, file: WriteFile, compressor: Any) -> None:
        self._file, self._compressor, self.path, self.mode = file, compressor, file.path, file.mode
        super().__init__(file.full_name)

    def write(self, data: Any) -> int:
        self._compressor.write(data)
        return memoryview(data).nbytes

    def tell(self) -> int:
        return int(self._compressor.tell())

    def commit(self) -> None:
        self._file.commit()

    def discard(self) -> None:
        self._is_settled = True
        self._file.discard()

    _discard = discard

    def _finish(self) -> None:
        with self._file:
            self._compressor.close()


def _continue_object(requests: Requests, place: dict[str, Any], arguments: dict[str, Any]) -> Writer:
    """Starts a new version with the present one's bytes. Its commit fails if another writer came between."""
    head: Any = None
    arguments = requests.with_defaults("PutObject", arguments)
    with suppress(FileNotFoundError), as_os_errors("{Bucket}/{Key}".format_map(place)):
        head = requests.head_object(**requests.changeable(place))
    if head is None:
        return requests.open_writer(place, arguments | {"IfNoneMatch": "*"})
    kept = attributes_of(requests, place, head) | encryption_for(head, arguments)
    with requests.open_reader(place, if_match=head["ETag"]) as reader:
        writer = requests.open_writer(place, kept | arguments | {"IfMatch": head["ETag"]})
        try:
            shutil.copyfileobj(reader, writer, CHUNK_BYTES)
        except BaseException:
            writer.abort()
            raise
    return writer
