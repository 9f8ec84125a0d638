"""The core of the KV cache, against a real gateway."""

# ruff: noqa: F811

import logging
import mmap
import signal
import threading
from unittest.mock import ANY

import pytest
from comparing import crossing
from crowfly.kv import Cache, _jobs
from kv_caches import damage, open_cache  # noqa: F401
from mock_cuda import Array, gpu  # noqa: F401

from harness.caches import new_cache
from harness.objects import KIB, MIB, Bucket, assert_same, random_bytes
from harness.process import PATIENCE_S, suspend, wait_until

KEYS = ["a", "b", "c"]


def chunks_of(size, count=3):
    return [random_bytes(size, seed) for seed in range(count)]


def flags(future):
    return future.result(PATIENCE_S)


def fetched(cache, keys, size):
    buffers = [bytearray(size) for _ in keys]
    return [buffer if hit else None for buffer, hit in zip(buffers, flags(cache.get(keys, buffers)), strict=True)]


def warnings_in(caplog):
    return [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING]


@pytest.fixture
def cache(open_cache, bucket):
    return open_cache(bucket)


@pytest.mark.parametrize("size", [0, 5000, 512 * KIB, 6 * MIB + 1])
def test_chunks_go_direct_both_ways(cache, bucket, size):
    chunks = chunks_of(size)
    with crossing(bucket.gateway, 0):
        assert flags(cache.put(KEYS, chunks)) == [True] * 3
        assert flags(cache.exists(["c", "absent", "a"])) == [True, False, True]
        assert fetched(cache, ["b", "absent", "a", "b"], size) == [chunks[1], None, chunks[0], chunks[1]]
    counts = {"lookups": 3, "lookup_hits": 2, "gets": 4, "get_hits": 3, "puts": 3, "stored": 3}
    counts |= {"read_bytes": 3 * size, "written_bytes": 3 * size, "requests": ANY}
    assert cache.stats() == dict.fromkeys(["unreadable", "errors", "skipped", "outages"], 0) | counts
    assert [bucket.get(key) for key in bucket.keys()] == chunks


@pytest.mark.parametrize("size", [100 * KIB, 3 * MIB])
def test_a_chunk_may_be_in_pieces(cache, size):
    data = random_bytes(size)
    assert flags(cache.put(["a"], [[data[:7], data[7 : size // 2], data[size // 2 :]]])) == [True]
    pieces = [bytearray(size - 9), bytearray(9)]
    assert flags(cache.get(["a"], [pieces])) == [True]
    assert_same(b"".join(pieces), data)


def test_a_lookup_of_a_thousand_is_one_request_and_a_get_is_another(start_gateway, open_cache):
    bucket = Bucket(start_gateway())
    cache, keys = open_cache(bucket), [str(number) for number in range(1001)]
    chunks = [random_bytes(33 * MIB), *chunks_of(4 * KIB, 1000)]
    assert all(flags(cache.put(keys, chunks)))
    buffers = [bytearray(len(chunk)) for chunk in chunks]
    for call, requests in (
        (lambda: cache.exists(keys[:1000]), 1),
        (lambda: cache.get(keys[:1000], buffers[:1000]), 1),
        (lambda: cache.get(keys, buffers), 2),
    ):
        before, counted = bucket.gateway.metric("crowfly_gateway_requests_total"), cache.stats()["requests"]
        assert all(flags(call()))
        assert bucket.gateway.metric("crowfly_gateway_requests_total") - before == requests
        assert cache.stats()["requests"] - counted == requests
    assert buffers == chunks


def test_only_caches_with_equal_namespaces_share_chunks(open_cache, bucket):
    assert flags(open_cache(bucket, {"model": "m", "rank": 0}).put(["a"], [b"x"])) == [True]
    assert flags(open_cache(bucket, {"rank": 0, "model": "m"}).exists(["a"])) == [True]
    assert flags(open_cache(bucket, {"model": "m", "rank": 1}).exists(["a"])) == [False]


def test_a_chunk_of_another_size_is_a_miss(cache):
    assert all(flags(cache.put(KEYS, [b"123", b"1234", b"12345"])))
    assert fetched(cache, KEYS, 4) == [None, b"1234", None]
    assert cache.stats()["unreadable"] == 2


def test_a_put_replaces_a_chunk_unless_told_not_to(cache):
    assert all(flags(cache.put(["a", "b", "b"], [b"1", b"2", b"2"])))
    assert all(flags(cache.put(KEYS, [b"x", b"yy", b"z"], replace=False)))
    assert fetched(cache, ["a", "c"], 1) + fetched(cache, ["b"], 2) == [b"1", b"z", b"yy"]
    assert all(flags(cache.put(["a"], [b"x"])))
    assert fetched(cache, ["a"], 1) == [b"x"]


@pytest.mark.parametrize("size", [512 * KIB, 2 * MIB])
def test_a_damaged_chunk_is_a_miss_until_it_is_put_again(start_gateway, open_cache, caplog, size):
    bucket = Bucket(start_gateway("--embedded-size", "64MiB"))
    cache, chunks = open_cache(bucket), chunks_of(size)
    assert all(flags(cache.put(KEYS, chunks)))
    damage(bucket.gateway, chunks[1])
    for _ in range(2):
        assert fetched(cache, KEYS, size) == [chunks[0], None, chunks[2]]
    (warning,) = warnings_in(caplog)
    assert "does not match its checksum" in warning
    assert all(flags(cache.put(KEYS, chunks, replace=False)))
    assert fetched(cache, KEYS, size) == chunks
    assert (cache.stats()["stored"], cache.stats()["outages"]) == (4, 0)


def test_chunks_with_redundancy_outlive_a_drive(start_cluster, open_cache):
    bucket, (first, *_) = start_cluster("--redundancy", "ec:2+1")
    cache, keys, chunks = open_cache(bucket), list("abcdefghijkl"), chunks_of(320 * KIB, 12)
    assert all(flags(cache.put(keys, chunks)))
    first.kill()
    assert fetched(cache, keys, 320 * KIB) == chunks


def test_in_a_cache_bucket_the_chunks_that_are_looked_up_stay(gateway, open_cache):
    cache, chunks = open_cache(new_cache(gateway, 2 * MIB)), chunks_of(512 * KIB)
    assert flags(cache.put(KEYS, chunks)) == [True] * 3
    for turn in range(4):
        assert flags(cache.exists(["a"])) == [True]
        assert flags(cache.put([f"{turn}-{key}" for key in KEYS], chunks)) == [True] * 3
    assert fetched(cache, [*KEYS, "3-c"], 512 * KIB) == [chunks[0], None, None, chunks[2]]
    assert cache.stats()["errors"] == 0


def test_a_full_pool_fails_puts_and_nothing_else(start_gateway, open_cache):
    cache = open_cache(Bucket(start_gateway("--embedded-size", "64MiB")))
    assert flags(cache.put(["a"], [b"1"])) + flags(cache.put(["large"], [bytes(80 * MIB)])) == [True, False]
    assert fetched(cache, ["a"], 1) == [b"1"]
    assert (cache.stats()["errors"], cache.stats()["outages"]) == (1, 0)


@pytest.mark.parametrize("fault", ["killed", "hung"])
def test_an_outage_gives_misses_at_once_until_it_ends(start_gateway, open_cache, caplog, fault):
    gateway = start_gateway()
    cache = open_cache(Bucket(gateway), timeout_s=2)
    assert flags(cache.put(["a"], [b"1"])) == [True]
    gateway.kill() if fault == "killed" else suspend(gateway.process)
    calls = [cache.exists(["a"]), cache.get(["a"], [bytearray(1)]), cache.put(["b"], [b"2"])]
    assert [call.result(PATIENCE_S / 2) for call in calls] == [[False]] * 3  # The SDK's own patience is a minute.
    assert not cache.is_available
    assert cache.exists(["a"]).result(0) == [False]
    assert len([text for text in warnings_in(caplog) if "every chunk is a miss" in text]) == 1
    gateway.start() if fault == "killed" else gateway.signal(signal.SIGCONT)
    wait_until(lambda: fetched(cache, ["a"], 1) == [b"1"], "the cache answers again")
    assert cache.stats()["outages"] >= 1 and cache.stats()["skipped"] >= 1


def test_a_read_from_a_hung_device_ends_and_leaves_its_buffer_alone(start_cluster, open_cache):
    bucket, (target,) = start_cluster(block_sizes=[4096])
    patient, data, buffer = open_cache(bucket), random_bytes(MIB), bytearray(MIB)
    assert flags(patient.put(["a"], [data])) == [True]
    cache = open_cache(bucket, timeout_s=0.5)
    wait_until(lambda: fetched(cache, ["a"], MIB) == [data], "it has connected")
    suspend(target.process)
    assert cache.get(["a"], [buffer]).result(20) == [False]  # The SDK's own patience is 30 s.
    buffer[:] = bytes(MIB)
    target.signal(signal.SIGCONT)
    wait_until(lambda: fetched(cache, ["a"], MIB) == [data], "the cache answers again")
    assert buffer == bytes(MIB)
    wait_until(lambda: flags(cache.put(["a"], [data], replace=False)) == [True], "it is put again")
    assert cache.stats()["stored"] == 1  # It might have been on a device that never comes back.


def test_a_full_queue_gives_misses_and_holds_up_no_other_kind_of_call(start_cluster, open_cache, monkeypatch):
    monkeypatch.setattr(_jobs, "MAX_JOBS", 2)
    bucket, (target,) = start_cluster(block_sizes=[4096])
    cache = open_cache(bucket, threads=1)
    assert flags(cache.put(["first"], [b"0"])) == [True]
    suspend(target.process)
    *waiting, dropped = [cache.put([key], [b"1"]) for key in KEYS]
    assert dropped.result(0) == [False]
    assert flags(cache.exists(["first"])) == [True]
    assert not any(call.done() or call.cancel() for call in waiting)
    target.signal(signal.SIGCONT)
    assert [flags(call) for call in waiting] == [[True], [True]]


def test_it_starts_without_its_gateway(start_gateway, open_cache):
    bucket = Bucket(start_gateway())
    bucket.gateway.stop()
    cache = open_cache(bucket)
    assert (cache.is_available, flags(cache.put(["a"], [b"1"]))) == (False, [False])
    bucket.gateway.start()
    wait_until(lambda: flags(cache.put(["a"], [b"1"])) == [True], "the cache answers")


def test_wrong_settings_are_refused_at_the_start(cache, bucket, monkeypatch):
    for url, options, message in (
        ("s3://no-such-bucket", {}, "NoSuchBucket"),
        ("kv", {}, "must be s3://BUCKET"),
        (cache.url, {"timeout_s": "3"}, "timeout_s must be"),
        (cache.url, {"threads": 0}, "threads must be"),
        (cache.url, {"path": "fast"}, "path must be"),
    ):
        with pytest.raises(ValueError, match=message):
            Cache(url, "model", **options)
    with pytest.raises(ValueError, match="namespace is empty"):
        Cache(cache.url, "")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(ValueError, match="SignatureDoesNotMatch"):
        Cache(cache.url, "model")


def test_wrong_arguments_are_refused_by_the_call(cache):
    for keys, buffers, error, message in (
        ("a", [bytearray(1)], TypeError, "not one key"),
        ([b"a"], [bytearray(1)], TypeError, "must be a str"),
        (["a" * 1000], [bytearray(1)], ValueError, "bytes of printable text"),
        (["a"], [], ValueError, "1 keys, but 0 buffers"),
        (["a"], [b"x"], TypeError, "read-only"),
    ):
        with pytest.raises(error, match=message):
            cache.get(keys, buffers)
    cache.register(pool := bytearray(MIB))
    with pytest.raises(ValueError, match="registered already"):
        cache.register(pool)


def test_the_gateway_can_carry_the_bytes(open_cache, bucket):
    cache, chunks = open_cache(bucket, path="gateway"), chunks_of(5000)
    with crossing(bucket.gateway, 2 * 3 * 5000):
        assert all(flags(cache.put(KEYS, chunks)))
        assert fetched(cache, [*KEYS, "absent"], 5000) == [*chunks, None]


def test_closing_finishes_the_calls_and_gives_up_threads_and_memory(open_cache, bucket):
    threads = set(threading.enumerate())
    with mmap.mmap(-1, 2 * MIB) as pool:  # It cannot be closed while anything has a view of it.
        with open_cache(bucket) as cache:
            cache.register(pool)
            call = cache.put(["a"], [pool])
        assert call.result(0) == [True]
    assert set(threading.enumerate()) <= threads
    with pytest.raises(ValueError, match="is closed"):
        cache.exists(["a"])


def test_chunks_move_to_and_from_a_gpu(start_gateway, open_cache, gpu):
    bucket = Bucket(start_gateway("--embedded-size", "64MiB"))
    cache, chunks = open_cache(bucket), [random_bytes(512 * KIB, 1), random_bytes(9 * MIB, 2), random_bytes(MIB, 3)]
    sources = [Array(chunks[0]), [Array(chunks[1][:MIB]), chunks[1][MIB:]], Array(chunks[2])]
    first, head, tail, last = Array(bytes(512 * KIB)), bytearray(5), Array(bytes(9 * MIB - 5)), Array(bytes(MIB))
    with crossing(bucket.gateway, 0):
        assert all(flags(cache.put(KEYS, sources)))
        damage(bucket.gateway, chunks[2])
        assert flags(cache.get(KEYS, [first, [head, tail], last])) == [True, True, False]
    assert [first.memory, head + tail.memory] == chunks[:2]


def test_it_needs_neither_boto3_nor_pytorch_and_a_child_may_not_use_it(run_python, bucket):
    source = """
        import os, sys
        sys.modules.update(boto3=None, botocore=None, torch=None, numpy=None)
        from crowfly.kv import Cache

        cache = Cache(f"s3://{sys.argv[1]}/some/prefix/", "model")
        print(cache.put(["a"], [b"1"]).result(), flush=True)
        if os.fork():
            assert os.wait()[1] == 0
            cache.put(["b"], [b"2"])  # And it never closes the cache.
        else:
            try:
                cache.exists(["a"])
            except ValueError as error:
                print(error, flush=True)
            os._exit(0)
    """
    stored, refusal = run_python(bucket.gateway, source, bucket.name).splitlines()
    assert stored == "[True]" and "before a fork" in refusal
    assert bucket.keys()[0].startswith("some/prefix/")
