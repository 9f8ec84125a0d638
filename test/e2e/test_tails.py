"""Slow targets, and targets that many writers meet at."""

import random
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from harness.command import Command
from harness.objects import KIB, MIB, Bucket, assert_same, random_bytes
from harness.pool import PATHS, Pool, devices_of
from harness.process import wait_until
from harness.target import target_flags
from relay import DelayRelay

FOR_EVER_S = 3600


def url_through(relay, target):
    return target.url.replace(f":{target.port}/", f":{relay.port}/")


@pytest.fixture
def relayed_pool(start_gateway, start_target, work):
    """relayed_pool(*flags) gives a Pool of three JBOFs, and the relay before device 1."""
    targets = [start_target(jbof=jbof) for jbof in "abc"]
    with DelayRelay(targets[0].port) as relay:
        flags = target_flags([SimpleNamespace(url=url_through(relay, targets[0]), jbof="a"), *targets[1:]])
        targets[0].url = url_through(relay, targets[0])
        yield lambda *more: (Pool(start_gateway(*flags, "--lease", "3s", *more), targets, work), relay)


@pytest.mark.parametrize("redundancy", ["copies:2", "ec:2+1"])
def test_reads_go_round_a_target_that_never_answers_without_reconnecting(relayed_pool, redundancy):
    pool, relay = relayed_pool("--redundancy", redundancy, "--device-timeout", "1h")
    pool.fill()
    for _ in range(20):  # It is what has been read that pays for hedges.
        pool.bucket.get(list(pool.stored)[-1])
    relay.delay_s = FOR_EVER_S
    pool.assert_all_read()
    connections = relay.connections
    for key in random.Random(0).choices(list(pool.stored), k=50):
        assert_same(pool.bucket.get(key), pool.stored[key])
    assert relay.connections - connections < 5  # The gateway's chores make a few.
    assert pool.repair()["waiting_blobs"] == 0
    pool.gateway.kill()


def test_new_objects_avoid_a_slow_target_until_it_is_quick_again(relayed_pool):
    pool, relay = relayed_pool("--redundancy", "copies:2")

    def devices_written():
        keys = [f"{path}-{number}" for path in PATHS for number in range(3)]
        for key in keys:
            pool.put(key, 70 * KIB, key.split("-")[0])
        return {device for segment in pool.segments(*keys) for device in devices_of(segment)}

    assert devices_written() == {1, 2, 3}  # So the gateway has connected, which such a delay would prevent.
    relay.delay_s = 0.5
    wait_until(lambda: pool.device(1).get("slow"), "it is found to be slow")
    assert " slow " in pool.crowfly("admin", "status")
    assert devices_written() == {2, 3}
    relay.delay_s = 0
    wait_until(lambda: not pool.device(1).get("slow"), "it is found to be quick")
    assert devices_written() == {1, 2, 3}


def test_writers_that_would_take_longer_than_a_timeout_to_drain_wait_their_turn(start_gateway, start_target, work):
    target = start_target("--rate", "20MB")
    gateway = start_gateway(*target_flags([target]))
    bucket, crowfly, data = Bucket(gateway), Command(gateway, work), random_bytes(32 * MIB)
    (work / "shard").write_bytes(data)

    def write(key):
        crowfly("cp", "shard", bucket.uri(f"{key}"), "--path", "direct", "--device-timeout", "4")

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(write, range(4)))
    assert "quarantine" not in gateway.log()
    assert gateway.space("quarantined") == 0
    assert_same(bucket.get("3", Range="bytes=0-99"), data[:100])


def test_threads_spread_over_the_paths_to_a_device_and_fail_over(start_gateway, start_target, work):
    target = start_target()
    with DelayRelay(target.port) as first, DelayRelay(target.port) as second:
        gateway = start_gateway(*(f"--target={url_through(relay, target)}" for relay in (first, second)))
        bucket, crowfly, data = Bucket(gateway), Command(gateway, work), random_bytes(20 * MIB)
        bucket.put("key", data)
        before = [first.connections, second.connections]
        assert_same(crowfly.run("cat", bucket.uri("key"), "--path", "direct", "--busy-poll", "100")[0], data)
        assert first.connections > before[0]
        assert second.connections > before[1]
        second.__exit__()
        assert_same(crowfly.run("cat", bucket.uri("key"), "--path", "direct")[0], data)
