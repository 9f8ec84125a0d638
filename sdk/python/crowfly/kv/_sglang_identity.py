"""Everything but the tokens that decides the bytes of SGLang's KV cache."""

import functools
import sys
import threading
from pathlib import Path
from typing import Any

import sglang
import torch
from huggingface_hub import try_to_load_from_cache
from sglang.srt import runtime_context
from sglang.srt.mem_cache.hicache_storage import HiCacheStorageConfig

from crowfly.kv._counters import log
from crowfly.kv._weights import UnknownWeightsError, check_unchanged, is_commit, weights_digest

# These load what the model's name points at. Others make weights up, or fetch them from elsewhere.
_FORMATS_OF_FILES = {"auto", "pt", "safetensors", "fastsafetensors", "mistral", "gguf", "bitsandbytes", "layered"}
_FORMATS_OF_FILES |= {"sharded_state", "runai_streamer"}
_MODEL_SETTINGS = "load_format dtype quantization modelopt_quant kv_cache_dtype indexer_kv_cache_dtype model_impl"
_MODEL_SETTINGS += " context_length json_model_override_args"
_RANK_SETTINGS = "tp_rank tp_size pp_rank pp_size attn_cp_rank attn_cp_size dcp_rank dcp_size is_mla_model"
_RANK_SETTINGS += " is_page_first_layout logical_page_size kv_sharded_store"

weights_updated = threading.Event()


def identity_of(config: HiCacheStorageConfig, given_weights: object) -> object:
    model = runtime_context.get_model()
    _watch_weight_updates()
    return (
        sglang.__version__,
        (torch.version.hip, torch.cuda.get_device_capability() if torch.cuda.is_available() else None),
        ("given", given_weights) if given_weights else _weights(),
        runtime_context.get_serving().weight_version,
        {name: getattr(model, name) for name in _MODEL_SETTINGS.split()},
        (config.model_name or "").rpartition("dtype_")[2],  # The KV dtype in effect. The rest may be a node's path.
        {name: getattr(config, name) for name in _RANK_SETTINGS.split()},
    )


def _weights() -> object:
    model = runtime_context.get_model()
    try:
        if model.load_format not in _FORMATS_OF_FILES:
            raise UnknownWeightsError(f"the load format is {model.load_format}")
        # The keys of these adapters' pages have only their names and paths. One that is added later gets a random id.
        adapters = [adapter.lora_path for adapter in runtime_context.get_lora().lora_paths or ()]
        scales = [model.quantization_param_path] if model.quantization_param_path else []
        others = [_contents(source, None, None) for source in (*adapters, *scales)]
        return _contents(model.model_path, model.revision, model.download_dir), others
    except UnknownWeightsError as error:
        raise UnknownWeightsError(
            f'Crowfly\'s KV cache cannot tell which weights {model.model_path} has, because {error}. Set "weights" in '
            "--hicache-storage-backend-extra-config to a name that you change whenever the weights change."
        ) from None


def _contents(source: str, revision: str | None, download_dir: str | None) -> object:
    if Path(source).exists():
        return weights_digest(source)
    if "://" in source:
        raise UnknownWeightsError(f"they come from {source}")
    if is_commit(revision):
        return source, revision
    # SGLang does not keep the commit, but the hub's cache notes which one the branch had when it was last fetched.
    for name in ("config.json", "adapter_config.json"):
        if isinstance(file := try_to_load_from_cache(source, name, download_dir, revision), str):
            snapshot = Path(file).parent
            check_unchanged(snapshot.parents[1] / "refs" / (revision or "main"))
            return source, snapshot.name
    raise UnknownWeightsError(f"the commit of {source} is not known")


@functools.cache
def _watch_weight_updates() -> None:
    """SGLang tells no back end of new weights, but its scheduler has one method that follows every kind of update."""
    if (module := sys.modules.get("sglang.srt.managers.scheduler")) is None:
        return  # Then this process runs no model.
    record = module.Scheduler.record_weight_version_change

    @functools.wraps(record)
    def watched(*arguments: Any, **keywords: Any) -> Any:
        if not weights_updated.is_set():
            log.warning("The weights have been updated, so until it restarts this engine does not use Crowfly's cache")
        weights_updated.set()
        return record(*arguments, **keywords)

    module.Scheduler.record_weight_version_change = watched
