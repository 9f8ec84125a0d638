"""Has Transformers save a model to a temporary folder, but for its weights, which go straight to Crowfly."""

import functools
import importlib
import json
import os
import tempfile
from collections.abc import Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import torch

import crowfly
from crowfly.torch._location import Location
from crowfly.torch._safetensors_writer import write_safetensors
from crowfly.transformers._replacement import Replacement
from crowfly.transformers._superseded import superseded

_saving: ContextVar[tuple[str, Replacement] | None] = ContextVar("saving", default=None)


@functools.cache
def _patch() -> None:
    """If Transformers ever writes weights by another call, they are uploaded from the folder like the other files."""
    module: Any = importlib.import_module("transformers.modeling_utils")
    if (original := getattr(module, "safe_save_file", None)) is None:
        return

    @functools.wraps(original)
    def save_file(tensors: Mapping[str, torch.Tensor], filename: Any, metadata: Any = None, **named: Any) -> None:
        if (saving := _saving.get()) and Path(filename).is_relative_to(saving[0]):
            write_safetensors(saving[1].add(os.path.relpath(filename, saving[0])), tensors, metadata)
        else:
            original(tensors, filename, metadata=metadata, **named)

    module.safe_save_file = save_file


def save_pretrained(
    model: Any, url: str, tokenizer: Any = None, *, client: crowfly.Client | None = None, **kwargs: Any
) -> None:
    """Saves a model, and any tokenizer or processor, in a folder. They replace what it held all at once, or not at all.

    kwargs: for the model's save_pretrained, such as max_shard_size.
    """
    for name in ("push_to_hub", "distributed_checkpoint"):
        if kwargs.get(name):
            raise ValueError(f"{name} needs the weights in a local folder: call the model's own save_pretrained")
    _patch()
    with Replacement(Location.of(url, client)) as replacement, tempfile.TemporaryDirectory(prefix="crowfly-") as folder:
        earlier = _saving.set((folder, replacement))
        try:
            model.save_pretrained(folder, **kwargs)
        finally:
            _saving.reset(earlier)
        if not replacement.names and not os.listdir(folder):
            return  # Another rank saves it.
        if tokenizer is not None:
            tokenizer.save_pretrained(folder)
        for path in filter(Path.is_file, sorted(Path(folder).rglob("*"))):
            staged = replacement.add(str(path.relative_to(folder)))
            staged.client.upload_file(path, staged.bucket, staged.key)
        config = Path(folder, "config.json")
        is_quantized = config.exists() and bool(json.loads(config.read_bytes()).get("quantization_config"))
        replacement.commit(lambda listed: superseded(url, listed, replacement.names, is_quantized=is_quantized))
