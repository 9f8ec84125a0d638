"""An epoch's number, and how it reaches DataLoader's workers even when they outlive the epoch."""

import ctypes
import operator
import os
import weakref
from multiprocessing.context import get_spawning_popen
from multiprocessing.sharedctypes import RawValue
from typing import Any

import torch.utils.data

_MOST_WORKERS = 256


class _Shared(ctypes.Structure):
    _fields_ = (
        ("number", ctypes.c_int64),
        ("changes", ctypes.c_int64),
        # For each worker that was resumed at its end: 1 + the number of workers, negated once that has been used.
        ("ended", ctypes.c_int16 * _MOST_WORKERS),
    )


class Epoch:
    """Its number is None until it is set."""

    def __init__(self) -> None:
        self._number: int | None = None
        self._changes = 0
        self._used_in: int | None = None  # A process's id.
        self._share()
        _epochs.add(self)

    def __getstate__(self) -> dict[str, Any]:
        self.own()
        return vars(self) | ({} if get_spawning_popen() else {"_shared": None})

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self._shared is None:
            self._share()
        _epochs.add(self)

    def own(self) -> None:
        """A process that inherits a data set and is not a worker, such as a rank, has an epoch of its own."""
        if self._owner != os.getpid() and not torch.utils.data.get_worker_info():
            self._share()

    def set(self, number: int) -> None:
        self._number = operator.index(number)
        if torch.utils.data.get_worker_info():
            self._changes = self._shared.changes
            return
        self.own()
        self._changes += 1
        self._shared.ended[:] = [0] * _MOST_WORKERS
        self._shared.number, self._shared.changes = self._number, self._changes

    def get(self) -> int | None:
        self.own()
        # A worker begins with the number that it was started with, since the others may be well into that epoch.
        if self._used_in == os.getpid() and (number := self.changed_to()) is not None:
            self._number, self._changes = number, self._shared.changes
        self._used_in = os.getpid()
        return self._number

    def changed_to(self) -> int | None:
        """In a worker, the number that the main process has set since get()."""
        is_changed = self._shared.changes != self._changes and torch.utils.data.get_worker_info()
        return int(self._shared.number) if is_changed else None

    def note_ended(self, worker: int, workers: int, has_ended: bool) -> None:
        """Records whether a worker was resumed at the end of this epoch."""
        if worker < _MOST_WORKERS:
            self._shared.ended[worker] = 1 + workers if has_ended else 0

    def take_ended(self, worker: int, workers: int) -> bool:
        """Whether all the workers were. It says so once to each."""
        marks = self._shared.ended[: max(workers, 1)]
        if workers > _MOST_WORKERS or marks[worker] < 0 or any(abs(mark) != 1 + workers for mark in marks):
            return False
        self._shared.ended[worker] *= -1
        return True

    def _share(self) -> None:
        # Some programs chain thousands of data sets. These share a few file descriptors, where tensors take one each.
        self._shared: Any = RawValue(_Shared, self._number or 0, self._changes)
        self._owner = os.getpid()


def _own_all() -> None:
    for epoch in list(_epochs):
        epoch.own()


_epochs: weakref.WeakSet[Epoch] = weakref.WeakSet()
os.register_at_fork(before=_own_all)
