"""The memory that all of a process's readers hold for reading ahead."""

import functools
import weakref

SMALL_BYTES = 256 << 10
"""A reader can always have one window of this size, which is not counted."""

_SHARED_BYTES = 64 << 20

_held: dict[int, tuple[int, object]] = {}


class _Memory(bytearray):
    """Unlike its base, it can have a weak reference."""


def room() -> int:
    """Threads that ask at once can each take it, so the limit is passed by at most a window for each."""
    return _SHARED_BYTES - sum(size for size, _ in list(_held.values()))


def allocate(size: int) -> bytearray:
    data = _Memory(size)
    if size > SMALL_BYTES:
        # A callback written in Python would swallow a Ctrl-C that came while it ran.
        _held[id(data)] = size, weakref.ref(data, functools.partial(_held.pop, id(data)))
    return data
