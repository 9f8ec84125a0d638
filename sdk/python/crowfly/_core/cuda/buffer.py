"""Recognises GPU memory, without loading the driver or importing the library that owns it."""

import math
import sys
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

# As in cuda.h.
_STREAM_LEGACY = 1
_STREAM_PER_THREAD = 2


@dataclass(frozen=True, slots=True, eq=False)
class DeviceBuffer:
    """A run of bytes on a GPU. It keeps `owner` alive. Work that `stream` holds comes before any copy."""

    owner: object
    address: int
    nbytes: int
    stream: int
    readonly: bool

    def __len__(self) -> int:
        return self.nbytes

    def __getitem__(self, part: slice) -> "DeviceBuffer":
        start, stop, step = part.indices(self.nbytes)
        if step != 1:
            raise ValueError("GPU memory cannot be sliced with a step")
        return replace(self, address=self.address + start, nbytes=max(stop - start, 0))


def device_buffer(source: object, writable: bool) -> DeviceBuffer | None:
    """None unless it is GPU memory. Call it on the user's thread, since PyTorch's current stream is the thread's."""
    buffer: DeviceBuffer
    if isinstance(source, DeviceBuffer):
        buffer = source
    elif isinstance(source, getattr(sys.modules.get("torch"), "Tensor", ())):
        # Its array interface refuses tensors that need gradients, lacks some dtypes, and names no stream.
        return _of_tensor(source, writable)
    elif (interface := getattr(source, "__cuda_array_interface__", None)) is not None:
        buffer = _of_interface(source, interface)
    else:
        return None
    if writable and buffer.readonly:
        raise TypeError("the destination is read-only")
    return buffer


def for_another_thread(source: object, writable: bool) -> object:
    """GPU memory with this thread's current stream noted. Anything else, or anything wrong, is left to that thread."""
    with suppress(TypeError, ValueError):
        if (buffer := device_buffer(source, writable)) is not None:
            return buffer
    return source


def as_run_of_bytes(tensor: Any, writable: bool) -> Any:
    """The tensor, on whatever device, if its memory is just its values in order. A source that is not is copied."""
    if tensor.layout != sys.modules["torch"].strided:
        raise TypeError(f"a tensor must be dense, and this one's layout is {tensor.layout}")
    if not tensor.is_contiguous() or tensor.is_conj() or tensor.is_neg():
        if writable:
            raise ValueError("the destination is not contiguous, or is a conjugated or negated view")
        tensor = tensor.detach().resolve_conj().resolve_neg().contiguous()
    end = tensor.storage_offset() * tensor.element_size() + tensor.nbytes
    # As with a DTensor, or a parameter whose storage has been released.
    if tensor.nbytes and (not tensor.data_ptr() or end > tensor.untyped_storage().nbytes()):
        raise ValueError("the tensor has no storage of its own for its elements")
    return tensor


def _of_tensor(tensor: Any, writable: bool) -> DeviceBuffer | None:
    if not tensor.is_cuda:
        return None
    tensor = as_run_of_bytes(tensor, writable)
    stream = sys.modules["torch"].cuda.current_stream(tensor.device).cuda_stream
    return DeviceBuffer(tensor, tensor.data_ptr(), tensor.nbytes, _from_any_thread(stream), readonly=False)


def _of_interface(owner: object, interface: dict[str, Any]) -> DeviceBuffer:
    if interface.get("mask") is not None:
        raise TypeError("a masked GPU array is not a run of bytes")
    shape, item_bytes = interface["shape"], _item_bytes(interface["typestr"])
    size = math.prod(shape) * item_bytes
    if size and (strides := interface.get("strides")) is not None:
        expected = item_bytes
        for length, stride in zip(reversed(shape), reversed(strides), strict=True):
            if length > 1 and stride != expected:
                raise ValueError("the GPU array is not contiguous, in C's order")
            expected *= length
    address, readonly = interface["data"]
    return DeviceBuffer(owner, address or 0, size, _from_any_thread(interface.get("stream")), readonly)


def _item_bytes(typestr: str) -> int:
    """Such as "<f4", or "<M8[ns]". Text is counted in characters of four bytes."""
    kind, count = typestr[1:2], typestr[2:].partition("[")[0]
    if kind in ("O", "t") or not count.isdecimal():
        raise TypeError(f"a GPU array of type {typestr!r} is not a run of bytes")
    return int(count) * (4 if kind == "U" else 1)


def _from_any_thread(stream: int | None) -> int:
    # Waiting for the legacy default stream also waits for each thread's default stream.
    return _STREAM_LEGACY if not stream or stream == _STREAM_PER_THREAD else stream
