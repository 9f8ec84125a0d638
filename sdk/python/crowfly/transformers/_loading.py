"""Has Transformers load a model from a local folder of its small files, and read its tensors from Crowfly."""

import functools
import importlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import huggingface_hub.constants
import transformers

import crowfly
from crowfly._model_paths import divert_safe_open, refuse_revision
from crowfly.torch._location import Location
from crowfly.torch._model_files import TOKENIZER_FILE
from crowfly.torch._model_folder import fetch_folder
from crowfly.torch._model_load import loading
from crowfly.torch._model_version import ModelVersion

_READERS = ("modeling_utils", "integrations.accelerate", "quantizers.quantizer_torchao")


@functools.cache
def _patch() -> None:
    for name in _READERS:
        if hasattr(module := importlib.import_module(f"transformers.{name}"), "safe_open"):
            divert_safe_open(module)


def _class_that_saved(folder: Path, url: str) -> Any:
    try:
        config = json.loads((folder / "config.json").read_bytes())
        name, own_code = (config.get("architectures") or [""])[0], config.get("auto_map") or {}
    except (ValueError, AttributeError) as error:
        raise ValueError(f"{url}config.json is not a model's config: {error}") from error
    # The Auto classes decide whether a model's own code may run.
    candidates = [auto for auto, reference in own_code.items() if str(reference).endswith(f".{name}")]
    for candidate in [*candidates, name]:
        if kind := getattr(transformers, candidate, None):
            return kind
    raise ValueError(f"{url}config.json names no class that Transformers has: pass one as model_class")


def _refuse_offloading(device_map: object) -> None:
    if "disk" in (device_map.values() if isinstance(device_map, Mapping) else [device_map]):
        raise ValueError("the device map puts weights on the disk, which needs a local copy of the model")


def from_pretrained(
    url: str,
    model_class: Any = None,
    *,
    tokenizer_class: Any = transformers.AutoTokenizer,
    tokenizer_kwargs: Mapping[str, Any] | None = None,
    client: crowfly.Client | None = None,
    **kwargs: Any,
) -> tuple[Any, Any]:
    """Loads the model in a folder, and its tokenizer, which is None if the folder has none.

    model_class: such as AutoModelForSequenceClassification. By default, the class that saved the model.
    tokenizer_class: such as AutoProcessor. With None, no tokenizer is loaded.
    kwargs: for the model's from_pretrained, such as dtype and device_map.
    """
    where = Location.of(url, client)
    if subfolder := kwargs.pop("subfolder", None):
        where /= subfolder
    if kwargs.get("gguf_file") or kwargs.get("use_safetensors") is False:
        raise ValueError("Crowfly loads only safetensors, so it takes neither gguf_file nor use_safetensors=False")
    for named in (kwargs, tokenizer_kwargs or {}):
        refuse_revision(url, named.get("revision"))
    _refuse_offloading(kwargs.get("device_map"))
    kwargs["disable_mmap"] = False  # Otherwise Transformers would read the local files itself.

    version = ModelVersion.current(where)
    version.require_weights(variant=kwargs.get("variant"))
    if "config.json" not in version.files and not (model_class and kwargs.get("config")):
        raise FileNotFoundError(f"{version.url} has no config.json: give the model's folder, or model_class and config")
    cache = Path(kwargs.get("cache_dir") or huggingface_hub.constants.HF_HOME).expanduser()
    folder = fetch_folder(version, cache, where.client)
    model_class = model_class or _class_that_saved(folder, version.url)

    tokenizer = None
    if tokenizer_class and (
        tokenizer_class is not transformers.AutoTokenizer or any(map(TOKENIZER_FILE.fullmatch, version.files))
    ):
        shared = {name: kwargs[name] for name in ["trust_remote_code"] if name in kwargs}
        tokenizer = tokenizer_class.from_pretrained(str(folder), **(shared | dict(tokenizer_kwargs or {})))

    _patch()
    with loading(str(folder), where.client, is_lazy=False):
        loaded = model_class.from_pretrained(str(folder), **kwargs)
    model = loaded[0] if kwargs.get("output_loading_info") else loaded
    _refuse_offloading(getattr(model, "hf_device_map", None))
    # Model cards and adapters record this, and the local folder would mean nothing to their readers.
    model.name_or_path = model.config.name_or_path = version.url.rstrip("/")
    return loaded, tokenizer
