"""Recognises the local folders that stand for models in Crowfly. It imports little, since it sees every model."""

import functools
import importlib
import os
import re
from pathlib import PurePath
from typing import Any

_IN_FOLDER = re.compile(r"(.*/crowfly-models-[0-9]+/[0-9a-f]{32}/crowfly-[0-9a-f]{32})(?:/.*)?", re.DOTALL)


def folder_of(path: object) -> str | None:
    """The model's folder, if the path is that or is in it."""
    match = _IN_FOLDER.fullmatch(os.fspath(path)) if isinstance(path, str | PurePath) else None
    return match[1] if match else None


def refuse_revision(url: str, revision: object) -> None:
    """Libraries ignore the revision of a local folder, and would load whatever the URL holds."""
    if revision not in (None, "", "main"):
        raise ValueError(f"cannot load revision {revision!r} of {url}, as a folder has no revisions: give its own URL")


def divert_safe_open(module: Any) -> None:
    """Makes the module's safetensors.safe_open read from Crowfly, for those files whose tensors are there."""
    original = module.safe_open

    @functools.wraps(original, updated=())
    def safe_open(filename: Any, *positional: Any, **named: Any) -> Any:
        folder = folder_of(filename)
        file = folder and importlib.import_module("crowfly.torch._model_load").open_weights(folder, filename)
        return file or original(filename, *positional, **named)

    module.safe_open = safe_open
