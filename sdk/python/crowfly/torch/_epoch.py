"""An epoch's number, and how it reaches DataLoader's workers even when they outlive the epoch."""

import operator
import os
from typing import Any

import torch
import torch.utils.data


class Epoch:
    """This process's own."""

    _number = 0

    def set(self, number: int) -> None:
        self._number = operator.index(number)

    def get(self) -> int:
        return self._number


class SharedEpoch(Epoch):
    """Each holds a file descriptor, and some programs chain thousands of data sets, so only a shuffle has one."""

    def __init__(self) -> None:
        self._changes = 0
        self._used_in: int | None = None  # A process's id.
        # The number and the count of its changes, as the main process has them now.
        self._shared = torch.zeros(2, dtype=torch.int64, device="cpu").share_memory_()  # type: ignore[no-untyped-call]

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._shared.share_memory_()  # Only multiprocessing's pickles keep it shared.

    def set(self, number: int) -> None:
        super().set(number)
        if torch.utils.data.get_worker_info():
            self._changes = int(self._shared[1])
        else:
            self._changes += 1
            self._shared[0], self._shared[1] = self._number, self._changes

    def get(self) -> int:
        # A worker begins with the number that it was started with, since the others may be well into that epoch.
        if self._used_in == os.getpid() and torch.utils.data.get_worker_info():
            number, changes = self._shared.tolist()
            if changes != self._changes:
                self._number, self._changes = number, changes
        self._used_in = os.getpid()
        return self._number
