"""Builds mock_cuda.cpp, and loads it where the real driver would be."""

import ctypes
import functools
import importlib.metadata
import subprocess
import tempfile
from ctypes import c_bool, c_char_p, c_int, c_long, c_size_t, c_void_p
from pathlib import Path

import pytest

SECOND_DEVICE = 1
PROGRAMS_OWN_CONTEXT = 2


@functools.cache
def library():
    """Once it is loaded, the process finds it by its soname."""
    headers = importlib.metadata.distribution("nvidia-cuda-runtime-cu12").locate_file("nvidia/cuda_runtime/include")
    with tempfile.TemporaryDirectory() as folder:
        built = f"{folder}/libcuda.so.1"
        flags = ["-std=c++20", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1"]
        subprocess.run(
            ["c++", *flags, "-isystem", headers, Path(__file__).with_suffix(".cpp"), "-o", built], check=True
        )
        loaded = ctypes.CDLL(built)
    for name, result, arguments in [
        ("adopt", None, [c_void_p, c_size_t, c_size_t, c_bool]),
        ("stream", c_void_p, [c_size_t]),
        ("launch_fill", None, [c_void_p, c_size_t, c_void_p, c_size_t, c_int]),
        ("set_context", None, [c_long]),
        ("context", c_long, []),
        ("capture_mode", c_long, []),
        ("count", c_long, [c_char_p]),
        ("set_count", None, [c_char_p, c_long]),
    ]:
        function = getattr(loaded, f"mock_{name}")
        function.restype, function.argtypes = result, arguments
    return loaded


class Array:
    """What CuPy, Numba or JAX would hand over. `memory` is the device's."""

    def __init__(self, content, context=0, *, hides_context=False, **interface):
        self.memory = bytearray(content)
        self.address = ctypes.addressof(ctypes.c_char.from_buffer(self.memory)) if self.memory else 0
        library().mock_adopt(self.address, len(self.memory), context, hides_context)
        defaults = {"version": 3, "shape": (len(self.memory),), "typestr": "|u1", "data": (self.address, False)}
        self.__cuda_array_interface__ = defaults | interface


class Gpu:
    def __getattr__(self, name):
        return getattr(library(), f"mock_{name}")

    def __getitem__(self, name):
        return library().mock_count(name.encode())

    def __setitem__(self, name, value):
        library().mock_set_count(name.encode(), value)


@pytest.fixture
def gpu():
    gpu = Gpu()
    for name in (
        "calls",
        "copies",
        "streams",
        "events",
        "synchronisations",
        "fail_copy",
        "interrupt_until",
        "capturing_elsewhere",
        "ruined_captures",
        "stalled",
        "unready_polls",
    ):
        gpu[name] = 0
    gpu.set_context(-1)
    yield gpu
    gpu.forget_device_memory()
    assert gpu["queued"] == 0
    assert gpu["pinned_bytes"] <= 64 << 20
