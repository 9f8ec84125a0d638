"""A storage back end for SGLang's HiCache. SGLang calls it on threads of its own, which wait for the results."""

import builtins
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any

import torch
from sglang.srt.mem_cache.hicache_storage import (
    HiCacheStorage,
    HiCacheStorageConfig,
    PoolHitPolicy,
    PoolName,
    PoolTransfer,
    PoolTransferResult,
    l3_page_span,
)

from crowfly import _native
from crowfly.kv import _settings
from crowfly.kv._counters import log
from crowfly.kv._digest import digest
from crowfly.kv._sglang_identity import identity_of, weights_updated

__all__ = ["CrowflyStorage"]

_KV = PoolName.KV.value

_Move = Callable[[Sequence[str], Sequence[object]], Future[list[bool]]]


class CrowflyStorage(HiCacheStorage):
    """Its extra config has the cache's `url`, any of Cache's keyword arguments, and perhaps a name for `weights`."""

    # Each rank keeps its own pages, even those of which SGLang would share one copy. No rank can then read another's.
    requires_rank_local_backup = True

    def __init__(self, storage_config: HiCacheStorageConfig, _arguments: object = None) -> None:
        if storage_config.unified_suffixes is not None or storage_config.unified_pool_plans is not None:
            raise ValueError("Crowfly's back end does not support HiCache's unified key scheme")
        extra = storage_config.extra_config or {}
        # SGLang looks at this next. Without it, every page is copied once more, and in another order.
        self._is_in_place = bool(extra.setdefault("interface_v1", 1)) and not storage_config.kv_sharded_store
        namespace = "sglang", identity_of(storage_config, extra.get("weights")), self._is_in_place
        # SGLang keeps settings of its own here too, so unknown ones are no error.
        settings = {name: extra[name] for name in _settings.NAMES if name in extra}
        self._cache = _settings.open_cache(settings, namespace, "--hicache-storage-backend-extra-config")
        self._put: _Move = partial(self._cache.put, replace=False)
        self._pools: dict[str, Any] = {}
        self._folders: dict[str, str] = {}
        self._refusing: builtins.set[str] = set()

    def register_mem_pool_host(self, mem_pool_host: Any) -> None:
        super().register_mem_pool_host(mem_pool_host)
        self._add_pool(_KV, mem_pool_host)

    def register_mem_host_pool_v2(self, host_pool: Any, host_pool_name: str) -> None:
        super().register_mem_host_pool_v2(host_pool, host_pool_name)
        if str(host_pool_name) != _KV or _KV not in self._pools:
            self._add_pool(str(host_pool_name), host_pool)

    def exists(self, key: str) -> bool:
        return self.batch_exists([key]) == 1

    def batch_exists(self, keys: list[str], extra_info: object = None) -> int:
        return _leading(self._find([_KV], keys)[_KV])

    def batch_exists_v2(
        self, keys: list[str], pool_transfers: list[PoolTransfer] | None = None, extra_info: object = None
    ) -> PoolTransferResult:
        # A pool of block groups is only a second form of the KV pages, and never limits the hit.
        needed = [each for each in pool_transfers or () if each.hit_policy != PoolHitPolicy.BLOCK_GROUPS]
        found = self._find([_KV, *(transfer.name for transfer in needed)], keys)
        hits = {_KV: _leading(found[_KV])}
        lengths = set(range(1, hits[_KV] + 1))
        for transfer in needed:
            flags = found[transfer.name][: hits[_KV]]
            if transfer.hit_policy == PoolHitPolicy.TRAILING_PAGES:
                window = max(1, len(transfer.keys or ()))
                usable = [end for end in range(1, len(flags) + 1) if all(flags[max(0, end - window) : end])]
            else:
                usable = list(range(1, _leading(flags) + 1))
            hits[transfer.name] = max(usable, default=0)
            lengths.intersection_update(usable)
        return PoolTransferResult(max(lengths, default=0), hits, sorted(lengths))

    def batch_get_v1(self, keys: list[str], host_indices: torch.Tensor, extra_info: object = None) -> list[bool]:
        return self._move_in_place(self._cache.get, _KV, keys, host_indices)

    def batch_set_v1(self, keys: list[str], host_indices: torch.Tensor, extra_info: object = None) -> list[bool]:
        return self._move_in_place(self._put, _KV, keys, host_indices)

    def batch_get_v2(self, transfers: list[PoolTransfer], extra_info: object = None) -> dict[str, list[bool]]:
        return self._move_pools(self._cache.get, transfers)

    def batch_set_v2(self, transfers: list[PoolTransfer], extra_info: object = None) -> dict[str, list[bool]]:
        return self._move_pools(self._put, transfers)

    def get(self, key: str, target_location: Any = None, target_sizes: Any = None) -> torch.Tensor | None:
        return self.batch_get([key], [target_location])[0]

    def batch_get(
        self, keys: list[str], target_locations: Any = None, target_sizes: Any = None
    ) -> list[torch.Tensor | None]:
        flags = self._move(self._cache.get, _KV, keys, target_locations)
        return [page if flag else None for page, flag in zip(target_locations, flags, strict=True)]

    def set(self, key: str, value: Any = None, target_location: Any = None, target_sizes: Any = None) -> bool:
        return self.batch_set([key], [value])

    def batch_set(
        self, keys: list[str], values: Any = None, target_locations: Any = None, target_sizes: Any = None
    ) -> bool:
        return all(self._move(self._put, _KV, keys, values))

    def clear(self) -> None:
        raise NotImplementedError(f"other engines share {self._cache.url}; to empty it, use `crowfly rm --recursive`")

    def close(self) -> None:
        self._cache.close()

    def _add_pool(self, name: str, pool: Any) -> None:
        self._pools[name] = pool
        form = (type(pool).__name__, pool.layout, pool.dtype, l3_page_span(pool), pool.storage_format_tag)
        layers = getattr(pool, "start_layer", None), getattr(pool, "end_layer", None)
        self._folders[name] = f"{name}-{digest(form, layers)}"
        for tensor in getattr(pool, "get_hybrid_pool_buffer", list)():
            with suppress(TypeError, ValueError):  # It is a view, or part of another pool, and works unregistered.
                self._cache.register(tensor)

    def _names(self, pool: str, keys: Sequence[str]) -> list[str]:
        return [f"{self._folders.get(pool, pool)}/{key}" for key in keys]

    def _find(self, pools: Sequence[str], keys: Sequence[str]) -> dict[str, list[bool]]:
        names = [name for pool in pools for name in self._names(pool, keys)]
        flags = [False] * len(names) if weights_updated.is_set() else self._cache.exists(names).result()
        return {pool: flags[number * len(keys) : (number + 1) * len(keys)] for number, pool in enumerate(pools)}

    def _move(self, move: _Move, pool: str, keys: Sequence[str], pages: Sequence[object]) -> list[bool]:
        return [False] * len(keys) if weights_updated.is_set() else move(self._names(pool, keys), pages).result()

    def _move_pools(self, move: _Move, transfers: Sequence[PoolTransfer]) -> dict[str, list[bool]]:
        results: dict[str, list[bool]] = {}
        for transfer in transfers:
            flags = self._move_in_place(move, transfer.name, transfer.keys or [], transfer.host_indices)
            results.setdefault(transfer.name, []).extend(flags)
        return results

    def _move_in_place(self, move: _Move, pool: str, keys: Sequence[str], indices: torch.Tensor | None) -> list[bool]:
        try:
            pages = self._pages(pool, indices, len(keys))
        except Exception as error:  # Some pools refuse some layouts, and an exception would end SGLang's thread.
            if pool not in self._refusing:
                self._refusing.add(pool)
                log.error("The pool %s does not say where its pages are, so Crowfly cannot cache them: %r", pool, error)
            return [False] * len(keys)
        return self._move(move, pool, keys, pages)

    def _pages(self, name: str, indices: torch.Tensor | None, count: int) -> list[list[_native.Region]]:
        """Each page's pieces in the pool: its keys and its values, say, or those of each layer."""
        pool = self._pools[name]
        if name == _KV and not self._is_in_place:
            raise ValueError("its pages are stored flat, which is in another order")
        if count == 0 or getattr(pool, "kv_buffer", True) is None:  # Such a pool only numbers the others' pages.
            return [[] for _ in range(count)]
        addresses, sizes = pool.get_page_buffer_meta(indices)
        each, extra = divmod(len(addresses), count)
        if extra or not each:
            raise ValueError(f"the pool {name} gave {len(addresses)} pieces for {count} pages")
        pieces = [_native.Region(int(at), int(size), pool) for at, size in zip(addresses, sizes, strict=True)]
        return [pieces[start : start + each] for start in range(0, len(pieces), each)]


def _leading(flags: list[bool]) -> int:
    return flags.index(False) if False in flags else len(flags)
