"""Tensors on the GPU, and work that keeps it busy."""

import types

import torch

DEVICE = "cuda"


def zeros(*shape, dtype=torch.uint8):
    return torch.zeros(shape, dtype=dtype, device=DEVICE)


def bytes_of(tensor):
    values = tensor.detach().resolve_conj().cpu().contiguous().view(-1).view(torch.uint8)
    found = bytearray(values.numel())
    torch.frombuffer(found, dtype=torch.uint8).copy_(values)
    return bytes(found)


def moved(state, device):
    if isinstance(state, dict):
        return {name: moved(value, device) for name, value in state.items()}
    return state.to(device) if isinstance(state, torch.Tensor) else state


def as_array(tensor, **interface):
    """What CuPy, Numba or JAX would hand over."""
    return types.SimpleNamespace(__cuda_array_interface__=tensor.__cuda_array_interface__ | interface)


def fill_late(tensor, character):
    """Queues the fill on the current stream behind long work, so that a copy which does not wait would overtake it."""
    # The first use of a kernel loads it, which waits for the whole device.
    tensor.fill_(0)
    torch.cuda.synchronize()
    torch.cuda._sleep(2_000_000_000)  # Cycles: about a second.
    tensor.fill_(ord(character))
    assert not torch.cuda.current_stream().query()
