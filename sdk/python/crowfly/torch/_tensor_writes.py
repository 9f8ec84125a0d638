"""Appends tensors to an upload, in bounded memory."""

from collections.abc import Iterator

import torch

from crowfly._core.buffers import view_of_tensor
from crowfly._core.handles import Upload
from crowfly._core.write_queue import WriteQueue
from crowfly.torch._stored_tensor import is_host_bytes

_PIECE_BYTES = 8 << 20
_IN_FLIGHT_BYTES = 48 << 20
# The upload copies anything shorter in any case.
_SHORT_BYTES = 256 << 10


def _pieces(tensor: torch.Tensor) -> Iterator[torch.Tensor]:
    """Short views that, one after another, hold the elements in row-major order."""
    if tensor.nbytes <= _PIECE_BYTES:
        yield tensor
        return
    rows = _PIECE_BYTES // (tensor.nbytes // len(tensor))
    for first in range(0, len(tensor), max(rows, 1)):
        yield from _pieces(tensor[first : first + rows] if rows else tensor[first])


class TensorWrites(WriteQueue):
    def __init__(self, upload: Upload) -> None:
        super().__init__(upload, _SHORT_BYTES, _IN_FLIGHT_BYTES)

    def add_elements(self, tensor: torch.Tensor) -> None:
        """Appends a plain tensor's elements in row-major order."""
        if not tensor.nbytes:
            return
        if is_host_bytes(tensor):
            self.add(view_of_tensor(tensor, writable=False))
            return
        for piece in _pieces(tensor):
            staging = torch.empty(piece.shape, dtype=piece.dtype, device="cpu", pin_memory=piece.is_cuda)
            self.add(view_of_tensor(staging.copy_(piece), writable=False))
