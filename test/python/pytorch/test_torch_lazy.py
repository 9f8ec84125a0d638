"""Lazy tensors, against the ordinary tensors that they stand for."""

import copy
import gc
import io
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from crowfly.torch import lazy_safetensors
from crowfly.torch._lazy_tensor import resolve_kept
from mock_cuda import gpu  # noqa: F401
from safetensors.torch import save
from test_cuda_tensors import OnGpu, bytes_of, stream  # noqa: F401
from torch.utils._python_dispatch import TorchDispatchMode

# ruff: noqa: F811

WEIGHT = torch.randn(512, 1024, generator=torch.Generator().manual_seed(1))
TENSORS = {"weight": WEIGHT, "scale": torch.tensor(0.5), "empty": torch.zeros(0, 4), "wide": torch.randn(4, 1 << 17)}


@pytest.fixture
def lazy(s3, bucket):
    bucket.put("model.safetensors", save(TENSORS))
    with lazy_safetensors(bucket.uri("model.safetensors"), client=s3) as tensors:
        yield tensors


@pytest.fixture
def bytes_read(s3, lazy):
    before = s3.stats()["direct_read_bytes"]
    return lambda: s3.stats()["direct_read_bytes"] - before


def copied(source, dtype=None):
    return torch.zeros(source.shape, dtype=dtype or source.dtype).copy_(source)


def assigned(source):
    target = torch.zeros(2, *source.shape)
    target[1] = source
    return target


class Subclass(torch.nn.Parameter):
    """Like vLLM's parameters, it is asked before the lazy tensor is."""

    @classmethod
    def __torch_function__(cls, function, types, arguments=(), named=None):
        return super().__torch_function__(function, types, arguments, named or {})


# Each uses a quarter of the rows.
QUARTERS = {
    "narrow": lambda w: copied(w.narrow(0, 128, 128)),
    "index": lambda w: copied(w[None, -128:, ...]),
    "chunk": lambda w: copied(torch.chunk(w.data, 4)[3]),
    "split": lambda w: copied(w.detach().split([384, 128])[1]),
    "heads": lambda w: copied(w.view(4, -1, 1024).unbind()[2].unsqueeze(0)),
    "transposed": lambda w: copied(w.t().narrow(1, 128, 128)),
    "as bytes": lambda w: copied(w.view(torch.uint8)[128:256].view(torch.int16)),
    "unchanged": lambda w: w.contiguous().reshape(4, -1)[1].to("cpu", torch.float32).float(),
    "another dtype": lambda w: copied(w[:128], torch.bfloat16),
    "converted": lambda w: w[128:256].to(torch.float16, non_blocking=True),
    "reordered": lambda w: w[128:256].T.reshape(-1),
    "joined": lambda w: torch.cat([w[:64], w[-64:]]),
    "assigned": lambda w: assigned(w[256:384]),
    "broadcast": lambda w: torch.zeros(2, 128, 1024).copy_(w[:128]),
    "into a gap": lambda w: torch.zeros(128, 2048)[:, 1024:].copy_(w[:128]),
    "into a subclass": lambda w: Subclass(torch.zeros(128, 1024), requires_grad=False).copy_(w[:128]).data,
}


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_a_slice_reads_only_its_own_bytes(lazy, bytes_read, mode):
    for name, use in QUARTERS.items():
        before = bytes_read()
        with mode():
            torch.testing.assert_close(use(lazy["weight"]), use(WEIGHT), rtol=0, atol=0, msg=name)
        assert bytes_read() - before == WEIGHT.nbytes // 4, name


def test_columns_save_bytes_only_if_the_rows_are_long(lazy, bytes_read):
    assert torch.equal(copied(lazy["wide"].chunk(4, dim=1)[1]), TENSORS["wide"].chunk(4, dim=1)[1])
    assert bytes_read() == TENSORS["wide"].nbytes // 4
    assert torch.equal(copied(lazy["weight"][:, 256:512]), WEIGHT[:, 256:512])
    assert bytes_read() - TENSORS["wide"].nbytes // 4 == WEIGHT.nbytes - 768 * 4


def test_to_look_at_a_tensor_reads_nothing(lazy, bytes_read):
    def described(w):
        return (
            w.shape,
            w.size(0),
            w.ndim,
            len(w),
            w.numel(),
            w.dtype,
            w.device,
            w.stride(),
            w.is_contiguous(),
            w.is_meta,
        )

    assert described(lazy["weight"].t()[5:]) == described(WEIGHT.t()[5:])
    torch.empty(512, 1024, device="meta").copy_(lazy["weight"])
    assert bytes_read() == 0


def changed_through_a_view(w):
    earlier = w[:4]
    w[2:6].mul_(3)
    w[3] = 7
    w[0].copy_(w[9])
    return torch.cat([copied(earlier), copied(w[4:8])])


def changed_in_shape(w):
    w.t_()
    return torch.cat([copied(w[3:5]), assigned(w)[1]])


def given_as_data(w):
    parameter = torch.nn.Parameter(torch.zeros(1))
    parameter.data = w[5:7]
    return parameter.data.clone()


def as_output(w):
    torch.cat([torch.ones(1, 1024), torch.zeros(1, 1024)], out=w[:2])
    return copied(w[:3])


def pickled(w):
    torch.save(w[3], file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()))


OTHERS = {
    "arithmetic": lambda w: -torch.exp(w[3:9]) @ w.T,
    "reduction": lambda w: w.max(dim=1).values,
    "tensor index": lambda w: w[torch.tensor([7, 2])],
    "list index": lambda w: w[[7, 2]],
    "mask": lambda w: w[:2][[True, False]],
    "steps": lambda w: copied(w[1::3, 5::7]),
    "expanded": lambda w: copied(w[0].expand(3, -1)),
    "beyond the view": lambda w: copied(w[:1].as_strided((2, 2), (4096, 1), 9)),
    "numpy": lambda w: torch.from_numpy(w[5].numpy()),
    "list": lambda w: torch.tensor([*w[5, :3].tolist(), w[1, 1].item(), float(w[2, 2])]),
    "dlpack": lambda w: torch.from_dlpack(w[5]),
    "constructor": lambda w: torch.tensor(0.0).new_tensor(w[5]),
    "iterated": lambda w: torch.stack(list(w[:3])),
    "deep copy": lambda w: copy.deepcopy(w[5]),
    "parameter": lambda w: torch.nn.Parameter(w[5], requires_grad=False) + 0,
    "one element": lambda w: assigned(w[5, 5]),
    "leading ones": lambda w: torch.zeros(2, 1024).index_put_((torch.tensor([1]),), w[None, 4]),
    **{use.__name__: use for use in (changed_through_a_view, changed_in_shape, given_as_data, as_output, pickled)},
}


@pytest.mark.filterwarnings("ignore:To copy construct")
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_anything_else_gives_the_ordinary_result(s3, bucket, mode):
    bucket.put("model.safetensors", save(TENSORS))
    for name, use in OTHERS.items():
        with lazy_safetensors(bucket.uri(), client=s3) as lazy, mode():
            assert torch.equal(use(lazy["weight"]), use(WEIGHT.clone())), name


def test_scalars_and_empty_tensors_load(lazy):
    assert (copied(lazy["scale"].reshape(1)).tolist(), lazy["scale"].item()) == ([0.5], 0.5)
    assert copied(lazy["empty"]).shape == lazy["empty"].abs().shape == (0, 4)


def test_mistakes_raise_what_pytorch_raises(lazy):
    with pytest.raises(RuntimeError, match="must match the size"):
        torch.zeros(3, 1024).copy_(lazy["weight"][:2])
    with pytest.raises(RuntimeError, match="exceeds dimension size"):
        lazy["weight"].narrow(0, 500, 13)
    with pytest.raises(RuntimeError, match="leaf Variable"):
        torch.zeros(1024, requires_grad=True).copy_(lazy["weight"][0])


def test_a_conversion_that_changes_nothing_gives_an_ordinary_tensor(s3, bucket):
    bucket.put("model.safetensors", save(TENSORS))
    with lazy_safetensors(bucket.uri(), client=s3) as lazy:
        kept = [lazy["weight"].to("cpu"), lazy["weight"].cpu(), lazy["weight"].float()]
    for tensor in kept:
        assert type(tensor) is torch.Tensor
        assert torch.equal(given_as_data(tensor), WEIGHT[5:7])


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
@pytest.mark.parametrize("is_read", [False, True])
def test_what_would_take_memory_that_is_not_there_raises(lazy, is_read, mode):
    def assign():
        with mode():
            torch.nn.Parameter(torch.zeros(1)).data = lazy["weight"]

    if is_read:
        lazy["weight"].sum()
    with ThreadPoolExecutor(1) as pool, pytest.raises(RuntimeError, match="incompatible tensor type"):
        pool.submit(assign).result()
    with pytest.raises(RuntimeError, match="Cannot access data pointer"):
        torch.utils.dlpack.to_dlpack(lazy["weight"])


def test_threads_read_a_whole_tensor_once(lazy, bytes_read):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(torch.sum, lazy["weight"].chunk(8))) == list(map(torch.sum, WEIGHT.chunk(8)))
    assert bytes_read() == WEIGHT.nbytes


def test_a_tensor_that_was_read_whole_is_freed_with_its_last_view(lazy):
    gc.disable()
    try:
        view = lazy.pop("weight")[:2]
        memory = weakref.ref(view.mul_(2).untyped_storage())
        copied(view.t())
        assert memory() is not None
        del view
        assert memory() is None
    finally:
        gc.enable()


def test_a_mode_sees_the_callers_copies_and_no_others(lazy):
    class Copies(TorchDispatchMode):
        elements = 0

        def __torch_dispatch__(self, function, types, arguments=(), named=None):
            self.elements += arguments[0].numel() if function is torch.ops.aten.copy_.default else 0
            return function(*arguments, **named or {})

    with Copies() as copies:
        found = [copied(lazy["weight"][:2]), copied(lazy["weight"][:, :8].contiguous())]
    assert copies.elements == 2 * 1024 + 512 * 8
    assert torch.equal(found[0], WEIGHT[:2]) and torch.equal(found[1], WEIGHT[:, :8])


def test_tensors_that_a_model_keeps_become_ordinary(lazy):
    model = torch.nn.Sequential(layer := torch.nn.Module())
    layer.weight, layer.scale = torch.nn.Parameter(lazy["weight"][:2], requires_grad=False), lazy["scale"]
    layer.register_buffer("wide", lazy["wide"])
    resolve_kept(model)
    assert list(map(type, (layer.weight, layer.scale, layer.wide))) == [torch.nn.Parameter, torch.Tensor, torch.Tensor]
    assert torch.equal(layer.weight, WEIGHT[:2]) and layer.scale == 0.5 and not layer.weight.requires_grad


def test_a_file_that_is_replaced_still_gives_the_version_that_was_opened(lazy, s3, bucket):
    s3.close()  # vLLM may copy what it has put aside after its load has ended.
    bucket.put("model.safetensors", save(TENSORS | {"weight": -WEIGHT}))
    assert torch.equal(copied(lazy["weight"]), WEIGHT)


def test_rows_reach_a_gpu_through_the_driver_after_its_earlier_work(gpu, stream, lazy, bytes_read):
    parameter = torch.zeros(256, 1024).as_subclass(OnGpu)
    gpu.launch_fill(stream, OnGpu.device.index, parameter.data_ptr(), parameter.nbytes, ord("x"))
    parameter[128:].copy_(lazy["weight"].narrow(0, 384, 128))
    assert bytes_of(parameter) == b"x" * (WEIGHT.nbytes // 4) + bytes_of(WEIGHT[384:])
    assert (gpu["copies"], bytes_read()) == (1, WEIGHT.nbytes // 4)
