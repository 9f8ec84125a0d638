"""get_many."""

import itertools

import pytest

from harness.objects import KIB, MIB, Bucket, random_bytes
from harness.process import wait_until

KEYS = ["plain", "a b+c%2F?#&", 'é/"<\\\n', "empty", "large", "dir/"]


@pytest.fixture(params=["direct", "gateway"])
def s3(request, connect, gateway):
    return connect(gateway, path=request.param)


def fill(bucket, sizes):
    bodies = {key: random_bytes(size, key) for key, size in sizes.items()}
    for key, body in bodies.items():
        bucket.put(key, body)
    return bodies


@pytest.mark.parametrize("read_ahead", [0, MIB, 32 * MIB])
def test_bodies_come_in_order(s3, bucket, read_ahead):
    bodies = fill(bucket, dict(zip(KEYS, [110 * KIB, 1, 64 * KIB, 0, 3 * MIB, 5], strict=True)))
    keys = KEYS * 3 + KEYS[::-1]
    found = list(s3.get_many(Bucket=bucket.name, Keys=iter(keys), ReadAhead=read_ahead))
    assert [body == bodies[key] for key, body in zip(keys, found, strict=True)] == [True] * len(keys)
    assert list(s3.get_many(Bucket=bucket.name, Keys=[])) == []


def test_a_missing_key_raises_when_its_turn_comes(s3, bucket):
    bucket.put("key", b"data")
    bodies = s3.get_many(Bucket=bucket.name, Keys=["key", "key", "missing", "key"])
    assert [next(bodies), next(bodies)] == [b"data", b"data"]
    with pytest.raises(s3.exceptions.NoSuchKey, match="while reading 'missing'"):
        next(bodies)
    with pytest.raises(s3.exceptions.NoSuchBucket):
        next(s3.get_many(Bucket="no-such-bucket", Keys=["key"]))


def test_keys_must_be_keys(s3, bucket):
    with pytest.raises(TypeError, match="not one key"):
        s3.get_many(Bucket=bucket.name, Keys="key")
    with pytest.raises(TypeError, match="Key must be a str"):
        next(s3.get_many(Bucket=bucket.name, Keys=[1]))


def test_a_thousand_keys_cost_one_request(connect, start_gateway):
    bucket = Bucket(start_gateway("--lease", "600s"))
    bodies = fill(bucket, {f"key{number}": KIB for number in range(50)})
    s3, payload = connect(bucket.gateway), bucket.gateway.payload_bytes()
    s3.get_into(Bucket=bucket.name, Key="key0", Buffer=bytearray(KIB))
    before = s3.stats()["requests"]
    assert list(s3.get_many(Bucket=bucket.name, Keys=list(bodies) * 50)) == list(bodies.values()) * 50
    assert (s3.stats()["requests"] - before, bucket.gateway.payload_bytes()) == (3, payload)


@pytest.mark.parametrize("size", [1, MIB])
def test_endless_keys_are_read_only_so_far_ahead(connect, gateway, bucket, size):
    bucket.put("key", bytes(size))
    s3, taken = connect(gateway), itertools.count()
    bodies = s3.get_many(Bucket=bucket.name, Keys=("key" for _ in taken), ReadAhead=8 * MIB)
    assert len(next(bodies)) == size
    bodies.close()
    assert next(taken) == 1000
    assert s3.stats()["tcp_bytes"] <= 8 * MIB + 64 * KIB


def test_a_slow_consumer_gets_whole_objects_though_they_are_replaced(connect, start_gateway):
    bucket = Bucket(start_gateway("--lease", "1s"))
    fill(bucket, {"first": MIB, "second": MIB, "third": MIB})
    bodies = connect(bucket.gateway).get_many(Bucket=bucket.name, Keys=["first", "second", "third"], ReadAhead=0)
    next(bodies)
    new = fill(bucket, {"second": 5, "third": 2 * MIB})
    wait_until(lambda: bucket.gateway.space("retired") == 0, "the old blocks are free")
    assert list(bodies) == list(new.values())
