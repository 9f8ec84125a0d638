"""Everything but the tokens that decides the bytes of vLLM's KV cache. The scheduler's process works it out."""

import functools
import secrets
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

import vllm
from vllm.config import VllmConfig
from vllm.platforms import current_platform
from vllm.v1.engine.core import EngineCore
from vllm.v1.kv_cache_interface import KVCacheConfig
from vllm.v1.request import Request

from crowfly.kv._counters import log
from crowfly.kv._digest import digest
from crowfly.kv._weights import UnknownWeightsError, is_commit, is_from_crowfly, weights_digest

WEIGHTS_SETTING = "crowfly.weights"

# These load what the model's name points at. Others make weights up, or fetch them from elsewhere.
_FORMATS_OF_FILES = {"auto", "hf", "safetensors", "fastsafetensors", "instanttensor", "pt", "mistral", "gguf"}
_FORMATS_OF_FILES |= {"bitsandbytes", "sharded_state", "runai_streamer", "runai_streamer_sharded"}
_SETTINGS = {
    "model_config": "dtype quantization quantization_config max_model_len disable_sliding_window model_impl convert",
    "cache_config": "cache_dtype kv_cache_dtype_skip_layers block_size kv_cache_layout kv_sharing_fast_prefill "
    "mamba_cache_dtype mamba_ssm_cache_dtype mamba_cache_mode",
    "parallel_config": "tensor_parallel_size pipeline_parallel_size prefill_context_parallel_size "
    "decode_context_parallel_size cp_kv_cache_interleave_size",
    "attention_config": "backend",
    "load_config": "load_format ignore_patterns",
}
_WHERE_IT_CAME_FROM = ("_name_or_path", "_commit_hash")

_identities: weakref.WeakSet["Identity"] = weakref.WeakSet()


class Identity:
    """`on_change` is called when the weights may have changed, after which the name is this process's alone."""

    def __init__(
        self, config: VllmConfig, kv_cache: KVCacheConfig | None, on_change: Callable[[], None] = lambda: None
    ) -> None:
        self.name = digest(_weights_of(config), _settings_of(config, kv_cache))
        self._secret = secrets.token_hex(16)
        self._is_shared = True
        self._on_change = on_change
        _watch_weight_updates()
        _identities.add(self)

    def salt_of(self, request: Request) -> str:
        """What else decides a request's chunks. Requests with equal salts may share them."""
        lora = request.lora_request
        if request.prompt_embeds is not None or (lora and lora.load_inplace):
            return secrets.token_hex(16)
        # Workers load an adapter whenever they like, so its files do not say what they have. Its id does, in this run.
        adapter = (self._secret, lora.lora_int_id, lora.lora_name, lora.lora_path) if lora else None
        return digest(request.cache_salt, adapter)

    def change(self, cause: str) -> None:
        if self._is_shared:
            log.warning("After %s the weights may differ, so until it restarts this engine shares no chunks", cause)
        self.name, self._is_shared = secrets.token_hex(16), False
        self._on_change()


def _weights_of(config: VllmConfig) -> object:
    model, load_format = config.model_config, config.load_config.load_format
    assert config.kv_transfer_config is not None
    if given := config.kv_transfer_config.kv_connector_extra_config.get(WEIGHTS_SETTING):
        return "given", given
    try:
        if is_from_crowfly(model.model) and load_format != "dummy":
            return Path(model.model).name
        if load_format not in _FORMATS_OF_FILES:
            raise UnknownWeightsError(f"the load format is {load_format}")
        if model.model_weights:
            raise UnknownWeightsError(f"they come from {model.model_weights}")
        if Path(model.model).exists():
            return weights_digest(model.model)
        if not is_commit(commit := getattr(model.revision, "resolved", model.revision)):
            raise UnknownWeightsError("vLLM did not learn which commit it loaded")
        return model.model, str(commit)
    except UnknownWeightsError as error:
        raise UnknownWeightsError(
            f"Crowfly's KV cache cannot tell which weights {model.model} has, because {error}. Set "
            f'"{WEIGHTS_SETTING}" in kv_connector_extra_config to a name that you change whenever the weights change.'
        ) from None


def _settings_of(config: VllmConfig, kv_cache: KVCacheConfig | None) -> object:
    model, draft = config.model_config, config.speculative_config
    media = model.multimodal_config
    return (
        vllm.__version__,
        # The device decides which attention kernels run, and each has its own formats.
        (type(current_platform).__name__, current_platform.get_device_capability()),
        {
            f"{group}.{name}": getattr(getattr(config, group), name)
            for group, names in _SETTINGS.items()
            for name in names.split()
        },
        _portable(model.hf_config.to_dict()),
        media and (media.mm_processor_kwargs, media.media_io_kwargs, media.video_pruning_rate),
        draft and (draft.method, draft.num_speculative_tokens),
        kv_cache and [(group.layer_names, group.kv_cache_spec) for group in kv_cache.kv_cache_groups],
    )


def _portable(value: object) -> object:
    if not isinstance(value, dict):
        return value
    return {str(key): _portable(inner) for key, inner in value.items() if key not in _WHERE_IT_CAME_FROM}


@functools.cache
def _watch_weight_updates() -> None:
    """A running engine gets new weights by a call to its workers, of which vLLM tells no connector."""
    call_workers = EngineCore.collective_rpc

    @functools.wraps(call_workers)
    def watched(core: EngineCore, method: Any, *arguments: Any, **keywords: Any) -> Any:
        name = method if isinstance(method, str) else "apply_model"  # A function may do anything.
        if name == "apply_model" or ("weight" in name and name != "compute_weight_checksums"):
            for identity in _identities:
                identity.change(f"a call of {name}")
        return call_workers(core, method, *arguments, **keywords)

    EngineCore.collective_rpc = watched  # type: ignore[method-assign, assignment]
