"""An L2 adapter for `lmcache server`. vLLM must use the connector in crowfly.kv.lmcache_connector."""

import itertools
import os
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from importlib.metadata import version
from typing import Any

from lmcache.v1.distributed.api import MemoryResidency, MemorySegment, MemoryTags
from lmcache.v1.distributed.internal_api import L1MemoryDesc
from lmcache.v1.distributed.l2_adapters.native_connector_l2_adapter import NativeConnectorL2Adapter

from crowfly import _native
from crowfly.kv._cache import Cache
from crowfly.kv._counters import log
from crowfly.kv._settings import open_cache

__all__ = ["CrowflyL2Adapter"]

SALT_PREFIX = "crowfly-"  # Of the cache salts that hold an engine's identity.

_Completion = tuple[int, bool, str, list[bool]]  # The call's id, whether it succeeded, why not, and each key's flag.


class CrowflyL2Adapter(NativeConnectorL2Adapter):
    """Its adapter_params are the cache's `url`, and any of Cache's keyword arguments."""

    def __init__(self, params: dict[str, Any], l1_memory_desc: L1MemoryDesc | None = None) -> None:
        self._cache = open_cache(params, ("lmcache", version("lmcache")), "adapter_params")
        if l1_memory_desc is not None and (size := l1_memory_desc.stable_registration_size):
            self._cache.register(_native.Region(l1_memory_desc.ptr, size, l1_memory_desc))
        tags = MemoryTags(MemorySegment.STORAGE, MemoryResidency.REMOTE)
        super().__init__(_Client(self._cache), tags, type_name="crowfly")

    def report_status(self) -> dict[str, Any]:
        # An outage leaves is_healthy alone: restarting the server would not end it.
        return super().report_status() | {"is_available": self._cache.is_available, **self._cache.stats()}


class _Client:
    """What LMCache asks of a native connector. It has no delete, because other servers share the chunks."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._event = os.eventfd(0, os.EFD_CLOEXEC | os.EFD_NONBLOCK)
        self._ids = itertools.count(1)
        self._completions: deque[_Completion] = deque()
        self._unnamed_models: set[str] = set()

    def event_fd(self) -> int:
        return self._event

    def submit_batch_exists(self, keys: list[str]) -> int:
        return self._submit(keys, self._cache.exists)

    def submit_batch_get(self, keys: list[str], buffers: list[memoryview]) -> int:
        return self._submit(keys, partial(self._cache.get, buffers=buffers))

    def submit_batch_set(self, keys: list[str], buffers: list[memoryview]) -> int:
        return self._submit(keys, partial(self._cache.put, buffers=buffers), needs_all=True)

    def drain_completions(self) -> list[_Completion]:
        os.eventfd_read(self._event)  # LMCache has polled it.
        return [self._completions.popleft() for _ in range(len(self._completions))]

    def close(self) -> None:
        self._cache.close()
        if self._event >= 0:
            os.close(self._event)
            self._event = -1

    def _submit(
        self, keys: list[str], start: Callable[[Sequence[str]], Future[list[bool]]], needs_all: bool = False
    ) -> int:
        call = next(self._ids)

        def complete(flags: list[bool]) -> None:
            failed = needs_all and not all(flags)
            self._completions.append((call, not failed, "some chunks were not stored" if failed else "", flags))
            os.eventfd_write(self._event, 1)

        if (names := self._names(keys)) is None:
            complete([False] * len(keys))
        else:
            start(names).add_done_callback(lambda done: complete(done.result()))
        return call

    def _names(self, keys: list[str]) -> list[str] | None:
        """None unless each key says which weights it is for. The model's name is left out: it may be a node's path."""
        names = []
        for key in keys:
            model, rank, group, tokens, *salt = key.split("@")
            if not salt or not salt[0].startswith(SALT_PREFIX) or not salt[0].isprintable():
                if model not in self._unnamed_models:
                    self._unnamed_models.add(model)
                    log.error(
                        "%s is not cached in Crowfly, because its engine does not say which weights it has. Add "
                        '"kv_connector_module_path": "crowfly.kv.lmcache_connector" to vLLM\'s --kv-transfer-config.',
                        model,
                    )
                return None
            names.append(f"{salt[0].removeprefix(SALT_PREFIX)}/{rank}-{group}-{tokens}")
        return names
