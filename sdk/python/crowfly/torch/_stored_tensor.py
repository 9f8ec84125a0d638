"""Where a tensor's elements lie in an object."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import torch


def dense_strides(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(shape[dimension + 1 :]) for dimension in range(len(shape)))


def span_of(shape: Sequence[int], strides: Sequence[int]) -> int:
    """How many elements there are from the first to the last, gaps included."""
    if 0 in shape:
        return 0
    return 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))


def is_plain(tensor: torch.Tensor) -> bool:
    """Whether a dtype, a shape and the elements are all that there is to it."""
    special = tensor.is_quantized or tensor.is_nested or tensor.is_meta
    return type(tensor) is torch.Tensor and tensor.layout == torch.strided and not special


def is_host_bytes(tensor: torch.Tensor) -> bool:
    """Whether a plain tensor's memory is just its values, in order, where the CPU can reach them."""
    return tensor.is_cpu and tensor.is_contiguous() and not (tensor.is_conj() or tensor.is_neg())


class StoredTensor(NamedTuple):
    offset: int  # Of the first element, in bytes.
    dtype: torch.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # In elements.

    @classmethod
    def dense(cls, offset: int, dtype: torch.dtype, shape: Sequence[int]) -> Self:
        return cls(offset, dtype, tuple(shape), dense_strides(shape))

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def span_bytes(self) -> int:
        return span_of(self.shape, self.strides) * self.dtype.itemsize

    @property
    def is_dense(self) -> bool:
        steps = zip(self.shape, self.strides, dense_strides(self.shape), strict=True)
        return all(size == 1 or stride == dense for size, stride, dense in steps)

    def narrow(self, dimension: int, start: int, length: int) -> Self:
        return self._replace(
            offset=self.offset + start * self.strides[dimension] * self.dtype.itemsize,
            shape=(*self.shape[:dimension], length, *self.shape[dimension + 1 :]),
        )
