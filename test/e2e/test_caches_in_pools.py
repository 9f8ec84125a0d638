"""Cache buckets in a pool that is short of space, or that loses a drive."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.batches import batch_in
from harness.caches import described, new_cache
from harness.direct import DirectClient, reserving, shards_of
from harness.objects import KIB, MIB, assert_same, random_bytes, refused
from harness.pool import PATHS, devices_of
from harness.process import wait_until


def fill(pool, count, size):
    """Gives a cache, a client of it, and the devices of each key."""
    cache = new_cache(pool.gateway, 1 << 40)
    direct, devices = DirectClient(cache, list(pool.targets.values())), {}
    for key in (f"cached{n:03}" for n in range(count)):
        wait_until(lambda key=key: cache.request("PUT", key, body=random_bytes(size, key)).status == 200, "it fits")
        devices[key] = devices_of(direct.layout(key)["pieces"][0]["segments"][0])
    return cache, direct, devices


def test_it_has_no_redundancy_unless_asked(start_pool):
    pool = start_pool("abc")
    cache, direct, devices = fill(pool, 1, KIB)
    assert len(devices["cached000"]) == 1
    pool.crowfly("admin", "redundancy", cache.uri(), "survive:1")
    pool.crowfly("admin", "cache", cache.uri(), "--size", "1GiB")
    cache.put("safe", b"x")
    [first, _] = devices_of(direct.layout("safe")["pieces"][0]["segments"][0])
    pool.kill(first)
    assert cache.get("safe") == b"x"


@pytest.mark.parametrize("jbofs", ["abcd", "ab"], ids=["writable", "read-only"])
def test_an_object_on_a_device_that_is_down_is_a_miss(start_pool, jbofs):
    pool = start_pool(jbofs)
    cache, direct, devices = fill(pool, 3 * len(jbofs), 100 * KIB)
    lost = [key for key in devices if devices[key] == [1]]
    assert len(lost) >= 3
    pool.kill(1)
    with refused(404, "NoSuchKey"):
        cache.get(lost[0], Range="bytes=0-0")
    assert direct.ask(lost[1], "HEAD").status == 404
    batch = batch_in(direct.call("batch", bucket=cache.name, keys=list(devices)))
    assert [one["key"] for one in batch["objects"] if not one["etag"]] == lost
    for key in devices.keys() - lost:
        assert_same(cache.get(key), random_bytes(100 * KIB, key))
    if len(jbofs) > 2:
        wait_until(lambda: cache.keys() == sorted(devices.keys() - lost), "they are evicted")
        cache.put(lost[0], b"again", IfNoneMatch="*")


def test_a_drive_that_is_lost_for_good_loses_no_object_that_anyone_must_hear_of(start_pool):
    pool = start_pool("abcd", "--redundancy", "ec:2+1")
    cache, _, devices = fill(pool, 12, 100 * KIB)
    shared = next(key for key in devices if devices[key] == [1])
    pool.bucket.copy_object(Key="copy", CopySource=f"{cache.name}/{shared}")
    pool.stored["copy"] = random_bytes(100 * KIB, shared)
    pool.kill(1)
    pool.crowfly("admin", "drain", "1")
    wait_until(lambda: pool.device(1)["live_bytes"] == 0, "it is empty")
    assert cache.keys() == [key for key in devices if devices[key] != [1] or key == shared]
    assert (pool.health(), pool.crowfly.json("admin", "lost")) == ("device 1 down", [])
    pool.assert_sound()


@pytest.mark.parametrize("finder", [*PATHS, "scrub"])
def test_a_damaged_object_becomes_a_miss(start_pool, finder):
    pool = start_pool("abc")
    cache, direct, _ = fill(pool, 2, 10 * KIB)
    direct.flip_a_bit(shards_of(direct.layout("cached000"))[0], 5)
    if finder == "scrub":
        pool.scrub()
    elif finder == "direct":
        pool.crowfly.fails("cat", cache.uri("cached000"), "--path", "direct")
    else:
        with refused(404, "NoSuchKey"):
            cache.get("cached000")
    wait_until(lambda: cache.keys() == ["cached001"], "it is evicted")
    pool.await_health()


def test_a_cache_that_is_larger_than_its_pool_turns_over_and_raises_no_alarm(start_pool):
    pool = start_pool("abcd", "--redundancy", "ec:2+1", size="32MiB")
    cache, _, _ = fill(pool, 40, 4 * MIB)
    keys = cache.keys()
    assert 18 < len(keys) < 28 and keys == [f"cached{n:03}" for n in range(40 - len(keys), 40)]
    assert pool.health() == "ok"
    assert pool.gateway.metric("crowfly_pool_cached_bytes") > 18 * 4 * MIB


@pytest.mark.parametrize("path", PATHS)
def test_it_gives_way_to_an_ordinary_write_of_most_of_the_pool(start_pool, path):
    pool = start_pool("abc", size="32MiB")
    cache, _, _ = fill(pool, 64, MIB)
    (pool.work / "large").write_bytes(bytes(62 * MIB))
    assert "InsufficientStorage" in pool.crowfly.fails("cp", "large", pool.bucket.uri("large"), "--path", "direct")
    assert described(cache)["objects"] > 56
    pool.put("ordinary", 26 * MIB, path)
    assert 0 < described(cache)["objects"] < 52
    pool.assert_sound()


def test_it_leaves_room_for_other_writes_even_in_the_gateways_arenas(start_pool):
    pool = start_pool("abc", size="32MiB", lease="100s")
    cache = new_cache(pool.gateway, 1 << 40)
    wanted = json.dumps(reserving(cache, "key", 256 * KIB)).encode()
    while (
        cache.gateway.request("POST", "/_crowfly/v1/reserve", body=wanted, headers={"prefer": "wait=0"}).status == 200
    ):
        pass
    for n in range(6):
        pool.bucket.put(f"key{n}", bytes(64 * KIB))
    assert cache.request("PUT", "key", body=b"x").error == (507, "InsufficientStorage")


def test_it_all_gives_way_to_a_flood_of_writes_whose_end_is_not_known(start_pool):
    pool = start_pool("abc", size="32MiB", lease="5s")
    cache, _, _ = fill(pool, 16, 4 * MIB)
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda n: pool.bucket.put(f"key{n}", bytes(2 * MIB)), range(12)))
    assert described(cache)["objects"] == 0
