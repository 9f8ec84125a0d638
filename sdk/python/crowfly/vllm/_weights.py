"""Has vLLM's own loader read a model's tensors from Crowfly, so that it chooses and checks them as it always does."""

import functools
import importlib
import logging
from collections.abc import Callable
from contextlib import closing
from typing import Any

from crowfly._core.connection import log
from crowfly._model_paths import divert_safe_open, folder_of

LOADER = "vllm.model_executor.model_loader.default_loader"
_READER = "vllm.model_executor.model_loader.weight_utils"


def obstacle() -> str | None:
    """Why this release of vLLM cannot be extended, if it cannot."""
    try:
        if hasattr(importlib.import_module(LOADER).DefaultModelLoader, "load_weights") and hasattr(
            importlib.import_module(_READER), "safe_open"
        ):
            return None
    except (ImportError, AttributeError):
        log.debug("could not find vLLM's loader", exc_info=True)
    return "this release of vLLM has a loader that Crowfly does not know; upgrade crowfly"


def patch(module: Any) -> None:
    if obstacle():
        return
    divert_safe_open(importlib.import_module(_READER))
    load = module.DefaultModelLoader.load_weights

    @functools.wraps(load)
    def load_weights(loader: Any, model: Any, model_config: Any, *positional: Any, **named: Any) -> Any:
        if (folder := folder_of(getattr(model_config, "model", None))) is None:
            return load(loader, model, model_config, *positional, **named)
        from crowfly.torch._agreement import require_same_version
        from crowfly.torch._lazy_tensor import ResolveAssignments, resolve_kept
        from crowfly.torch._model_folder import version_in
        from crowfly.torch._model_load import loading

        version = version_in(folder)
        # Nodes that were each started with the URL have each listed it.
        require_same_version(version.url, version.digest)
        with closing(version.new_client()) as client, loading(folder, client, is_lazy=True):
            with ResolveAssignments():
                result = load(loader, model, model_config, *positional, **named)
            resolve_kept(model)
            stats = client.stats()
        direct_mib, plain_mib = stats["direct_read_bytes"] / (1 << 20), stats["gateway_read_bytes"] / (1 << 20)
        report = "Read %.1f MiB of %s directly, and %.1f MiB through the gateway"
        logging.getLogger("vllm.crowfly").info(report, direct_mib, version.url, plain_mib)
        return result

    module.DefaultModelLoader.load_weights = load_weights
    if get := getattr(module.DefaultModelLoader, "get_all_weights", None):
        module.DefaultModelLoader.get_all_weights = _opening_first(get)


def _opening_first(get: Callable[..., Any]) -> Callable[..., Any]:
    """To reload, vLLM calls this, drops the weights that it has, and only then iterates. An error then is fatal."""

    @functools.wraps(get)
    def get_all_weights(loader: Any, model_config: Any, *positional: Any, **named: Any) -> Any:
        weights = get(loader, model_config, *positional, **named)
        if (folder := folder_of(getattr(model_config, "model", None))) is None:
            return weights
        from crowfly.torch._model_load import reloading

        return reloading(folder, weights)

    return get_all_weights
