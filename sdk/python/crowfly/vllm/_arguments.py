"""Replaces the URLs in an engine's arguments by local folders, before vLLM looks at them."""

import functools
import logging
from collections.abc import Callable
from typing import Any

from crowfly._model_paths import refuse_revision
from crowfly.vllm import _weights

# Those for which vLLM reads safetensors in the ordinary way, or reads no weights.
_FORMATS = ("auto", "hf", "safetensors", "mistral", "dummy")


def patch(module: Any) -> None:
    kind = getattr(module, "EngineArgs", None)
    for name in ("create_engine_config", "create_model_config"):
        if create := getattr(kind, name, None):
            setattr(kind, name, _after_resolving(create))
    # With HF_HUB_OFFLINE, vLLM would take any other URL for the name of a model in its cache.
    if is_url := getattr(module, "is_cloud_storage", None):
        module.is_cloud_storage = lambda model: is_url(model) or model.startswith("crowfly://")


def _after_resolving(create: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(create)
    def create_config(arguments: Any, *positional: Any, **named: Any) -> Any:
        _resolve(arguments)
        return create(arguments, *positional, **named)

    return create_config


def _fields(load: Any) -> dict[str, Any]:
    return load if isinstance(load, dict) else vars(load)


def _format_of(load: Any) -> str:
    load_format = _fields(load).get("load_format", "auto")
    return str(getattr(load_format, "value", load_format)).lower()


def _obstacle(load: Any) -> str | None:
    """Why the weights would not be read through Crowfly. `load` has the fields of vLLM's LoadConfig."""
    fields = _fields(load)
    if (load_format := _format_of(load)) not in _FORMATS:
        return f"the load format is {load_format}, and must be one of {', '.join(_FORMATS)}"
    if fields.get("safetensors_load_strategy") == "eager":
        return "the safetensors load strategy is eager, which is for local files"
    # Those of vLLM's own loader but one are for local files, and the rest are Run:ai's.
    if options := set(fields.get("model_loader_extra_config") or ()) - {"enable_weights_track"}:
        return f"the loader's extra config has {min(options)}, which is for another loader"
    return None


def _resolve(arguments: Any) -> None:
    folders: dict[str, str | None] = {}  # So that a URL which is given twice means one version.

    def local(url: Any, revision: Any = None, load: Any = arguments, has_weights: bool = False) -> Any:
        if not isinstance(url, str) or not url.startswith(("s3://", "crowfly://")):
            return url
        if obstacle := _obstacle(load) or _weights.obstacle():
            if url.startswith("s3://"):
                logging.getLogger("vllm.crowfly").info("Crowfly leaves %s to vLLM, as %s", url, obstacle)
                return url
            raise ValueError(f"cannot load {url}: {obstacle}")
        if (key := url.rstrip("/")) not in folders:
            from crowfly.vllm._urls import fetch

            folders[key] = fetch(url, _format_of(load) if has_weights else None)
        if folders[key]:
            refuse_revision(url, revision)
        return folders[key] or url

    url = arguments.model
    arguments.model = local(url, getattr(arguments, "revision", None), has_weights=True)
    if arguments.model != url and not arguments.served_model_name:
        arguments.served_model_name = url
    tokenizer_revision = getattr(arguments, "tokenizer_revision", None)
    if arguments.model != url and not getattr(arguments, "tokenizer", None):
        refuse_revision(url, tokenizer_revision)
    for name in ("tokenizer", "hf_config_path", "generation_config"):
        if value := getattr(arguments, name, None):
            setattr(arguments, name, local(value, tokenizer_revision if name == "tokenizer" else None))

    speculative = getattr(arguments, "speculative_config", None)
    speculative = speculative if isinstance(speculative, dict) else {}
    draft_load = speculative.get("draft_load_config") or arguments
    if draft := getattr(arguments, "spec_model", None):
        arguments.spec_model = local(draft, speculative.get("revision"), draft_load, has_weights=True)
    draft = local(speculative.get("model"), speculative.get("revision"), draft_load, has_weights=True)
    if draft != speculative.get("model"):
        arguments.speculative_config = speculative | {"model": draft}
