"""Callers' buffers and tensors, as bytes."""

import mmap
import sys
from typing import Any

from crowfly import _native
from crowfly._core.cuda.buffer import DeviceBuffer, as_run_of_bytes, device_buffer

View = memoryview | DeviceBuffer


def view_of_tensor(tensor: Any, writable: bool) -> memoryview:
    if tensor.device.type != "cpu":
        raise TypeError(f"a tensor on {tensor.device} has no bytes that Crowfly can reach")
    tensor = as_run_of_bytes(tensor, writable)
    if tensor.nbytes == 0:
        return memoryview(bytearray())
    # Not through numpy(), which would keep the storage from ever being resized.
    return memoryview(_native.Region(tensor.data_ptr(), tensor.nbytes, tensor.untyped_storage()))


def _view_of_buffer(buffer: Any, writable: bool) -> memoryview:
    dtype = getattr(buffer, "dtype", None)
    if getattr(dtype, "hasobject", False):
        raise TypeError("an array of Python objects has no bytes of its own")
    if hasattr(buffer, "__array_interface__") and getattr(dtype, "kind", "") in ("m", "M", "V"):
        buffer = buffer.view(f"S{buffer.itemsize}")  # NumPy exports no buffer of times, or of types like bfloat16.
    try:
        view = memoryview(buffer)
    except TypeError:
        raise TypeError(f"a buffer, an array or a tensor is needed, not {type(buffer).__name__}") from None
    except BufferError as error:  # As from JAX, whose arrays of bfloat16 on a GPU have no array interface.
        raise TypeError(f"an array of {dtype} does not show its bytes, so pass its view('uint8'): {error}") from None
    if writable and view.readonly:
        raise TypeError(f"the destination, of type {type(buffer).__name__}, is read-only")
    if view.nbytes == 0:
        return memoryview(bytearray())
    if view.c_contiguous:
        return view.cast("B")
    if writable:
        raise ValueError("the destination is not contiguous in C order: read into one that is, and copy from there")
    return memoryview(view.tobytes())


def view_of(buffer: object, writable: bool) -> View:
    """All its bytes, in C order. A source that is not contiguous is copied; such a destination is refused."""
    if type(buffer) is bytearray or (type(buffer) is bytes and not writable):
        return memoryview(buffer)
    if (on_device := device_buffer(buffer, writable)) is not None:
        return on_device
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(buffer, torch.Tensor):
        return view_of_tensor(buffer, writable)
    return _view_of_buffer(buffer, writable)


def registered_buffer(size: int) -> memoryview:
    """New memory that RDMA registers once, and not for each command. It lasts as long as any view of it does."""
    if size < 1:
        raise ValueError(f"a registered buffer has at least 1 byte, not {size}")
    # Not the caller's memory: a tensor's can move, and the NIC would go on using the old pages.
    registration = _native.Registration(memoryview(mmap.mmap(-1, size, mmap.MAP_PRIVATE)))
    return memoryview(_native.Region(registration.address, size, registration))
