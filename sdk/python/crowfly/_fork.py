"""A forked child has its parent's objects, but none of the threads that work for them or may hold their locks."""

import os
import threading
import weakref
from typing import Any, Protocol

import urllib3


class Renewable(Protocol):
    def after_fork(self) -> None: ...


generation = 0
"""Differs between a process and its child. For objects that are too many to register."""

_renewables: weakref.WeakSet[Renewable] = weakref.WeakSet()
_inherited: list[Any] = []  # Never freed: that takes locks which one of the parent's threads may have held.


def renew_in_children(renewable: Renewable) -> None:
    _renewables.add(renewable)


def renew_boto(boto: Any) -> None:
    """Gives it connections of its own: on shared ones, two processes would read each other's replies."""
    http = boto._endpoint.http_session
    _inherited.append((http._manager, http._proxy_managers))
    pools = urllib3.PoolManager(**http._manager.connection_pool_kw)
    pools.pool_classes_by_scheme = http._manager.pool_classes_by_scheme
    http._manager, http._proxy_managers = pools, {}
    credentials = boto._request_signer._credentials
    if hasattr(credentials, "_refresh_lock"):
        credentials._refresh_lock = threading.Lock()


def _in_child() -> None:
    global generation
    generation += 1
    for renewable in list(_renewables):
        renewable.after_fork()


os.register_at_fork(after_in_child=_in_child)
