"""Faults while other clients write, read and delete on both paths."""

import signal
import time

from harness.load import mixed_load
from harness.objects import KIB, MIB, assert_same, random_bytes
from harness.process import PATIENCE_S, suspend, wait_until

LEASE_S = 2
LEASE = f"{LEASE_S}s"


def holder_of(pool, data):
    return next((number for number, target in pool.targets.items() if data in target.file.read_bytes()), None)


def test_two_of_six_targets_gone(start_pool):
    pool = start_pool("abcdef", "--redundancy", "ec:4+2", lease=LEASE).fill()
    with mixed_load(pool):
        for pair in [(1, 2), (3, 6)]:
            pool.kill(*pair)
            pool.assert_all_read()
            pool.revive(*pair)
    pool.assert_sound()


def test_bit_rot(start_pool):
    pool = start_pool("abc", lease=LEASE).fill(sizes=[100, 5 * MIB])
    with mixed_load(pool):
        for key in pool.stored:
            pool.direct.flip_a_bit(pool.segments(key)[0]["shards"][0], 50)
        pool.assert_all_read()
        pool.scrub()
        wait_until(lambda: pool.repair()["rewritten_bytes"] >= 2 * (100 + 3 * MIB), "all four are mended")
    assert "no problems" in pool.crowfly("admin", "check", "--data")


def test_a_target_restarted_between_a_write_and_its_flush(start_pool):
    pool = start_pool("abc", "--redundancy", "copies:2", lease=LEASE)
    pool.put("key", 3)
    data = random_bytes(12 * MIB)
    start = data[: 4 * KIB]
    with mixed_load(pool), pool.crowfly.start("cp", "-", pool.bucket.uri("key"), "--path", "direct") as writer:
        writer.stdin.write(data[:-1])
        writer.stdin.flush()
        wait_until(lambda: holder_of(pool, start), "it has been written")
        number = holder_of(pool, start)
        pool.kill(number)
        with pool.targets[number].file.open("r+b") as device:
            device.seek(device.read().index(start))
            device.write(bytes(len(start)))
        pool.revive(number)
        writer.communicate(data[-1:], PATIENCE_S)
        assert writer.returncode == 1
    pool.assert_sound()


def test_a_reader_stopped_for_three_leases_while_its_object_is_deleted_and_the_space_refilled(start_pool):
    pool = start_pool("a", "--deallocate", "false", lease=LEASE)
    pool.put("key", 60 * MIB)
    data = pool.stored.pop("key")
    unread = [data[offset : offset + 4 * KIB] for offset in range(36 * MIB, len(data), 4 * MIB)]

    def is_intact():
        device = pool.targets[1].file.read_bytes()
        return all(sample in device for sample in unread)

    def refills():
        pool.put(f"filler-{len(pool.stored)}", 4 * MIB, "direct")
        return not is_intact()

    assert is_intact()
    with mixed_load(pool), pool.crowfly.start("cat", pool.bucket.uri("key"), "--path", "direct") as reader:
        first = reader.stdout.read(1)
        suspend(reader)
        pool.bucket.delete_object(Key="key")
        time.sleep(3 * LEASE_S)
        wait_until(lambda: pool.gateway.space("retired") < len(data), "its space is free")
        wait_until(refills, "its blocks hold other bytes")
        reader.send_signal(signal.SIGCONT)
        output = first + reader.stdout.read()
        assert reader.wait(PATIENCE_S) == 1
        assert b"replaced or deleted" in reader.stderr.read()
    assert_same(output, data[: len(output)])
    pool.assert_sound()


def test_a_copy_read_after_its_source_is_deleted_and_it_is_repaired(start_pool):
    pool = start_pool("abcd", "--redundancy", "ec:2+1", "--repair-after", "0s", lease=LEASE)
    pool.put("source", 5 * MIB, "direct")
    with mixed_load(pool):
        pool.bucket.copy_object(Key="copy", CopySource=f"{pool.bucket.name}/source")
        pool.bucket.delete_object(Key="source")
        pool.stored["copy"] = pool.stored.pop("source")
        lost = min(pool.devices_in_use())
        pool.kill(lost)
        wait_until(lambda: lost not in pool.devices_in_use(), "it is rebuilt")
        pool.assert_all_read()
    pool.assert_sound()
