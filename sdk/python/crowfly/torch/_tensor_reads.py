"""Reads stored tensors into tensors, many at once, in bounded memory."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Self

import torch

from crowfly._core.buffers import view_of_tensor
from crowfly._core.handles import Handle, Pending
from crowfly.torch._stored_tensor import StoredTensor, is_host_bytes, span_of

_PIECE_BYTES = 8 << 20
_GROUP_RANGES = 128
_MOST_GROUPS = 64
_MOST_STAGED_BYTES = 32 << 20
# Devices are read in chunks of 64 KiB, so to skip a shorter gap between rows would save nothing.
_GAP_BYTES = 128 << 10


def _is_in_place(source: StoredTensor, target: torch.Tensor) -> bool:
    return source.dtype == target.dtype and is_host_bytes(target) and source.is_dense


def _pieces(source: StoredTensor, target: torch.Tensor) -> Iterator[tuple[StoredTensor, torch.Tensor]]:
    """Cuts both alike, until each piece of the source is one short range with no long gap."""
    wide = [dimension for dimension, size in enumerate(source.shape) if size > 1]
    if not wide:
        yield source, target
        return
    outer = max(wide, key=source.strides.__getitem__)
    rows, step_bytes = source.shape[outer], source.strides[outer] * source.dtype.itemsize
    row_bytes = source.narrow(outer, 0, 1).span_bytes
    has_gaps = step_bytes - row_bytes >= _GAP_BYTES
    if source.span_bytes <= _PIECE_BYTES and not has_gaps:
        yield source, target
        return
    at_once = 1 if has_gaps else max(1, min(rows - 1, _PIECE_BYTES // step_bytes))
    for first in range(0, rows, at_once):
        count = min(at_once, rows - first)
        yield from _pieces(source.narrow(outer, first, count), target.narrow(outer, first, count))


def _in_stored_order(source: StoredTensor, target: torch.Tensor) -> tuple[StoredTensor, torch.Tensor]:
    """Permutes both alike, so that tensors that share a layout, such as channels_last, are read in place."""
    order = sorted(range(len(source.shape)), key=source.strides.__getitem__, reverse=True)
    if order == sorted(order):
        return source, target
    shape, strides = (tuple(values[dimension] for dimension in order) for values in (source.shape, source.strides))
    return source._replace(shape=shape, strides=strides), target.permute(order)


@dataclass
class _Group:
    """Ranges of one object that are started together."""

    handle: Handle
    ranges: list[tuple[int, memoryview]] = field(default_factory=list)
    copies: list[tuple[torch.Tensor, torch.Tensor]] = field(default_factory=list)
    callbacks: list[Callable[[], None]] = field(default_factory=list)
    nbytes: int = 0
    staged_bytes: int = 0
    pending: Pending | None = None


class TensorReads:
    """A queue of reads, which end in order. Leaving its `with` block cancels whatever has not ended."""

    def __init__(self, in_flight_bytes: int = 64 << 20) -> None:
        self._in_flight_bytes = in_flight_bytes
        self._groups: deque[_Group] = deque()  # Only the last may be unstarted.
        # By storage, the bytes that each unfinished target spans, and its name.
        self._claims: dict[int, deque[tuple[int, int, str]]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        while self._groups:
            if pending := self._groups.pop().pending:
                pending.cancel()

    def add(
        self, handle: Handle, source: StoredTensor, target: torch.Tensor, name: str, then: Callable[[], None]
    ) -> None:
        """Fills `target`, which is plain and has the source's shape, and calls `then`, in this or a later call.

        Targets may share memory, as tied weights do, and the last one wins. Those with one name are taken for separate
        parts of a tensor, unless they begin at one address.
        """
        storage = self._claim(target, name)
        if source.nbytes:
            for piece, part in _pieces(*_in_stored_order(source, target)):
                self._add_piece(handle, piece, part)
        last = self._groups[-1] if self._groups else self._open_group(handle)
        last.callbacks += [lambda: self._release(storage), then]

    def add_bytes(self, handle: Handle, offset: int, buffer: memoryview, then: Callable[[], None]) -> None:
        group = self._open_group(handle)
        if buffer.nbytes:
            group.ranges.append((offset, buffer))
        group.nbytes += buffer.nbytes
        group.staged_bytes += buffer.nbytes
        group.callbacks.append(then)

    def start(self) -> None:
        """Starts what has been held back to be grouped with later reads."""
        if self._groups and (last := self._groups[-1]).pending is None:
            last.pending = last.handle.start(last.ranges)

    def finish_oldest(self) -> None:
        self.start()
        group = self._groups[0]
        assert group.pending is not None
        group.pending.wait()
        self._groups.popleft()
        for part, staged in group.copies:
            part.copy_(staged)
        for callback in group.callbacks:
            callback()

    def finish(self) -> None:
        while self._groups:
            self.finish_oldest()

    def _add_piece(self, handle: Handle, source: StoredTensor, target: torch.Tensor) -> None:
        group = self._open_group(handle)
        if not _is_in_place(source, target):
            staging = torch.empty(source.span_bytes, dtype=torch.uint8, device="cpu", pin_memory=target.is_cuda)
            group.copies.append((target, staging.view(source.dtype).as_strided(source.shape, source.strides)))
            group.staged_bytes += staging.nbytes
            target = staging
        view = view_of_tensor(target, writable=True)
        group.ranges.append((source.offset, view))
        group.nbytes += view.nbytes

    def _open_group(self, handle: Handle) -> _Group:
        if self._groups:
            last = self._groups[-1]
            has_room = last.nbytes < _PIECE_BYTES // 2 and len(last.ranges) < _GROUP_RANGES
            if has_room and last.pending is None and last.handle is handle:
                return last
        self.start()
        while self._groups and self._is_full():
            self.finish_oldest()
        self._groups.append(_Group(handle))
        return self._groups[-1]

    def _is_full(self) -> bool:
        return (
            len(self._groups) >= _MOST_GROUPS
            or sum(group.nbytes for group in self._groups) >= self._in_flight_bytes
            or sum(group.staged_bytes for group in self._groups) >= _MOST_STAGED_BYTES
        )

    def _claim(self, target: torch.Tensor, name: str) -> int:
        """Bytes are verified where they land, so two reads must never be writing the same memory."""
        storage = target.untyped_storage().data_ptr()
        start = target.data_ptr()
        end = start + span_of(target.shape, target.stride()) * target.itemsize
        overlaps = (claim for claim in self._claims.get(storage, ()) if start < claim[1] and claim[0] < end)
        if any(other_name != name or other_start == start for other_start, _, other_name in overlaps):
            self.finish()
        self._claims.setdefault(storage, deque()).append((start, end, name))
        return storage

    def _release(self, storage: int) -> None:
        self._claims[storage].popleft()
        if not self._claims[storage]:
            del self._claims[storage]
