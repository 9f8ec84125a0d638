"""Uploads through the gateway whose target hangs or dies while they are in flight."""

import os
import signal
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import pytest

from harness.objects import KIB, MIB, Upload, assert_same, random_bytes
from harness.pool import Pool, devices_of
from harness.process import suspend, wait_until
from harness.target import target_flags
from relay import DelayRelay

# Sanitizers slow the upload itself. Even their limit is under the 30 s that a command may take.
MOVE_S = 25 if "TSAN_OPTIONS" in os.environ else 5
ENCRYPTED = {"x-amz-server-side-encryption": "AES256"}


class FlushRelay(DelayRelay):
    """Holds each NVMe/TCP Flush for `flush_delay_s`, and lets other commands overtake it. Those take `delay_s`."""

    flush_delay_s = 0

    def hold(self, host, held):
        with suppress(OSError), host.makefile("rb") as stream:
            while len(head := stream.read(8)) == 8:
                pdu = head + stream.read(struct.unpack("<I", head[4:])[0] - 8)
                is_flush = pdu[0] == 4 and pdu[8] == 0  # A command capsule, and its opcode.
                if is_flush and self.flush_delay_s:
                    timer = threading.Timer(self.flush_delay_s, held.put, [(0, pdu)])
                    timer.daemon = True
                    timer.start()
                else:
                    held.put((time.monotonic() + self.delay_s, pdu))
        held.put((0, b""))


def relay_before(target):
    relay = FlushRelay(target.port)
    target.url = target.url.replace(f":{target.port}/", f":{relay.port}/")
    return relay


@contextmanager
def hung(*targets):
    for target in targets:
        suspend(target.process)
    try:
        yield
    finally:
        for target in targets:
            target.signal(signal.SIGCONT)


@contextmanager
def within(seconds):
    began = time.monotonic()
    yield
    assert time.monotonic() - began < seconds


@contextmanager
def begun(pool, key, data, first, **details):
    """Sends the first bytes of a PUT, and gives a function that sends the rest and returns the reply."""
    pool.stored[key] = data
    before = pool.gateway.payload_bytes()
    with pool.gateway.connect() as connection:
        connection.send(pool.bucket.signed("PUT", key, body=data, **details).head() + data[:first])
        wait_until(lambda: pool.gateway.payload_bytes() >= before + first, "they have arrived")

        def finish():
            connection.send(data[first:])
            return connection.read_reply()

        yield finish


def devices_under(pool, *keys):
    return {device for segment in pool.segments(*keys) for device in devices_of(segment)}


def assert_nothing_is_left_behind(pool):
    wait_until(lambda: pool.gateway.space("quarantined") == 0, "the fence has released what was in doubt")
    pool.assert_sound()
    pool.gateway.stop()
    reserved = "SELECT count(*) FROM extents WHERE state = 'reserved' AND owner NOT IN (SELECT id FROM journal_logs)"
    assert pool.gateway.ask_catalog(reserved) == [(0,)]


@pytest.mark.parametrize(
    ("jbofs", "redundancy", "lost"),
    [("abc", "ec:2+1", [1]), ("abc", "copies:2", [2]), ("aabbcc", "ec:4+2", [3, 4])],
)
def test_uploads_of_every_kind_and_size_move_off_a_jbof_that_hangs(start_pool, jbofs, redundancy, lost):
    pool = start_pool(jbofs, "--redundancy", redundancy, size="256MiB")
    bucket, part, small = pool.bucket, random_bytes(5 * MIB + 1), [f"small {n}" for n in range(6)]
    pool.put("source", 4 * MIB + 3)
    upload = Upload(bucket, "parts")
    pool.stored |= {"copy": pool.stored["source"], "parts": part} | {key: random_bytes(KIB, seed=key) for key in small}
    with (
        begun(pool, "large", random_bytes(45 * MIB + 5, seed=1), 37 * MIB + 1) as finish_large,
        begun(pool, "secret", random_bytes(14 * MIB + 9, seed=2), 13 * MIB, headers=ENCRYPTED) as finish_secret,
        hung(*(pool.targets[number] for number in lost)),
    ):
        with within(MOVE_S), ThreadPoolExecutor(10) as threads:
            puts = [threads.submit(finish_large), threads.submit(finish_secret)]
            puts += [threads.submit(bucket.request, "PUT", key, body=pool.stored[key]) for key in small]
            source = {"x-amz-copy-source": f"{bucket.name}/source"}
            puts.append(threads.submit(bucket.request, "PUT", "copy", headers=source | ENCRYPTED))
            upload.complete([upload.put(1, part)])
            assert [put.result().status for put in puts] == [200] * 9
        assert devices_under(pool, "large", "parts", *small).isdisjoint(lost)
    wait_until(lambda: pool.gateway.ever_quarantined() > 0, "what may yet be written is quarantined")
    for key in ("secret", "copy"):  # Their keys do not travel over HTTP.
        assert_same(bucket.get(key), pool.stored.pop(key))
    assert_nothing_is_left_behind(pool)


@pytest.mark.parametrize(("redundancy", "size"), [("ec:2+1", 40 * MIB + 1), ("none", 8 * MIB)])
def test_an_upload_moves_when_only_its_flush_hangs(start_gateway, start_target, work, redundancy, size):
    targets = [start_target(jbof=jbof) for jbof in "abc"]
    with relay_before(targets[0]) as relay:
        pool = Pool(start_gateway(*target_flags(targets), "--redundancy", redundancy), targets, work)
        pool.stored["key"] = random_bytes(size)
        relay.flush_delay_s = 3600
        with within(MOVE_S):
            pool.bucket.put("key", pool.stored["key"])
        relay.flush_delay_s = 0
        assert devices_under(pool) == {2, 3}
        assert_nothing_is_left_behind(pool)


def test_what_a_restarted_target_lost_is_rebuilt_before_the_upload_is_acknowledged(start_pool):
    pool, data = start_pool("abc"), random_bytes(30 * MIB)
    with begun(pool, "key", data, 25 * MIB) as finish:
        pool.kill(1)
        with pool.targets[1].file.open("r+b") as device:
            device.seek(MIB)
            device.write(bytes(126 * MIB))
        pool.revive(1)
        assert finish().status == 200
    assert "no problems" in pool.crowfly("admin", "check", "--data")
    assert_nothing_is_left_behind(pool)


def test_an_upload_that_loses_more_than_its_parity_covers_stores_nothing(start_pool):
    pool = start_pool("abcd", "--redundancy", "ec:3+1")
    pool.put("key", 100)
    old = pool.stored["key"]
    with begun(pool, "key", random_bytes(30 * MIB), 30 * MIB - 1) as finish:
        pool.kill(1, 2)
        assert finish().error == (503, "ServiceUnavailable")
    pool.revive(1, 2)
    pool.stored["key"] = old
    assert_nothing_is_left_behind(pool)


def test_a_large_upload_without_redundancy_is_refused_promptly_and_its_retry_goes_elsewhere(start_pool):
    pool, data = start_pool("abc", "--redundancy", "none"), random_bytes(24 * MIB)
    with begun(pool, "key", data, len(data) - 1) as finish, hung(pool.targets[1]):
        with within(MOVE_S + 4):  # The device must first count as down.
            assert finish().error == (503, "ServiceUnavailable")
        pool.bucket.put("key", data)
        assert devices_under(pool) == {2, 3}
    assert_nothing_is_left_behind(pool)


def test_an_upload_that_cannot_move_waits_for_a_device_that_is_only_busy(start_gateway, start_target, work):
    targets, data = [start_target(jbof=jbof) for jbof in "abc"], random_bytes(24 * MIB)
    with relay_before(targets[0]) as relay:
        pool = Pool(start_gateway(*target_flags(targets), "--redundancy", "none"), targets, work)
        with begun(pool, "key", data, len(data) - 1) as finish:
            relay.delay_s = 0.4
            wait_until(lambda: "device 1 takes" in pool.gateway.log(), "it counts as slow")
            relay.flush_delay_s = 3.5
            assert finish().status == 200
        relay.delay_s = relay.flush_delay_s = 0
        assert devices_under(pool) == {1, 2, 3}
        pool.assert_all_read(["gateway"])
        pool.gateway.stop()


def test_uploads_that_could_move_do_not_fail_one_that_cannot(start_gateway, start_target, work):
    targets, data = [start_target(jbof=jbof) for jbof in "abc"], random_bytes(24 * MIB)
    with relay_before(targets[0]) as relay, ThreadPoolExecutor(3) as threads:
        pool = Pool(start_gateway(*target_flags(targets), "--redundancy", "none"), targets, work)
        small = {key: random_bytes(8 * MIB, seed=key) for key in "abc"}
        pool.stored |= small
        with begun(pool, "large", data, len(data) - 1) as finish:
            relay.flush_delay_s = 4
            list(threads.map(pool.bucket.put, small, small.values()))
            relay.flush_delay_s = 0
            assert finish().status == 200
        assert devices_under(pool, "large") == {1, 2, 3}
        pool.assert_all_read(["gateway"])
        pool.gateway.stop()


def test_an_upload_waits_when_the_other_devices_are_as_slow(start_gateway, start_target, work):
    targets = [start_target(jbof=jbof) for jbof in "abc"]
    with ExitStack() as stack:
        relays = [stack.enter_context(relay_before(target)) for target in targets]
        pool = Pool(start_gateway(*target_flags(targets)), targets, work)
        for relay, delay_s in zip(relays, (2, 2, 3.2), strict=True):
            relay.flush_delay_s = delay_s
        pool.put("key", 4 * MIB)
        for relay in relays:
            relay.flush_delay_s = 0
        assert devices_under(pool) == {1, 2, 3} and "moving" not in pool.gateway.log()
        pool.gateway.stop()
