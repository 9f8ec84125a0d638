"""A secondary tier for vLLM's KV offloading. Name this module as the tier's module_path and as the connector's."""

import secrets
import time
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, ClassVar, NamedTuple, TypeVar

from vllm.config import VllmConfig
from vllm.distributed.kv_transfer.kv_connector.v1 import offloading_connector
from vllm.distributed.kv_transfer.kv_connector.v1.base import KVConnectorRole
from vllm.v1.kv_cache_interface import KVCacheConfig
from vllm.v1.kv_offload.base import (
    Locality,
    LookupResult,
    Medium,
    OffloadingSpec,
    OffloadKey,
    ReqContext,
    RequestOffloadingContext,
    ScheduleEndContext,
)
from vllm.v1.kv_offload.tiering.async_lookup import AsyncLookupManager
from vllm.v1.kv_offload.tiering.backpressure import BackpressureDetector
from vllm.v1.kv_offload.tiering.base import JobResult, SecondaryTierManager, TransferJob
from vllm.v1.request import Request

from crowfly.kv._digest import digest
from crowfly.kv._settings import open_cache
from crowfly.kv._vllm_identity import Identity

__all__ = ["CrowflyTier", "OffloadingConnector"]

_Value = TypeVar("_Value")


class _Salt(NamedTuple):
    text: str


# vLLM passes a tier neither its config nor the request, so the connector lends these while it calls down.
_identity: ContextVar[Identity] = ContextVar("identity")
_salt: ContextVar[_Salt] = ContextVar("salt")


@contextmanager
def _lending(variable: ContextVar[_Value], value: _Value) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


class OffloadingConnector(offloading_connector.OffloadingConnector):
    """vLLM's connector, which also tells CrowflyTier which weights, settings and adapters the chunks are for."""

    def __init__(self, vllm_config: VllmConfig, role: KVConnectorRole, kv_cache_config: KVCacheConfig) -> None:
        if role != KVConnectorRole.SCHEDULER:
            super().__init__(vllm_config, role, kv_cache_config)
            return
        self._identity = Identity(vllm_config, kv_cache_config)
        with _lending(_identity, self._identity):
            super().__init__(vllm_config, role, kv_cache_config)

    def on_new_request(self, request: Request) -> None:
        with _lending(_salt, _Salt(self._identity.salt_of(request))):
            super().on_new_request(request)

    def reset_cache(self) -> bool | None:
        self._identity.change("a reset of the connector's cache")
        return super().reset_cache()


class _Lookups(AsyncLookupManager):
    def __init__(self, tier_type: str, find: Callable[[list[OffloadKey], ReqContext], list[bool]]) -> None:
        self._find = find
        super().__init__(tier_type)

    def batch_lookup(self, keys: list[OffloadKey], req_context: ReqContext) -> list[bool]:
        return self._find(keys, req_context)


class CrowflyTier(SecondaryTierManager):
    """Its settings are the cache's `url`, and any of Cache's keyword arguments."""

    medium: ClassVar[Medium] = Medium.STORAGE

    def __init__(
        self,
        offloading_spec: OffloadingSpec,
        primary_kv_view: memoryview,
        tier_type: str,
        backpressure_detector: BackpressureDetector | None = None,
        locality: str = "REMOTE",
        **settings: Any,
    ) -> None:
        super().__init__(offloading_spec, primary_kv_view, tier_type, backpressure_detector)
        if (identity := _identity.get(None)) is None:
            raise ValueError(
                "vLLM does not tell CrowflyTier which weights it has. "
                'Add "kv_connector_module_path": "crowfly.kv.vllm" to --kv-transfer-config.'
            )
        self.locality = Locality(locality)
        self._identity = identity
        config = offloading_spec.config
        # A chunk is one row of the primary tier, which holds every rank's part.
        layout = (config.groups, config.cache, config.parallel.rank, config.parallel.world_size, self.block_size_bytes)
        forms = (config.replicated_layout, config.canonical_layout, config.kv_cache_layout)
        self._cache = open_cache(settings, ("vllm", layout, forms), "the tier's settings")
        self._pool = primary_kv_view.cast("B")
        self._cache.register(self._pool)
        self._lookups = _Lookups(tier_type, lambda *asked: self._cache.exists(self._names(*asked)).result())
        self._running: dict[int, Future[None]] = {}
        self._finished: deque[tuple[TransferJob, list[bool], float]] = deque()

    def on_new_request(self, req_context: ReqContext) -> RequestOffloadingContext:
        # A request that another engine makes of this one has no known salt, and so shares nothing.
        req_context.set_state(_salt.get(None) or _Salt(secrets.token_hex(16)))
        return RequestOffloadingContext()

    def lookup(self, key: OffloadKey, req_context: ReqContext) -> LookupResult:
        if not self._cache.is_available:
            return LookupResult.MISS
        found = self._lookups.lookup(key, req_context)
        return LookupResult.RETRY if found is None else LookupResult.HIT if found else LookupResult.MISS

    def on_schedule_end(self, context: ScheduleEndContext) -> None:
        self._lookups.flush()

    def on_request_finished(self, req_context: ReqContext) -> None:
        self._lookups.cleanup(req_context.req_id)

    def submit_store(self, job_metadata: TransferJob) -> None:
        names = self._names(job_metadata.keys, job_metadata.req_context)
        self._follow(job_metadata, self._cache.put(names, self._rows(job_metadata), replace=False))

    def submit_load(self, job_metadata: TransferJob) -> None:
        names = self._names(job_metadata.keys, job_metadata.req_context)
        self._follow(job_metadata, self._cache.get(names, self._rows(job_metadata)))

    def get_finished_jobs(self) -> Iterable[JobResult]:
        results = []
        while self._finished:
            job, flags, seconds = self._finished.popleft()
            del self._running[job.job_id]
            moved = [key for key, flag in zip(job.keys, flags, strict=True) if flag]
            is_partial_load = job.is_promotion and not all(flags)
            if is_partial_load:
                self._lookups.mark_miss(set(job.keys).difference(moved))  # Or vLLM would ask for them for ever.
            kept = moved if is_partial_load and moved else None
            results.append(JobResult(job.job_id, all(flags), kept, seconds, len(moved) * self.block_size_bytes))
        return results

    def has_pending_work(self) -> bool:
        return bool(self._running)

    def drain_jobs(self) -> None:
        wait(self._running.values())

    def shutdown(self) -> None:
        self._lookups.shutdown()
        self._cache.close()
        self._pool.release()  # vLLM cannot unmap the pool while a view of it lasts.

    def _names(self, keys: Collection[OffloadKey], context: ReqContext) -> list[str]:
        folder = digest(self._identity.name, context.get_state(_Salt) or secrets.token_hex(16))
        return [f"{folder}/{key.hex()}" for key in keys]

    def _rows(self, job: TransferJob) -> Sequence[memoryview]:
        size = self.block_size_bytes
        return [self._pool[row * size : (row + 1) * size] for row in map(int, job.chunk_ids)]

    def _follow(self, job: TransferJob, transfer: Future[list[bool]]) -> None:
        # Whoever waits for the transfer itself may wake before its callback has run.
        reported = self._running[job.job_id] = Future()
        started = time.monotonic()

        def report(done: Future[list[bool]]) -> None:
            self._finished.append((job, done.result(), time.monotonic() - started))
            reported.set_result(None)

        transfer.add_done_callback(report)
