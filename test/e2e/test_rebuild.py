"""A rebuild writes only what was lost, the least protected first, and never fills the pool."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.direct import shard_bytes
from harness.objects import KIB, MIB, Bucket, random_bytes
from harness.pool import SIZES, devices_of
from harness.process import wait_until

AT_ONCE = ["--repair-after", "0s"]
# Also a last stripe that leaves one shard without a table, beside others that have one.
ALL_SHAPES = [*SIZES, 3 * MIB + 70 * KIB]


def shards_of(segment):
    return segment["shards"] + segment.get("parity", [])


def bytes_on(segments, device):
    return sum(
        shard_bytes(segment, index if index < len(segment["shards"]) else 0)
        for segment in segments
        for index, shard in enumerate(shards_of(segment))
        if shard["device"] == device
    )


def assert_only_moved_off(device, before, after):
    for old, new in zip(before, after, strict=True):
        assert device not in devices_of(new)
        for was, now in zip(shards_of(old), shards_of(new), strict=True):
            place = {"device": now["device"], "first_block": now["first_block"]} if was["device"] == device else {}
            assert now == was | place


@pytest.mark.parametrize("flags", [[], ["--always-encrypt"]], ids=["plain", "encrypted"])
@pytest.mark.parametrize("how", ["lost", "drained"])
def test_only_that_devices_shards_are_written_and_they_are_as_good_as_the_old(start_pool, how, flags):
    pool = start_pool("abcdef", "--redundancy", "ec:3+2", *AT_ONCE, *flags, tls=bool(flags))
    for number, size in enumerate(ALL_SHAPES * 3):
        pool.put(f"key-{number}", size)
    for device in (1, 2):
        before, written = pool.segments(), pool.repair()["rewritten_bytes"]
        pool.kill(device) if how == "lost" else pool.crowfly("admin", "drain", str(device))
        wait_until(lambda gone=device: pool.device(gone)["live_bytes"] == 0, "nothing is left on it")
        assert_only_moved_off(device, before, pool.segments())
        assert 0 <= pool.repair()["rewritten_bytes"] - written - bytes_on(before, device) < 256 * KIB  # A snapshot's.
        pool.replace(device)
        wait_until(lambda: not any(one.get("filling") for one in pool.gateway.status()["devices"]), "it is filled")
    pool.scrub()
    assert pool.repair()["damaged_shards"] == 0
    pool.kill(3, 4)
    pool.assert_all_read(paths=["gateway"])


def test_with_no_spare_device_it_waits_for_a_replacement_and_writes_go_on(start_pool):
    pool = start_pool("abcdefg", *AT_ONCE, size="32MiB")
    while pool.gateway.space("live") < 0.7 * 7 * 30 * MIB:
        pool.put(f"key-{len(pool.stored)}", 5 * MIB)
    before = pool.segments()
    pool.kill(3)
    wait_until(lambda: "device 3 needs a replacement" in pool.repair()["trouble"], "it says what it waits for")
    assert "admin add URL --replace 3" in pool.crowfly("admin", "status")
    assert "repair is held up" in pool.health()
    assert pool.segments() == before
    pool.bucket.put("meanwhile", random_bytes(4 * MIB))

    pool.replace(3)
    wait_until(lambda: pool.device(3)["live_bytes"] == 0 and not pool.repair()["trouble"], "it is rebuilt")
    assert_only_moved_off(3, before, pool.segments())
    pool.put("afterwards", 10 * MIB)
    pool.kill(1, 2)
    pool.assert_sound()


def test_draining_the_lost_device_makes_do_without_a_replacement(start_pool):
    pool = start_pool("abc", *AT_ONCE).fill()
    pool.kill(2)
    wait_until(lambda: "admin drain 2" in pool.repair()["trouble"], "it offers that")
    pool.crowfly("admin", "drain", "2")
    wait_until(lambda: pool.device(2)["live_bytes"] == 0 and not pool.repair()["trouble"], "it is rebuilt")
    pool.kill(1)
    pool.assert_all_read()


def test_reads_survive_a_second_loss_right_after_a_rebuild(start_pool):
    # Only the rebuild can raise the epoch: the lease is long, and losing a device with no log needs no snapshot.
    pool = start_pool("abc", *AT_ONCE, "--redundancy", "copies:2", lease="30s", size="4GiB").fill()
    for _ in range(5):
        Bucket(pool.gateway)  # It writes only to the journal.
    lost, second, _ = sorted(pool.targets, key=lambda number: pool.targets[number].file.stat().st_mtime_ns)
    pool.kill(lost)
    wait_until(lambda: pool.device(lost)["live_bytes"] == 0, "it is rebuilt")
    pool.kill(second)
    pool.assert_all_read()


def test_a_rebuild_stops_short_of_filling_the_others(start_pool):
    pool = start_pool("abcd", "--redundancy", "copies:2", *AT_ONCE, size="32MiB")
    while pool.gateway.space("live") < 0.76 * 4 * 30 * MIB:
        pool.bucket.put(f"key-{len(pool.stored)}", pool.stored.setdefault(f"key-{len(pool.stored)}", bytes(256 * KIB)))
    assert "the pool has no room for a rebuild" in pool.health()
    pool.kill(1)
    wait_until(lambda: "over 90% full" in pool.repair()["trouble"] and not pool.repair()["activity"], "it stops")
    assert 0 < pool.repair()["rewritten_bytes"] < 0.76 * 30 * MIB
    pool.put("still fits", 256 * KIB)
    pool.replace(1)
    wait_until(lambda: pool.device(1)["live_bytes"] == 0 and not pool.repair()["trouble"], "the rest is rebuilt")
    pool.kill(2)
    pool.assert_all_read()


def test_the_least_protected_come_first(start_pool):
    pool = start_pool("abcdef", "--redundancy", "copies:3", "--repair-after", "1s", "--repair-rate", "1MiB")
    for number in range(24):
        pool.bucket.put(f"key-{number}", pool.stored.setdefault(f"key-{number}", random_bytes(256 * KIB, number)))

    def lost_by_key():
        return {key: len({1, 2} & set(devices_of(pool.segments(key)[0]))) for key in pool.stored}

    before = lost_by_key()
    assert min(list(before.values()).count(lost) for lost in (1, 2)) >= 3
    pool.kill(1, 2)
    wait_until(lambda: any(before[key] == 1 and lost == 0 for key, lost in lost_by_key().items()), "it gets to those")
    assert 2 not in lost_by_key().values()


def test_damage_in_a_segment_that_waits_for_a_replacement_is_mended(start_pool):
    pool = start_pool("abcd", "--redundancy", "ec:2+2", *AT_ONCE)
    pool.put("key", 5 * MIB)
    damaged, lost = shards_of(pool.segments()[0])[1:3]
    pool.direct.flip_a_bit(damaged, 50)
    pool.kill(lost["device"])
    pool.scrub()
    assert (pool.repair()["damaged_shards"], pool.repair()["rewritten_bytes"]) == (1, 2 * MIB)
    pool.kill(devices_of(pool.segments()[0])[0])
    pool.assert_all_read()


def test_many_small_objects_are_rebuilt_and_scrubbed(start_pool):
    pool = start_pool("abc", "--redundancy", "copies:2", *AT_ONCE)
    bucket = Bucket(pool.gateway)
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda number: bucket.put(f"{number}", f"{number:04}".encode()), range(900)))
    pool.kill(1)
    wait_until(lambda: pool.device(1)["live_bytes"] == 0, "it is rebuilt")
    pool.scrub()
    assert pool.repair()["verified_bytes"] >= 2 * 900 * 4
    pool.kill(2)
    assert [bucket.get(f"{number}") for number in range(900)] == [f"{number:04}".encode() for number in range(900)]
