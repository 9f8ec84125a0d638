"""vLLM's side of LMCache with Crowfly. Name this module as the kv_connector_module_path."""

from lmcache.integration.vllm import lmcache_mp_connector
from lmcache.integration.vllm.lmcache_mp_metadata import LMCacheMPRequestTracker
from vllm.config import VllmConfig
from vllm.distributed.kv_transfer.kv_connector.v1.base import KVConnectorRole
from vllm.v1.kv_cache_interface import KVCacheConfig
from vllm.v1.request import Request

from crowfly.kv._digest import digest
from crowfly.kv._vllm_identity import Identity
from crowfly.kv.lmcache import SALT_PREFIX

__all__ = ["LMCacheMPConnector"]


class LMCacheMPConnector(lmcache_mp_connector.LMCacheMPConnector):
    """LMCache's connector, which also puts the engine's identity in each request's cache salt.

    LMCache's keys have only the model's name, and its server cannot know what an engine has loaded. The salt is in the
    keys of all its tiers, so the server's own memory keeps models apart too.
    """

    def __init__(
        self, vllm_config: VllmConfig, role: KVConnectorRole, kv_cache_config: KVCacheConfig | None = None
    ) -> None:
        if role == KVConnectorRole.SCHEDULER:
            self._identity = Identity(vllm_config, kv_cache_config, self._stop_storing_for_old_requests)
            assert vllm_config.kv_transfer_config is not None
            vllm_config.kv_transfer_config.kv_load_failure_policy = "recompute"  # By default the request fails.
        super().__init__(vllm_config, role, kv_cache_config)

    def reset_cache(self) -> bool | None:
        if self.role == KVConnectorRole.SCHEDULER:
            self._identity.change("a reset of the connector's cache")
        return super().reset_cache()

    def _get_or_create_request_tracker(self, request: Request) -> LMCacheMPRequestTracker:
        known = self.request_trackers.get(request.request_id)
        tracker = super()._get_or_create_request_tracker(request)
        if tracker is not known:
            tracker.cache_salt = SALT_PREFIX + digest(self._identity.name, self._identity.salt_of(request))
        return tracker

    def _stop_storing_for_old_requests(self) -> None:
        """Their salts must stay, since they hold locks under them."""
        for tracker in self.request_trackers.values():
            tracker.max_offload_tokens = 0
