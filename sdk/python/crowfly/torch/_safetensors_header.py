"""The header of a safetensors file: its length in 8 bytes, then JSON that says where each tensor is."""

import json
import math
from collections.abc import Mapping
from typing import Any

import torch

from crowfly._core.handles import Handle
from crowfly.torch._stored_tensor import StoredTensor

# The format's own limit.
MOST_JSON_BYTES = 100_000_000
_FIRST_READ_BYTES = 64 << 10
_MOST_DIMENSIONS = 64

# By name, since older releases of PyTorch lack some.
_DTYPES = {
    "BOOL": "bool",
    "U8": "uint8",
    "U16": "uint16",
    "U32": "uint32",
    "U64": "uint64",
    "I8": "int8",
    "I16": "int16",
    "I32": "int32",
    "I64": "int64",
    "F4": "float4_e2m1fn_x2",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
    "BF16": "bfloat16",
    "F16": "float16",
    "F32": "float32",
    "F64": "float64",
    "C64": "complex64",
}


def parse_json_object(text: bytes) -> dict[str, Any]:
    try:
        parsed = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"its JSON is malformed: {error}") from error
    if not isinstance(parsed, dict):
        raise ValueError("its JSON is not an object")
    return parsed


def _are_counts(values: list[Any]) -> bool:
    return all(type(value) is int and 0 <= value < 1 << 63 for value in values)


def _is_shape(sizes: list[Any]) -> bool:
    return len(sizes) <= _MOST_DIMENSIONS and _are_counts(sizes) and math.prod(filter(None, sizes)) < 1 << 63


def _tensor_of(name: str, entry: object, data_offset: int) -> StoredTensor:
    match entry:
        case {"dtype": str(kind), "shape": list(shape), "data_offsets": [start, end]} if _is_shape(
            shape
        ) and _are_counts([start, end]):
            dtype = getattr(torch, _DTYPES.get(kind, ""), None)
        case _:
            raise ValueError(f"{name!r} lacks a valid dtype, shape or data_offsets")
    if dtype is None:
        raise ValueError(f"{name!r} has the dtype {kind!r}, which PyTorch {torch.__version__} does not")
    if kind == "F4":
        # The file counts values, and PyTorch pairs of them.
        if not shape or shape[-1] % 2:
            raise ValueError(f"{name!r} is F4, and its last dimension is not even")
        shape = [*shape[:-1], shape[-1] // 2]
    tensor = StoredTensor.dense(data_offset + start, dtype, shape)
    if tensor.nbytes != end - start:
        raise ValueError(f"{name!r} needs {tensor.nbytes} bytes, and its data_offsets span {end - start}")
    return tensor


def dtype_name(dtype: torch.dtype) -> str:
    for name, attribute in _DTYPES.items():
        if getattr(torch, attribute, None) == dtype:
            return name
    raise ValueError(f"safetensors cannot hold {dtype}")


def header_of(tensors: Mapping[str, torch.Tensor], metadata: Mapping[str, str] | None) -> bytes:
    """For a file that has the tensors in this order. It is padded so that they start at a multiple of 8 bytes."""
    entries: dict[str, Any] = {"__metadata__": dict(metadata)} if metadata else {}
    end = 0
    for name, tensor in tensors.items():
        kind, shape = dtype_name(tensor.dtype), list(tensor.shape)
        if kind == "F4":
            shape[-1] *= 2
        entries[name] = {"dtype": kind, "shape": shape, "data_offsets": [end, end + tensor.nbytes]}
        end += tensor.nbytes
    text = json.dumps(entries, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text


def read_header_bytes(file: Handle) -> bytes:
    """All that comes before the first tensor."""
    if file.size < 8:
        raise ValueError(f"it has only {file.size} bytes")
    start = file.read(0, min(file.size, _FIRST_READ_BYTES))
    length = int.from_bytes(start[:8], "little")
    if start.startswith(b"version https://git-lfs"):
        raise ValueError("it is a Git LFS pointer; fetch the real file with git lfs pull")
    if length > min(MOST_JSON_BYTES, file.size - 8):
        raise ValueError(f"its header claims {length} bytes; the file has {file.size}, and the limit is 100 MB")
    if 8 + length > len(start):
        start += file.read(len(start), 8 + length - len(start))
    return start[: 8 + length]


def read_header(file: Handle) -> dict[str, StoredTensor]:
    return parse_header(read_header_bytes(file), file.size)


def parse_header(header: bytes, file_size: int) -> dict[str, StoredTensor]:
    """The file's tensors, in the order in which they are stored. Raises ValueError unless they fill it exactly."""
    entries = parse_json_object(header[8:])
    entries.pop("__metadata__", None)
    end = len(header)
    tensors = [(name, _tensor_of(name, entry, end)) for name, entry in entries.items()]
    tensors.sort(key=lambda pair: (pair[1].offset, pair[1].nbytes))
    for name, tensor in tensors:
        if tensor.offset != end:
            raise ValueError(f"{name!r} {'overlaps another tensor' if tensor.offset < end else 'follows a gap'}")
        end += tensor.nbytes
    if end != file_size:
        raise ValueError(f"its tensors end at byte {end}, and the file at byte {file_size}")
    return dict(tensors)
