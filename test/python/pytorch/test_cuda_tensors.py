"""PyTorch's CUDA tensors, played by CPU tensors whose memory the mock driver has adopted."""

import asyncio
import threading
import types

import pytest
import torch
from crowfly import aio
from crowfly.fsspec import CrowflyFileSystem
from mock_cuda import SECOND_DEVICE, gpu, library  # noqa: F401

from harness.objects import random_bytes

# ruff: noqa: F811

DATA = random_bytes(4096)


class OnGpu(torch.Tensor):
    is_cuda = True
    device = torch.device("cuda", SECOND_DEVICE)

    def data_ptr(self):
        storage = self.untyped_storage()
        library().mock_adopt(storage.data_ptr(), storage.nbytes(), SECOND_DEVICE, True)
        return super().data_ptr()


def bytes_of(tensor):
    return tensor.as_subclass(torch.Tensor).detach().flatten().view(torch.uint8).numpy().tobytes()


@pytest.fixture
def stream(gpu, monkeypatch):
    """This thread's current one. Other threads have the default."""
    stream, thread = gpu.stream(SECOND_DEVICE), threading.current_thread()

    def current_stream(device):
        assert device == OnGpu.device
        return types.SimpleNamespace(cuda_stream=stream if threading.current_thread() is thread else 0)

    monkeypatch.setattr(torch.cuda, "current_stream", current_stream)
    return stream


@pytest.fixture
def s3(s3, bucket, stream):
    bucket.put("weights", DATA)
    return s3


def written(s3, bucket, tensor):
    with s3.open_writer(Bucket=bucket.name, Key="copy") as writer:
        writer.write(tensor)
    return bucket.get("copy")


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float8_e4m3fn, torch.complex64], ids=str)
def test_a_parameter_of_any_dtype_is_read_and_written(gpu, s3, bucket, dtype):
    tensor = torch.zeros(2, len(DATA) // dtype.itemsize // 2, dtype=dtype).as_subclass(OnGpu).requires_grad_()
    assert s3.get_into(Bucket=bucket.name, Key="weights", Buffer=tensor) == len(DATA)
    assert (bytes_of(tensor), written(s3, bucket, tensor), gpu["copies"]) == (DATA, DATA, 2)


def test_the_current_stream_of_the_tensors_device_comes_first(gpu, s3, bucket, stream):
    tensor = torch.zeros(100, dtype=torch.uint8).as_subclass(OnGpu)[10:]
    gpu.launch_fill(stream, SECOND_DEVICE, tensor.data_ptr(), 90, ord("k"))
    assert written(s3, bucket, tensor) == b"k" * 90


def test_calls_that_run_on_other_threads_wait_for_the_callers_stream(gpu, s3, gateway, bucket, stream):
    tensor = torch.zeros(len(DATA), dtype=torch.uint8).as_subclass(OnGpu)
    place = {"Bucket": bucket.name, "Key": "weights"}
    keys = {"aws_access_key_id": gateway.access_key, "aws_secret_access_key": gateway.secret_key}

    def launch(byte):
        gpu.launch_fill(stream, SECOND_DEVICE, tensor.data_ptr(), len(DATA), ord(byte))

    async def run():
        async with aio.client("s3", endpoint_url=gateway.url, **keys) as s3, s3.open_reader(**place) as reader:
            for read in (
                lambda: s3.get_into(**place, Buffer=tensor),
                lambda: reader.readinto(tensor),
                lambda: reader.read_ranges_into([(0, tensor)]),
            ):
                launch("x")
                await read()
                assert (gpu["queued"], bytes_of(tensor)) == (0, DATA)
            async with s3.open_writer(Bucket=bucket.name, Key="awaited") as writer:
                launch("a")
                await writer.write(tensor)

    asyncio.run(run())
    launch("p")
    CrowflyFileSystem(client=s3).pipe({f"{bucket.name}/piped": tensor, f"{bucket.name}/other": b""})
    assert (bucket.get("awaited"), bucket.get("piped")) == (b"a" * len(DATA), b"p" * len(DATA))


@pytest.mark.parametrize("view", [torch.t, torch.conj], ids=["transposed", "conjugated"])
def test_a_view_is_written_as_its_values_and_is_no_destination(gpu, s3, bucket, view):
    values = torch.complex(torch.arange(6.0), torch.ones(6)).reshape(2, 3)
    tensor = view(values.as_subclass(OnGpu))
    assert written(s3, bucket, tensor) == view(values).resolve_conj().numpy().tobytes()
    with pytest.raises(ValueError, match="not contiguous"):
        s3.get_into(Bucket=bucket.name, Key="weights", Buffer=tensor, Length=8)
    assert gpu["copies"] == 1
