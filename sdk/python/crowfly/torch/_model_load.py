"""Gives libraries a model's weights through the calls of safetensors.safe_open."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

import torch

import crowfly
from crowfly._core.handles import Handle
from crowfly.torch._lazy_tensor import LazyTensor
from crowfly.torch._model_folder import version_in
from crowfly.torch._safetensors_header import parse_header, parse_json_object

Item = TypeVar("Item")


class _Load(NamedTuple):
    folder: str
    files: dict[str, Handle]
    is_lazy: bool


_load: ContextVar[_Load | None] = ContextVar("load", default=None)


class _Slice:
    def __init__(self, tensor: LazyTensor, entry: dict[str, Any]) -> None:
        self._tensor, self._entry = tensor, entry

    def get_dtype(self) -> str:
        return str(self._entry["dtype"])

    def get_shape(self) -> list[int]:
        return list(self._entry["shape"])

    def __getitem__(self, index: Any) -> torch.Tensor:
        part = self._tensor[index]
        return part.read() if isinstance(part, LazyTensor) else part


class WeightsFile:
    def __init__(self, file: Handle, header: bytes, is_lazy: bool) -> None:
        self._file, self._is_lazy = file, is_lazy
        self._entries, self._tensors = parse_json_object(header[8:]), parse_header(header, file.size)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        """The object stays open for as long as any of its tensors or slices may be read."""

    def keys(self) -> list[str]:
        return sorted(self._tensors)

    def offset_keys(self) -> list[str]:
        return list(self._tensors)

    def metadata(self) -> dict[str, str] | None:
        return self._entries.get("__metadata__")

    def get_tensor(self, name: str) -> torch.Tensor:
        tensor = LazyTensor.of(self._file, self._tensors[name])
        return tensor if self._is_lazy else tensor.read()

    def get_slice(self, name: str) -> _Slice:
        return _Slice(LazyTensor.of(self._file, self._tensors[name]), self._entries[name])


@contextmanager
def loading(folder: str, client: crowfly.Client, *, is_lazy: bool) -> Iterator[None]:
    """One load of a model, by this thread. It raises unless the model was the folder's version from start to end."""
    version = version_in(folder)
    earlier = _load.set(_Load(folder, version.open(client, version.weights), is_lazy))
    try:
        yield
    finally:
        _load.reset(earlier)
    version.require_unchanged(client)


def reloading(folder: str, weights: Iterable[Item]) -> Iterable[Item]:
    """Opens every file now, so that a model which has been replaced raises before `weights` is first used."""
    if (load := _load.get()) and load.folder == folder:
        return weights
    version = version_in(folder)
    return _during(_Load(folder, version.open(version.new_client(), version.weights), is_lazy=False), iter(weights))


def _during(load: _Load, items: Iterator[Item]) -> Iterator[Item]:
    while True:
        earlier = _load.set(load)
        try:
            item = next(items)
        except StopIteration:
            return
        finally:
            _load.reset(earlier)
        yield item


def open_weights(folder: str, path: str | os.PathLike[str]) -> WeightsFile | None:
    """None if the local file is whole. Outside a load, tensors are not lazy."""
    name = os.path.relpath(path, folder)
    if (load := _load.get()) is None or load.folder != folder:
        version = version_in(folder)
        load = _Load(folder, version.open(version.new_client(), {name} & set(version.weights)), is_lazy=False)
    return WeightsFile(load.files[name], Path(path).read_bytes(), load.is_lazy) if name in load.files else None
