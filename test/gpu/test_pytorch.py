"""Checkpoints, safetensors and data sets, with tensors on the GPU."""

import json

import pytest
import torch
import torch.distributed.checkpoint as dcp
from crowfly.torch import MapDataset, StorageReader, StorageWriter, iter_safetensors, load_safetensors
from device import DEVICE, bytes_of, fill_late, moved, zeros
from tensors import DTYPES, assert_same_state, blank_like, noise, random_bits
from torch.utils.data import DataLoader

from harness.objects import MIB, random_bytes

SAFETENSORS_DTYPES = {torch.float32: "F32", torch.bfloat16: "BF16", torch.int64: "I64"}


def varied_state(device):
    return {
        "dtypes": {str(dtype): random_bits(dtype, 5, 7).to(device) for dtype in DTYPES},
        "of several pieces": noise(7, 1_000_003).to(device),
        "scalar": torch.tensor(2.5, dtype=torch.bfloat16, device=device),
        "empty": torch.zeros(4, 0, 3, device=device),
        "transposed": noise(3000, 1000).to(device).T,
        "slice": noise(40, 50).to(device)[3:30:2, 5:],
        "step": 12,
    }


def loaded(state, bucket, s3):
    dcp.load(state, storage_reader=StorageReader(bucket.uri("run"), client=s3))
    return moved(state, "cpu")


def writer(bucket, s3):
    return StorageWriter(bucket.uri("run"), client=s3)


@pytest.mark.parametrize(("source", "destination"), [(DEVICE, DEVICE), (DEVICE, "cpu"), ("cpu", DEVICE)])
def test_a_checkpoint_comes_back_on_either_device(bucket, s3, source, destination):
    dcp.save(varied_state(source), storage_writer=writer(bucket, s3))
    expected = varied_state("cpu")
    assert_same_state(loaded(moved(blank_like(expected), destination), bucket, s3), expected)


def test_a_load_converts_to_the_destinations_dtype_and_strides(bucket, s3):
    weights = noise(3000, 1000)
    dcp.save({"half": weights, "transposed": weights}, storage_writer=writer(bucket, s3))
    state = {"half": zeros(3000, 1000, dtype=torch.bfloat16), "transposed": zeros(1000, 3000, dtype=torch.float32).T}
    assert_same_state(loaded(state, bucket, s3), {"half": weights.bfloat16(), "transposed": weights})


def test_async_save_stores_the_state_as_it_was_when_it_was_called(bucket, s3):
    state = {"weights": noise(5 * MIB).to(DEVICE)}
    saving = dcp.async_save(state, storage_writer=writer(bucket, s3))
    state["weights"].zero_()
    saving.result()
    assert_same_state(loaded(state, bucket, s3), {"weights": noise(5 * MIB)})


def test_a_save_and_a_load_come_after_the_work_on_the_current_stream(bucket, s3):
    state = {"weights": zeros(20 * MIB)}
    with torch.cuda.stream(torch.cuda.Stream()):
        fill_late(state["weights"], "k")
        dcp.save(state, storage_writer=writer(bucket, s3))
        fill_late(state["weights"], "x")
        assert loaded(state, bucket, s3)["weights"].unique().tolist() == [ord("k")]


def as_safetensors(state):
    header, body = {}, b""
    for name, tensor in state.items():
        offsets = [len(body), len(body) + tensor.nbytes]
        header[name] = {"dtype": SAFETENSORS_DTYPES[tensor.dtype], "shape": list(tensor.shape), "data_offsets": offsets}
        body += bytes_of(tensor)
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + body


@pytest.mark.parametrize("load", [load_safetensors, iter_safetensors])
def test_safetensors_load_onto_the_gpu(bucket, s3, load):
    state = {"large": noise(7, 1_000_003)} | {str(dtype): random_bits(dtype, 3, 5) for dtype in SAFETENSORS_DTYPES}
    bucket.put("model.safetensors", as_safetensors(state))
    found = dict(load(bucket.uri("model.safetensors"), device=DEVICE, client=s3))
    assert {tensor.device.type for tensor in found.values()} == {DEVICE}
    assert_same_state(moved(found, "cpu"), state)


def test_torch_save_and_load_keep_the_device(bucket, s3):
    with s3.open_writer(Bucket=bucket.name, Key="model.pt") as file:
        torch.save({"weights": noise(3 * MIB).to(DEVICE)}, file)
    with s3.open_reader(Bucket=bucket.name, Key="model.pt") as file:
        found = torch.load(file, weights_only=True)
    assert found["weights"].device.type == DEVICE
    assert_same_state(moved(found, "cpu"), {"weights": noise(3 * MIB)})


def decode(sample):
    return torch.frombuffer(bytearray(sample.read()), dtype=torch.uint8)


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_a_loaders_workers_feed_a_process_that_is_using_the_gpu(bucket, s3, start):
    samples = [random_bytes(1000, seed) for seed in range(24)]
    for number, sample in enumerate(samples):
        bucket.put(f"train/{number:02}", sample)
    s3.get_into(Bucket=bucket.name, Key="train/00", Buffer=zeros(1000))
    dataset = MapDataset.from_prefix(bucket.uri("train/"), transform=decode, client=s3)
    loader = DataLoader(dataset, batch_size=4, num_workers=2, pin_memory=True, multiprocessing_context=start)
    assert bytes_of(torch.cat([batch.to(DEVICE, non_blocking=True) for batch in loader])) == b"".join(samples)
