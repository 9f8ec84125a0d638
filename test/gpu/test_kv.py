"""The KV cache, with chunks on the GPU."""

import pytest
import torch
from crowfly.kv import Cache
from device import bytes_of, fill_late, zeros

from harness.objects import KIB, MIB, assert_same, random_bytes
from harness.process import PATIENCE_S


@pytest.fixture
def cache(bucket, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", bucket.gateway.access_key)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", bucket.gateway.secret_key)
    with Cache(f"s3://{bucket.name}", "model", endpoint_url=bucket.gateway.url, timeout_s=PATIENCE_S) as cache:
        yield cache


@pytest.mark.parametrize("size", [512 * KIB, 6 * MIB, 32 * MIB])
def test_chunks_go_from_the_gpu_to_the_devices_and_back(cache, gateway, size):
    keys, source = list("abcde"), zeros(5, size // 2, dtype=torch.bfloat16).normal_()
    target, before = zeros(6, size // 2, dtype=torch.bfloat16), gateway.payload_bytes()
    assert cache.put(keys, list(source)).result() == [True] * 5
    assert cache.get([*keys, "absent"], list(target)).result() == [True] * 5 + [False]
    assert torch.equal(target[:5], source) and gateway.payload_bytes() == before


def test_a_chunk_may_be_scattered_over_layers_and_over_host_memory(cache):
    data, layers, tail = random_bytes(MIB + 9), zeros(4, 3, 256 * KIB), bytearray(9)
    assert cache.put(["a"], [data]).result() == [True]
    assert cache.get(["a"], [[*layers[:, 1], tail]]).result() == [True]
    assert_same(bytes_of(layers[:, 1]) + tail, data)
    assert not layers[:, 0].any() and not layers[:, 2].any()


def test_a_put_waits_for_the_stream_of_the_thread_that_made_it(cache):
    chunk, found = zeros(MIB), bytearray(MIB)
    with torch.cuda.stream(torch.cuda.Stream()):
        fill_late(chunk, "x")
        stored = cache.put(["a"], [chunk])
    assert stored.result() == cache.get(["a"], [found]).result() == [True]
    assert_same(found, b"x" * MIB)
