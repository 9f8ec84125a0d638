"""Tensors to test with, and exact comparisons of them."""

import math

import torch

FLOAT8 = [torch.float8_e4m3fn, torch.float8_e4m3fnuz, torch.float8_e5m2, torch.float8_e5m2fnuz, torch.float8_e8m0fnu]
INTEGERS = [torch.int8, torch.int16, torch.int32, torch.int64, torch.uint8, torch.uint16, torch.uint32, torch.uint64]
DTYPES = [torch.bool, torch.bfloat16, torch.float16, torch.float32, torch.float64, torch.complex64, *FLOAT8, *INTEGERS]


def noise(*shape, seed=0):
    return torch.rand(shape, generator=torch.Generator().manual_seed(seed))


def random_bits(dtype, *shape):
    generator = torch.Generator().manual_seed(math.prod(shape))
    size = math.prod(shape) * dtype.itemsize
    octets = torch.randint(2 if dtype == torch.bool else 256, (size,), dtype=torch.uint8, generator=generator)
    return octets.view(dtype).reshape(shape)


def bits_of(tensor):
    flat = tensor.detach().resolve_conj().resolve_neg().clone(memory_format=torch.contiguous_format).view(-1)
    return flat.view(torch.uint8) if flat.numel() else torch.empty(0)


def assert_same_state(found, expected):
    """Tensors must agree in dtype, shape and every bit, even where they hold NaNs."""
    assert sorted(found) == sorted(expected)
    for name, wanted in expected.items():
        if isinstance(wanted, dict):
            assert_same_state(found[name], wanted)
        elif isinstance(wanted, torch.Tensor):
            assert (name, found[name].dtype, found[name].shape) == (name, wanted.dtype, wanted.shape)
            assert torch.equal(bits_of(found[name]), bits_of(wanted)), name
        else:
            assert found[name] == wanted, name


def blank_like(state):
    if isinstance(state, dict):
        return {name: blank_like(value) for name, value in state.items()}
    return torch.zeros(state.shape, dtype=state.dtype) if isinstance(state, torch.Tensor) else None
