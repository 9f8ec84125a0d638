"""The few calls of CUDA's driver API that staging needs. The driver is loaded on first use."""

import ctypes
import functools
import os
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

# Names and values are cuda.h's.
STREAM_LEGACY = 1
STREAM_PER_THREAD = 2
STREAM_CAPTURE_MODE_THREAD_LOCAL = 1
_STREAM_NON_BLOCKING = 1
_MEMHOSTREGISTER_PORTABLE = 1
_POINTER_ATTRIBUTE_CONTEXT = 1
_POINTER_ATTRIBUTE_MEMORY_TYPE = 2
_POINTER_ATTRIBUTE_DEVICE_ORDINAL = 9
_ERROR_HOST_MEMORY_ALREADY_REGISTERED = 712

# Where cuda.h maps a name to one that ends in _v2, the bare symbol is an older call with other arguments.
_ARGUMENTS: dict[str, list[Any]] = {
    "cuGetErrorName": [c_int, POINTER(c_char_p)],
    "cuInit": [c_uint],
    "cuDeviceGet": [POINTER(c_int), c_int],
    "cuDevicePrimaryCtxRetain": [POINTER(c_void_p), c_int],
    "cuCtxGetCurrent": [POINTER(c_void_p)],
    "cuCtxSetCurrent": [c_void_p],
    "cuPointerGetAttributes": [c_uint, POINTER(c_int), POINTER(c_void_p), c_uint64],
    "cuMemHostRegister_v2": [c_void_p, c_size_t, c_uint],
    "cuMemcpyHtoDAsync_v2": [c_uint64, c_void_p, c_size_t, c_void_p],
    "cuMemcpyDtoHAsync_v2": [c_void_p, c_uint64, c_size_t, c_void_p],
    "cuStreamCreate": [POINTER(c_void_p), c_uint],
    "cuStreamSynchronize": [c_void_p],
    "cuStreamDestroy_v2": [c_void_p],
    "cuThreadExchangeStreamCaptureMode": [POINTER(c_int)],
}


class Driver:
    """Contexts, streams and addresses are integers. Each call releases the GIL, and fails with RuntimeError."""

    def __init__(self) -> None:
        try:
            library = ctypes.CDLL("libcuda.so.1")
        except OSError as error:
            raise RuntimeError(f"GPU memory needs NVIDIA's CUDA driver, which did not load: {error}") from error
        self._functions = {name: library[name] for name in _ARGUMENTS}
        for name, function in self._functions.items():
            function.argtypes = _ARGUMENTS[name]
        self._primary_contexts: dict[int, int] = {}
        self.process = os.getpid()
        self._call("cuInit", 0)

    def current_context(self) -> int:
        context = c_void_p()
        self._call("cuCtxGetCurrent", byref(context))
        return context.value or 0

    def set_context(self, context: int) -> None:
        self._call("cuCtxSetCurrent", context)

    def exchange_capture_mode(self, mode: c_int) -> None:
        """Swaps it with this thread's."""
        self._call("cuThreadExchangeStreamCaptureMode", byref(mode))

    def context_of(self, address: int) -> int:
        context, memory_type, ordinal = c_void_p(), c_uint(), c_int()
        names = (c_int * 3)(
            _POINTER_ATTRIBUTE_CONTEXT, _POINTER_ATTRIBUTE_MEMORY_TYPE, _POINTER_ATTRIBUTE_DEVICE_ORDINAL
        )
        places = (c_void_p * 3)(*map(ctypes.addressof, (context, memory_type, ordinal)))
        self._call("cuPointerGetAttributes", 3, names, places, address)
        if not memory_type.value:
            raise ValueError(f"the CUDA driver knows no memory at the buffer's address, {address:#x}")
        # Memory from a pool or from cuMemMap, as PyTorch's expandable segments are, has a device but no context.
        return context.value or self._primary_context(ordinal.value)

    def pin(self, address: int, size: int) -> None:
        """For every context. It may be repeated."""
        arguments = address, size, _MEMHOSTREGISTER_PORTABLE
        self._call("cuMemHostRegister_v2", *arguments, allowed=_ERROR_HOST_MEMORY_ALREADY_REGISTERED)

    def create_stream(self) -> int:
        """In the current context. It neither waits for the default stream nor holds that up."""
        stream = c_void_p()
        self._call("cuStreamCreate", byref(stream), _STREAM_NON_BLOCKING)
        return stream.value or 0

    def synchronise(self, stream: int) -> None:
        self._call("cuStreamSynchronize", stream)

    def destroy_stream(self, stream: int) -> None:
        self._call("cuStreamDestroy_v2", stream)

    def start_to_device(self, device_address: int, host_address: int, size: int, stream: int) -> None:
        self._call("cuMemcpyHtoDAsync_v2", device_address, host_address, size, stream)

    def start_to_host(self, device_address: int, host_address: int, size: int, stream: int) -> None:
        self._call("cuMemcpyDtoHAsync_v2", host_address, device_address, size, stream)

    def _primary_context(self, ordinal: int) -> int:
        if ordinal not in self._primary_contexts:
            device, context = c_int(), c_void_p()
            self._call("cuDeviceGet", byref(device), ordinal)
            self._call("cuDevicePrimaryCtxRetain", byref(context), device)
            self._primary_contexts[ordinal] = context.value or 0
        return self._primary_contexts[ordinal]

    def _call(self, name: str, *arguments: object, allowed: int = 0) -> None:
        result = self._functions[name](*arguments)
        if result not in (0, allowed):
            text = c_char_p()
            self._functions["cuGetErrorName"](result, byref(text))
            raise RuntimeError(f"CUDA's {name} failed with {(text.value or b'an unknown error').decode()} ({result})")


_load = functools.cache(Driver)


def load_driver() -> Driver:
    driver = _load()
    if driver.process != os.getpid():
        raise RuntimeError("CUDA cannot be used in a child forked after its first use: start the child with 'spawn'")
    return driver
