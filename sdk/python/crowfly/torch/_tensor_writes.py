"""Appends tensors to an upload, in bounded memory."""

from collections import deque
from collections.abc import Iterator

import torch

from crowfly._buffers import view_of
from crowfly._handles import Pending, Upload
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


def _bytes_of(tensor: torch.Tensor) -> memoryview:
    view = view_of(tensor, writable=False)
    assert isinstance(view, memoryview)
    return view


class TensorWrites:
    """What is appended must not change until the upload has been committed or aborted."""

    def __init__(self, upload: Upload) -> None:
        self.size = 0
        self._upload = upload
        self._gathered = bytearray()
        self._in_flight: deque[tuple[Pending, int]] = deque()
        self._in_flight_bytes = 0

    def add_bytes(self, data: bytes | memoryview) -> None:
        """`data` is flat, with a byte to an element."""
        self.size += len(data)
        if len(data) >= _SHORT_BYTES:
            self._start_gathered()
            self._start(memoryview(data))
            return
        self._gathered += data
        if len(self._gathered) >= _SHORT_BYTES:
            self._start_gathered()

    def add_elements(self, tensor: torch.Tensor) -> None:
        """Appends a plain tensor's elements in row-major order."""
        if not tensor.nbytes:
            return
        if is_host_bytes(tensor):
            self.add_bytes(_bytes_of(tensor))
            return
        for piece in _pieces(tensor):
            staging = torch.empty(piece.shape, dtype=piece.dtype, device="cpu", pin_memory=piece.is_cuda)
            self.add_bytes(_bytes_of(staging.copy_(piece)))

    def finish(self) -> None:
        self._start_gathered()
        while self._in_flight:
            self._finish_oldest()

    def _start_gathered(self) -> None:
        if self._gathered:
            gathered, self._gathered = self._gathered, bytearray()
            self._start(memoryview(gathered))

    def _start(self, view: memoryview) -> None:
        self._in_flight.append((self._upload.start(view), view.nbytes))
        self._in_flight_bytes += view.nbytes
        while self._in_flight_bytes - self._in_flight[0][1] >= _IN_FLIGHT_BYTES:
            self._finish_oldest()

    def _finish_oldest(self) -> None:
        pending, nbytes = self._in_flight[0]
        pending.wait()
        self._in_flight.popleft()
        self._in_flight_bytes -= nbytes
