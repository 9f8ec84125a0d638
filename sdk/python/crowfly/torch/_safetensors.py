"""Loads safetensors models, whole, a tensor at a time or on demand."""

import functools
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch

import crowfly
from crowfly import _native
from crowfly._core.handles import Handle
from crowfly.torch._lazy_tensor import LazyTensor, ResolveAssignments
from crowfly.torch._location import Location
from crowfly.torch._safetensors_header import MOST_JSON_BYTES, parse_json_object, read_header
from crowfly.torch._stored_tensor import StoredTensor
from crowfly.torch._tensor_reads import TensorReads

Device = torch.device | str | int
Names = Iterable[str] | Callable[[str], bool] | None

_INDEX_SUFFIX = ".safetensors.index.json"
_MAIN_INDEX = "model" + _INDEX_SUFFIX


class _Found(NamedTuple):
    name: str
    file: Handle
    source: StoredTensor


def _tensors_in(where: Location, file: Handle | None) -> list[_Found]:
    if file is None:
        raise FileNotFoundError(f"there is no {where}")
    try:
        return [_Found(name, file, source) for name, source in read_header(file).items()]
    except ValueError as error:
        raise ValueError(f"cannot load {where} as safetensors: {error}") from error


def read_index(where: Location, file: Handle | None) -> dict[str, str]:
    if file is None:
        raise FileNotFoundError(f"there is no {where}")
    try:
        if file.size > MOST_JSON_BYTES:
            raise ValueError(f"it has {file.size} bytes, and the limit is 100 MB")
        shards = parse_json_object(file.read(0, file.size)).get("weight_map")
        if not isinstance(shards, dict) or not all(isinstance(shard, str) and shard for shard in shards.values()):
            raise ValueError("it has no weight_map from the names of tensors to those of files")
    except ValueError as error:
        raise ValueError(f"cannot load {where} as a safetensors index: {error}") from error
    return shards


def _find_by_index(where: Location, file: Handle | None, is_wanted: Callable[[str], bool]) -> list[_Found]:
    shard_of = {name: shard for name, shard in read_index(where, file).items() if is_wanted(name)}
    shards = sorted(set(shard_of.values()))
    files = where.parent.open_all(shards)
    found = [
        tensor
        for shard in shards
        for tensor in _tensors_in(where.parent / shard, files.get(shard))
        if shard_of.get(tensor.name) == shard
    ]
    if absent := shard_of.keys() - {tensor.name for tensor in found}:
        raise ValueError(f"{where} puts {min(absent)!r} in {shard_of[min(absent)]}, and it is not there")
    return found


def _find_in_folder(folder: Location, is_wanted: Callable[[str], bool]) -> list[_Found]:
    names = folder.names()
    indexes = [_MAIN_INDEX] if _MAIN_INDEX in names else [name for name in names if name.endswith(_INDEX_SUFFIX)]
    if len(indexes) > 1:
        raise ValueError(f"{folder} holds several models; give the URL of one of {', '.join(indexes)}")
    if indexes:
        return _find_by_index(folder / indexes[0], (folder / indexes[0]).open(), is_wanted)

    shards = [name for name in names if name.endswith(".safetensors")]
    if not shards:
        raise FileNotFoundError(f"{folder} is neither an object nor a folder with .safetensors files")
    files = folder.open_all(shards)
    found = []
    shard_of: dict[str, str] = {}
    for shard in shards:
        for tensor in _tensors_in(folder / shard, files.get(shard)):
            if is_wanted(tensor.name):
                if (other := shard_of.setdefault(tensor.name, shard)) != shard:
                    raise ValueError(f"{tensor.name!r} is in both {other} and {shard} of {folder}; give one's URL")
                found.append(tensor)
    return found


def _find(where: Location, names: Names) -> list[_Found]:
    """Opens every file that is needed and checks its header, so that a bad shard is found before any tensor is read."""
    if isinstance(names, str):
        names = [names]
    required = set() if names is None or callable(names) else set(names)
    is_wanted = names if callable(names) else lambda name: names is None or name in required

    file = None if where.key == where.prefix else where.open()
    if file is None:
        found = _find_in_folder(where, is_wanted)
    elif where.key.endswith(".json"):
        found = _find_by_index(where, file, is_wanted)
    else:
        found = [tensor for tensor in _tensors_in(where, file) if is_wanted(tensor.name)]
    if absent := required - {tensor.name for tensor in found}:
        raise KeyError(f"{where} has no tensor named {min(absent)!r}")
    return found


def _start(reads: TensorReads, found: _Found, device: Device, then: Callable[[str, torch.Tensor], None]) -> None:
    tensor = torch.empty(found.source.shape, dtype=found.source.dtype, device=device)
    if tensor.is_meta:
        then(found.name, tensor)
        return
    if tensor.is_cpu:
        _native.prefer_huge_pages(tensor.data_ptr(), tensor.nbytes)
    reads.add(found.file, found.source, tensor, found.name, functools.partial(then, found.name, tensor))


def load_safetensors(
    url: str, device: Device = "cpu", *, names: Names = None, client: crowfly.Client | None = None
) -> dict[str, torch.Tensor]:
    """Reads a model's tensors, each straight into a storage of its own on `device`.

    `url` is a safetensors file, a sharded model's index (*.json), or a folder. A folder stands for its index if it has
    one, and otherwise for all its *.safetensors. `names` chooses tensors: it lists them, or is a test of a name.
    """
    tensors: dict[str, torch.Tensor] = {}
    with TensorReads() as reads:
        for found in _find(Location.of(url, client), names):
            _start(reads, found, device, tensors.__setitem__)
        reads.finish()
    return tensors


def iter_safetensors(
    url: str,
    device: Device = "cpu",
    *,
    names: Names = None,
    read_ahead: int = 128 << 20,
    client: crowfly.Client | None = None,
) -> Generator[tuple[str, torch.Tensor], None, None]:
    """As load_safetensors, but yields (name, tensor) in the order in which they are stored.

    Tensors that are yet to be yielded take at most `read_ahead` bytes. One that is larger is read when it is asked for.
    """
    if read_ahead < 0:
        raise ValueError(f"read_ahead is {read_ahead}, and cannot be negative")
    return _stream(deque(_find(Location.of(url, client), names)), device, read_ahead)


@contextmanager
def lazy_safetensors(
    url: str, *, names: Names = None, client: crowfly.Client | None = None
) -> Iterator[dict[str, torch.Tensor]]:
    """As load_safetensors, but gives CPU tensors that are read only when they are used, within the `with` block.

    `parameter.copy_(tensor.narrow(...))` reads only that slice, straight into the parameter.
    """
    found = _find(Location.of(url, client), names)
    with ResolveAssignments():
        yield {tensor.name: LazyTensor.of(tensor.file, tensor.source) for tensor in found}


def _stream(
    unstarted: deque[_Found], device: Device, read_ahead: int
) -> Generator[tuple[str, torch.Tensor], None, None]:
    ready: deque[tuple[str, torch.Tensor]] = deque()
    ahead_bytes = 0
    with TensorReads(max(read_ahead, 64 << 20)) as reads:

        def start_next() -> int:
            found = unstarted.popleft()
            _start(reads, found, device, lambda name, tensor: ready.append((name, tensor)))
            return found.source.nbytes

        started = 0
        for number in range(len(unstarted)):
            if started == number:
                ahead_bytes += start_next()
                started += 1
            while not ready:
                reads.finish_oldest()
            ahead_bytes -= ready[0][1].nbytes
            while unstarted and ahead_bytes + unstarted[0].source.nbytes <= read_ahead:
                ahead_bytes += start_next()
                started += 1
            # The caller may be slow, but while more tensors are ready the held-back reads can gather.
            if len(ready) == 1:
                reads.start()
            yield ready.popleft()
