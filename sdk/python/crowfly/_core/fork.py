"""A forked child has its parent's objects, but none of the threads that work for them or may hold their locks."""

import os
import weakref
from typing import Any

generation = 0
"""Differs between a process and its child. For objects that are too many to register."""

renewed: weakref.WeakSet[Any] = weakref.WeakSet()
"""A child calls after_fork() on each of these."""


def _in_child() -> None:
    global generation
    generation += 1
    for inherited in list(renewed):
        inherited.after_fork()


os.register_at_fork(after_in_child=_in_child)
