"""torch.save's zip archive of one tensor, written and read without touching the elements."""

import collections
import functools
import io
import math
import pickle
import struct
import zipfile
import zlib
from typing import Any, NamedTuple

import torch

from crowfly._core.handles import Handle
from crowfly.torch._stored_tensor import StoredTensor, dense_strides

# Holds all but the elements of any archive of a plain tensor, at each end.
_END_BYTES = 4096
# What `locate` raises for bytes that are no archive of a tensor.
MALFORMED = (zipfile.BadZipFile, pickle.UnpicklingError, struct.error, EOFError, KeyError, TypeError, ValueError)

# The records of PKWARE's APPNOTE.TXT, section 4.3.
_LOCAL_HEADER = struct.Struct("<4s5H3I2H")
_CENTRAL_HEADER = struct.Struct("<4s6H3I5H2I")
_ZIP64_SIZES = struct.Struct("<2H2Q")
_ZIP64_END = struct.Struct("<4sQ2H2I4Q")
_ZIP64_LOCATOR = struct.Struct("<4sIQI")
_END = struct.Struct("<4s4H2IH")
_ZIP64_VERSION = 45
_SEE_ZIP64 = 0xFFFFFFFF
_FIRST_DATE = 0x21
_MOST_PICKLE_BYTES = 64 << 10


class _Elements(NamedTuple):
    nbytes: int


class _TensorPickler(pickle.Pickler):
    def persistent_id(self, obj: object) -> object:
        return ("storage", torch.UntypedStorage, "0", "cpu", obj.nbytes) if isinstance(obj, _Elements) else None

    def reducer_override(self, obj: object) -> Any:
        if not isinstance(obj, StoredTensor):
            return NotImplemented
        hooks: dict[int, object] = collections.OrderedDict()
        arguments = (_Elements(obj.nbytes), 0, obj.shape, obj.strides, False, hooks, obj.dtype)
        return torch._utils._rebuild_tensor_v3, arguments


@functools.lru_cache(maxsize=256)
def frame(dtype: torch.dtype, shape: tuple[int, ...]) -> tuple[bytes, bytes]:
    """What goes before and after a tensor's elements, in row-major order, to make an archive that torch.load reads.

    The elements' CRC-32 is left at zero, as it is after torch.serialization.set_crc32_options(False).
    """
    description = io.BytesIO()
    _TensorPickler(description, protocol=2).dump(StoredTensor(0, dtype, shape, dense_strides(shape)))
    nbytes = math.prod(shape) * dtype.itemsize
    members = [
        (b"archive/data.pkl", description.getvalue(), description.tell()),
        (b"archive/byteorder", b"little", 6),
        (b"archive/version", b"3\n", 2),
        (b"archive/data/0", b"", nbytes),
    ]
    head = directory = b""
    for name, content, size in members:
        extra = _ZIP64_SIZES.pack(1, 16, size, size)
        fields = (_ZIP64_VERSION, 0, 0, 0, _FIRST_DATE, zlib.crc32(content), _SEE_ZIP64, _SEE_ZIP64)
        lengths = (len(name), len(extra))
        directory += _CENTRAL_HEADER.pack(b"PK\1\2", _ZIP64_VERSION, *fields, *lengths, 0, 0, 0, 0, len(head))
        directory += name + extra
        head += _LOCAL_HEADER.pack(b"PK\3\4", *fields, *lengths) + name + extra + content

    count, start = len(members), len(head) + nbytes
    versions = (_ZIP64_VERSION, _ZIP64_VERSION)
    return head, (
        directory
        + _ZIP64_END.pack(b"PK\6\6", _ZIP64_END.size - 12, *versions, 0, 0, count, count, len(directory), start)
        + _ZIP64_LOCATOR.pack(b"PK\6\7", 0, start + len(directory), 1)
        + _END.pack(b"PK\5\6", 0, 0, count, count, len(directory), _SEE_ZIP64, 0)
    )


class Archive(io.RawIOBase):
    """An archive within an object, as a file. Whoever makes one fills `head` and `tail`, which spare it requests."""

    def __init__(self, handle: Handle, offset: int, length: int) -> None:
        self.handle, self.offset, self.length = handle, offset, length
        self.head = memoryview(bytearray(min(length, _END_BYTES)))
        self.tail = memoryview(bytearray(min(length - len(self.head), _END_BYTES)))
        self._position = 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self.length)[whence]
        if position < 0:
            raise OSError("a seek to before the archive's start")
        self._position = position
        return position

    def read(self, size: int | None = -1) -> bytes:
        start = min(self._position, self.length)
        end = self.length if size is None or size < 0 else min(start + size, self.length)
        self._position = end
        tail_start = self.length - len(self.tail)
        if end <= len(self.head):
            return bytes(self.head[start:end])
        if start >= tail_start:
            return bytes(self.tail[start - tail_start : end - tail_start])
        if tail_start == len(self.head):
            return bytes(self.head[start:]) + self.tail[: end - tail_start]
        return self.handle.read(self.offset + start, end - start)


class _NotPlain(Exception):
    pass


class _TensorUnpickler(pickle.Unpickler):
    """Gives a storage's key, and a StoredTensor whose offset is within that storage. It runs nothing of the file's."""

    def find_class(self, module: str, name: str) -> Any:
        match module, name:
            case "torch._utils", "_rebuild_tensor_v2":
                return self._describe_typed
            case "torch._utils", "_rebuild_tensor_v3":
                return self._describe
            case "collections", "OrderedDict":
                return dict
            case "torch.storage", "UntypedStorage":
                return torch.uint8
            case "torch", _ if isinstance(dtype := vars(torch).get(name), torch.dtype):
                return dtype
            case "torch", _ if name in (dtypes := torch.storage._storage_type_to_dtype_map()):
                return dtypes[name]
        raise _NotPlain

    def persistent_load(self, identity: Any) -> tuple[str, torch.dtype]:
        _, dtype, key, _, _ = identity
        return key, dtype

    def _describe_typed(self, *arguments: Any) -> tuple[str, StoredTensor]:
        return self._describe(*arguments[:6], arguments[0][1], *arguments[6:])

    def _describe(self, *arguments: Any) -> tuple[str, StoredTensor]:
        (key, _), first, shape, strides, _, _, dtype, *lazy_operations = arguments
        if any(lazy_operations):
            raise _NotPlain
        if len(shape) != len(strides) or min(first, *shape, *strides, 0) < 0:
            raise ValueError("its tensor has an impossible shape")
        return key, StoredTensor(first * dtype.itemsize, dtype, tuple(shape), tuple(strides))


def locate(archive: Archive) -> StoredTensor | None:
    """Where the archive's tensor is in its object, or None if only torch.load can make sense of it."""
    if bytes(archive.head[:4]) != b"PK\3\4":
        return None
    with zipfile.ZipFile(archive) as members:
        by_name = {member.filename.partition("/")[2]: member for member in members.infolist()}

    def start_of(member: zipfile.ZipInfo) -> int:
        if member.compress_type != zipfile.ZIP_STORED:
            raise _NotPlain
        archive.seek(member.header_offset)
        name_length, extra_length = _LOCAL_HEADER.unpack(archive.read(_LOCAL_HEADER.size))[-2:]
        return archive.seek(name_length + extra_length, io.SEEK_CUR)

    def content_of(member: zipfile.ZipInfo) -> bytes:
        if member.file_size > _MOST_PICKLE_BYTES:
            raise _NotPlain
        start_of(member)
        return archive.read(member.file_size)

    try:
        if "byteorder" in by_name and content_of(by_name["byteorder"]) != b"little":
            return None
        key, tensor = _TensorUnpickler(io.BytesIO(content_of(by_name["data.pkl"]))).load()
        elements = by_name[f"data/{key}"]
        start = start_of(elements)
    except _NotPlain:
        return None
    assert isinstance(tensor, StoredTensor)
    if tensor.nbytes and tensor.offset + tensor.span_bytes > min(elements.file_size, archive.length - start):
        raise ValueError("its tensor is larger than its data")
    return tensor._replace(offset=archive.offset + start + tensor.offset)
