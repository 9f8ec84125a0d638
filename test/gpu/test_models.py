"""The path by which vLLM's loader fills parameters on a GPU, with the calls that its layers make."""

import json

import pytest
import torch
from crowfly.torch import lazy_safetensors
from device import DEVICE, bytes_of, fill_late, zeros

# Larger than a staging buffer, and than a piece that is cut across rows.
WEIGHT = torch.randn(3072, 2048, generator=torch.Generator().manual_seed(1)).bfloat16()
RANKS = 4


@pytest.fixture
def weight(s3, bucket):
    entry = {"dtype": "BF16", "shape": list(WEIGHT.shape), "data_offsets": [0, WEIGHT.nbytes]}
    header = json.dumps({"weight": entry}).encode()
    bucket.put("model.safetensors", len(header).to_bytes(8, "little") + header + bytes_of(WEIGHT))
    with lazy_safetensors(bucket.uri("model.safetensors"), client=s3) as tensors:
        yield tensors["weight"]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
@pytest.mark.parametrize("dimension", [0, 1], ids=["rows", "columns"])
def test_each_rank_gets_its_slice_in_part_of_a_merged_parameter(weight, dimension, dtype):
    for rank, expected in enumerate(WEIGHT.chunk(RANKS, dimension)):
        rows, size = len(expected), expected.shape[dimension]
        parameter = torch.nn.Parameter(zeros(2 * rows, expected.shape[1], dtype=dtype), requires_grad=False)
        parameter.data.narrow(0, rows, rows).copy_(weight.narrow(dimension, rank * size, size))
        assert torch.equal(parameter.cpu(), torch.cat([torch.zeros_like(expected), expected]).to(dtype))


def test_a_rank_reads_only_its_rows(s3, weight):
    before = s3.stats()["direct_read_bytes"]
    zeros(len(WEIGHT) // RANKS, 2048, dtype=torch.bfloat16).copy_(weight.chunk(RANKS)[1])
    assert s3.stats()["direct_read_bytes"] - before == WEIGHT.nbytes // RANKS


def test_padded_and_transposed_parameters_are_filled(weight):
    padded, transposed = zeros(3072, 2050, dtype=torch.bfloat16), zeros(2048, 3072, dtype=torch.bfloat16)
    padded[:, :2048] = weight
    transposed.copy_(weight.t())
    assert torch.equal(padded.cpu(), torch.nn.functional.pad(WEIGHT, (0, 2)))
    assert torch.equal(transposed.cpu(), WEIGHT.t())


def test_a_copy_comes_after_the_streams_earlier_work_and_before_its_later_work(weight):
    parameter = zeros(*WEIGHT.shape, dtype=torch.bfloat16)
    with torch.cuda.stream(torch.cuda.Stream()):
        fill_late(parameter.view(torch.uint8), "x")
        assert torch.equal(parameter.copy_(weight).neg().cpu(), -WEIGHT)


def test_tensors_stay_on_the_cpu_when_the_default_device_is_the_gpu(weight):
    with torch.device(DEVICE):
        moved, doubled = weight[:8].to(DEVICE), weight * 2
    assert (moved.device.type, doubled.device.type) == (DEVICE, "cpu")
    assert torch.equal(moved.cpu(), WEIGHT[:8]) and torch.equal(doubled, WEIGHT * 2)
