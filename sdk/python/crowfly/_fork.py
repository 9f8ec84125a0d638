"""A forked child has its parent's objects, but none of the threads that work for them or may hold their locks."""

import os
import weakref
from typing import Protocol


class Renewable(Protocol):
    def after_fork(self) -> None: ...


generation = 0
"""Differs between a process and its child. For objects that are too many to register."""

_renewables: weakref.WeakSet[Renewable] = weakref.WeakSet()


def renew_in_children(renewable: Renewable) -> None:
    _renewables.add(renewable)


def _in_child() -> None:
    global generation
    generation += 1
    for renewable in list(_renewables):
        renewable.after_fork()


os.register_at_fork(after_in_child=_in_child)
