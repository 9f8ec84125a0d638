"""What each setting survives, and what it stores."""

import base64
import hashlib
import itertools
import signal

import pytest

from harness.batches import batch_in
from harness.direct import BLOCK, blocks_for, crc_table
from harness.gateway import Gateway
from harness.objects import MIB, assert_same, random_bytes, refused
from harness.pool import PATHS, devices_of
from harness.process import StartRefused, suspend
from harness.target import target_flags

EC_4_2 = ["--redundancy", "ec:4+2"]


def times(left, right):
    product = 0
    while right:
        product ^= left * (right & 1)
        left, right = (left << 1) ^ (0x11D * (left >> 7)), right >> 1
    return product


def parity_of(shards, index):
    """As docs/reference/formats.md defines it."""
    total = 0
    for column, shard in enumerate(shards):
        factor = next(one for one in range(256) if times(one, (255 - index) ^ column) == 255 - index)
        total ^= int.from_bytes(shard.translate(bytes(times(byte, factor) for byte in range(256))), "little")
    return total.to_bytes(len(shards[0]), "little")


def test_both_paths_store_the_parity_and_the_tables_that_the_manual_describes(start_pool):
    pool = start_pool("abcdef", *EC_4_2).fill()
    direct = pool.direct
    assert {len(segment["shards"]) for segment in pool.segments()} >= {1, 3, 4}
    for segment in pool.segments():
        assert len(set(devices_of(segment))) == len(segment["shards"]) + 2
        shards = [direct.read_shard(segment, index) for index in range(len(segment["shards"]))]
        for index, shard in enumerate(segment["parity"]):
            expected = parity_of(shards, index)
            assert_same(direct.read_at(shard, 0, len(expected)), expected)
            table = crc_table(expected, segment["chunk"])
            if "crc32c" in shard:
                assert base64.b64decode(shard["crc32c"]) == table
                continue
            assert base64.b64decode(shard["table_sha256"]) == hashlib.sha256(table).digest()
            spares = [crc_table(data, segment["chunk"]) for data in shards if len(data) > 16 * segment["chunk"]]
            for place, held in enumerate([table, *spares] if len(shards) > 1 else [table]):
                at = (blocks_for(len(expected)) + place * blocks_for(len(table))) * BLOCK
                assert direct.read_at(shard, at, len(held)) == held

    batch = batch_in(direct.call("batch", bucket=pool.bucket.name, keys=list(pool.stored)))
    assert [found["pieces"] for found in batch["objects"]] == [direct.layout(key)["pieces"] for key in pool.stored]


def test_any_two_of_six_targets_can_go(start_pool):
    pool = start_pool("abcdef", *EC_4_2).fill()
    for pair in itertools.combinations(pool.targets, 2):
        for number in pair:
            pool.targets[number].kill()
        pool.assert_all_read()
        pool.revive(*pair)
    assert pool.repair()["rewritten_bytes"] == 0


def test_a_third_gives_an_error_until_one_is_back(start_pool):
    pool = start_pool("abcdef", *EC_4_2, "--device-timeout", "1s")
    pool.put("key", 4 * MIB)
    lost = devices_of(pool.segments()[0])[:3]
    pool.kill(*lost)
    with refused(503, "ServiceUnavailable"):
        pool.bucket.get("key")
    pool.revive(lost[1])
    pool.assert_all_read()


def test_a_target_that_hangs_is_read_around(start_pool):
    pool = start_pool("abc", "--device-timeout", "1s")
    pool.put("key", 5 * MIB)
    hung = pool.targets[devices_of(pool.segments()[0])[0]]
    suspend(hung.process)
    try:
        assert_same(pool.bucket.get("key"), pool.stored["key"])
    finally:
        hung.signal(signal.SIGCONT)


@pytest.mark.parametrize(
    ("jbofs", "scheme", "drives", "whole_jbofs", "lost"),
    [
        ("aa", "copies:2", 1, 0, [1]),
        ("aaaaa", "ec:3+2", 2, 0, [2, 4]),
        ("abc", "ec:2+1", 1, 1, [3]),
        ("aabbccdd", "ec:6+2", 2, 1, [3, 4]),
        ("abcdefg", "ec:5+2", 2, 2, [1, 7]),
    ],
)
def test_auto_survives_what_it_says(start_pool, jbofs, scheme, drives, whole_jbofs, lost):
    pool = start_pool(jbofs).fill()
    [chosen] = pool.gateway.status()["schemes"]
    assert (chosen["scheme"], chosen["survives_drives"], chosen["survives_jbofs"]) == (scheme, drives, whole_jbofs)
    data = int(scheme[3]) if scheme.startswith("ec") else 1
    assert chosen["usable_bytes"] == pytest.approx(0.95 * len(jbofs) * 126 * MIB * data / (data + drives))
    assert f"{scheme} (auto): survives" in pool.crowfly("admin", "status")
    pool.kill(*lost)
    pool.assert_all_read()


def test_four_jbofs_take_writes_with_one_down_and_they_survive_as_much(start_pool):
    pool = start_pool("aabbccdd")
    pool.kill(1, 2)
    pool.fill()
    pool.kill(3, 4)
    pool.assert_all_read()


def test_a_write_that_cannot_get_its_redundancy_fails_and_says_why(start_pool):
    pool = start_pool("abc", "--redundancy", "copies:3")
    pool.put("old", 100)
    pool.kill(2)
    (pool.work / "new").write_bytes(random_bytes(2 * MIB))
    for path in PATHS:
        message = pool.crowfly.fails("cp", "new", pool.bucket.uri(), "--path", path)
        assert "cannot get its redundancy, copies:3" in message and "these are down: 2" in message
    assert pool.bucket.keys() == ["old"]
    pool.revive(2)
    pool.put("new", 2 * MIB)
    pool.assert_sound()


def test_settings_that_the_hardware_cannot_give_are_refused(start_pool, own, start_target):
    pool = start_pool("aab")
    for setting, why in [
        ("ec:4+2", "needs 6 devices, and the pool has 3"),
        ("survive:2", "needs 3 JBOFs, and the pool has 2"),
        ("copies:0", "from 1 to 5"),
        ("raid6", "give auto, none"),
    ]:
        assert why in pool.crowfly.fails("admin", "redundancy", pool.bucket.uri(), setting)
    assert "NoSuchBucket" in pool.crowfly.fails("admin", "redundancy", "s3://missing", "none")
    assert pool.crowfly.json("admin", "redundancy", pool.bucket.uri())[0]["is_default"]
    with pytest.raises(StartRefused, match="needs 2 devices, and the pool has 1"):
        own(Gateway, *target_flags([start_target()]), "--redundancy", "copies:2").start()


def test_the_gateway_starts_with_a_jbof_down_and_uses_it_when_it_returns(start_pool):
    pool = start_pool("aabbcc").fill()
    pool.gateway.stop()
    for number in (1, 2):
        pool.targets[number].kill()
    pool.gateway.start()
    pool.fill("meanwhile-").assert_all_read()
    pool.revive(1, 2)
    pool.kill(3, 4)
    pool.assert_sound()


def test_a_reader_may_ignore_parity(start_pool):
    pool = start_pool("abc").fill()
    for key, data in pool.stored.items():
        assert_same(pool.direct.read(pool.direct.layout(key)), data)
    pool.kill(1)
    pool.assert_sound()


def test_a_commit_without_its_parity_is_refused(start_pool):
    pool = start_pool("abc")
    reservation = pool.direct.reserve("key", 3 * MIB)
    commit = reservation.write(random_bytes(3 * MIB))
    for segment in commit["segments"]:
        del segment["parity"]
    assert pool.direct.call("commit", **commit).error == (400, "InvalidLayout")
    assert pool.bucket.keys() == []
