"""Faults that no request shows: `health ok` must end by itself, and come back only once they are mended."""

import os
import signal
import struct
import subprocess
import time

import pytest
from awscrt.checksums import crc32c

from harness.command import Command
from harness.direct import shard_bytes
from harness.fronts import Front, spdk
from harness.objects import KIB, MIB, Bucket, checksum, random_bytes
from harness.pool import PATHS, Pool, devices_of
from harness.process import suspend, wait_until
from harness.target import target_flags

SIZES = [1, 70 * KIB, 3 * MIB]


def await_metric(gateway, name, value, **labels):
    """Unlike a status, a scrape makes the gateway ask no device anything."""
    wait_until(lambda: gateway.metric(name, **labels) == value, f"{name} is {value}")


def copy_image(source, destination):
    subprocess.run(["cp", "--sparse=always", source, destination], check=True)


def fail_reads(target):
    os.truncate(target.file, 0)


def fail_all_but_the_label(target):
    os.truncate(target.file, MIB)


def hang(target):
    suspend(target.process)


@pytest.mark.parametrize("fault", [fail_reads, fail_all_but_the_label, hang])
def test_a_drive_that_dies_with_no_traffic_goes_down_and_is_rebuilt(start_pool, fault):
    pool = start_pool("abcd", "--redundancy", "ec:2+1", "--repair-after", "1s", lease="10m").fill(sizes=SIZES)
    pool.await_health()
    began = time.monotonic()
    fault(pool.targets[2])
    await_metric(pool.gateway, "crowfly_device_up", 0, device="2")
    assert time.monotonic() - began < 25  # The device timeout is 30 s.
    await_metric(pool.gateway, "crowfly_device_space_bytes", 0, device="2", state="live")
    assert pool.gateway.metric("crowfly_health_ok") == 0
    assert pool.health().startswith("device 2 down")
    pool.targets[2].kill()
    pool.targets[1].kill()
    pool.assert_all_read()


def test_without_redundancy_what_a_dead_drive_behind_a_working_target_held_is_named(start_pool):
    pool = start_pool("abc", "--redundancy", "none", "--repair-after", "1s")
    pool.put("striped", 3 << 20)
    fail_all_but_the_label(pool.targets[2])
    wait_until(lambda: pool.repair()["unreadable_blobs"], "it is lost")
    assert [one["key"] for one in pool.gateway.request("GET", "/_crowfly/v1/lost").json()["objects"]] == ["striped"]


def test_a_device_that_hung_is_up_once_it_answers(start_pool):
    pool = start_pool("a")
    pool.put("key", 1)  # Before the gateway has connected, a hang would show as a connection that times out.
    hang(pool.targets[1])
    await_metric(pool.gateway, "crowfly_device_up", 0)
    assert "device 1 is down: it has stopped answering" in pool.crowfly("admin", "status")
    pool.targets[1].signal(signal.SIGCONT)
    pool.await_health()


def test_a_write_that_needs_a_hung_device_is_refused_and_names_it(start_pool):
    pool = start_pool("ab")
    pool.put("key", 1)
    hang(pool.targets[2])
    await_metric(pool.gateway, "crowfly_device_up", 0, device="2")
    reply = pool.bucket.request("PUT", "refused", body=b"data")
    assert reply.status == 503 and b"these are down: 2" in reply.body
    pool.targets[2].kill()


def lose_writes(pool, work, write):
    """Leaves device 2 stopped, on an image from before `write`."""
    target = pool.targets[2]
    copy_image(target.file, work / "old.img")
    write()
    target.kill()
    copy_image(work / "old.img", target.file)
    return target


def assert_repaired(pool):
    pool.await_health()
    assert "device 2 may have lost writes" in pool.gateway.log()
    pool.kill(1)
    pool.assert_all_read()


# With a long lease no label is written meanwhile, so only the writes themselves can show it.
@pytest.mark.parametrize("path", PATHS)
def test_a_target_that_is_back_from_an_image_seconds_old_is_repaired(start_pool, work, path):
    pool = start_pool("abc", lease="10m").fill(sizes=SIZES)
    target = lose_writes(pool, work, lambda: [pool.put(f"late-{size}", size, path) for size in [*SIZES, 5 * MIB]])
    target.start()
    assert_repaired(pool)
    assert "one of its latest writes is not there" in pool.gateway.log()


def test_writes_to_other_devices_do_not_hide_what_a_target_lost(start_pool, work):
    pool = start_pool("abc", lease="10m")
    target = lose_writes(pool, work, lambda: pool.put("late", 3 * MIB))
    await_metric(pool.gateway, "crowfly_device_up", 0, device="2")
    for n in range(50):
        pool.bucket.put(f"meanwhile-{n}", b"data")
    target.start()
    assert_repaired(pool)


def test_an_old_image_is_noticed_by_a_gateway_that_crashed_meanwhile(start_pool, work):
    pool = start_pool("abc", lease="10m")
    target = lose_writes(pool, work, lambda: pool.put("late", 3 * MIB))
    pool.gateway.kill()
    target.start()
    pool.gateway.start()
    assert_repaired(pool)


def test_an_old_image_is_repaired_at_a_start(start_pool, work):
    pool = start_pool("abc")
    target = lose_writes(pool, work, lambda: (pool.put("late", 3 * MIB), pool.gateway.stop()))
    target.start()
    pool.gateway.start()
    assert_repaired(pool)


@pytest.mark.parametrize("lease", ["1s", "10m"], ids=["by its label", "by its writes"])
def test_an_old_image_under_a_connection_that_never_broke_is_repaired(start_pool, work, lease):
    pool = start_pool("abc", lease=lease)
    target = pool.targets[2]

    def label():
        with target.file.open("rb") as device:
            return device.read(4096)

    pool.await_health()
    copy_image(target.file, work / "old.img")
    for key in ["late", "later"]:
        before = label()
        pool.put(key, 3 * MIB)
        wait_until(lambda before=before: lease == "10m" or label() != before, "the epoch rises")
    suspend(target.process)
    copy_image(work / "old.img", target.file)
    target.signal(signal.SIGCONT)
    wait_until(lambda: "may have lost writes" in pool.gateway.log(), "it is noticed")
    assert_repaired(pool)


def test_writes_that_blank_blocks_would_pass_for_do_not_hide_the_rest(start_pool, work):
    pool = start_pool("abc", lease="10m")

    def write():
        pool.put("late", 3 * MIB)
        for n in range(40):
            pool.bucket.put(f"zeroes-{n}", bytes(4096))

    lose_writes(pool, work, write).start()
    assert_repaired(pool)


def test_a_long_upload_is_not_hidden_by_what_began_or_was_copied_after_it(start_pool, work):
    pool = start_pool("abc", lease="10m")
    data = pool.stored["stream"] = random_bytes(24 * MIB)
    with pool.crowfly.start("cp", "-", pool.bucket.uri("stream"), "--path", "direct") as stream:
        stream.stdin.write(data[: 12 * MIB])
        wait_until(lambda: pool.gateway.space("reserved") > 8 * MIB, "it has begun")
        for n in range(30):
            pool.bucket.put(f"small-{n}", b"data")

        def write():
            stream.communicate(data[12 * MIB :])
            assert stream.returncode == 0
            for n in range(30):
                pool.bucket.copy_object(Key=f"copy-{n}", CopySource=f"{pool.bucket.name}/small-{n}")

        lose_writes(pool, work, write).start()
    assert_repaired(pool)


def test_health_is_not_ok_while_a_device_is_unverified_and_a_restart_remembers(start_pool, work):
    pool = start_pool("abc", "--repair-rate", "1MiB", lease="10m").fill(sizes=[12 * MIB])
    lose_writes(pool, work, lambda: pool.put("late", 3 * MIB)).start()
    wait_until(lambda: pool.device(2)["reachable"], "it is back")
    assert "device 2 unverified" in pool.health()
    assert pool.gateway.metric("crowfly_device_unverified") == 1
    assert "up,unverified" in pool.crowfly("admin", "status")
    pool.restart_with(pool.targets.values())
    assert_repaired(pool)


def test_without_redundancy_what_an_old_image_lacks_is_named(start_pool, work):
    pool = start_pool("ab", "--redundancy", "none", lease="10m")
    pool.put("early", 3 * MIB)
    lose_writes(pool, work, lambda: pool.put("late", 3 * MIB)).start()
    wait_until(lambda: "objects are lost" in pool.health(), "the loss shows")
    assert pool.crowfly("admin", "lost") == pool.bucket.uri("late") + "\n"


def test_a_target_that_only_restarted_is_not_verified(start_pool):
    pool = start_pool("abc").fill(sizes=SIZES)
    pool.kill(2)
    pool.revive(2)
    pool.await_health()
    assert "may have lost writes" not in pool.gateway.log()


def with_the_same_crc(data):
    """Other bytes: any run that ends in its own remainder leaves the CRC as zeroes would."""
    head = b"\1" * 12
    change = head + struct.pack("<I", crc32c(head) ^ crc32c(bytes(12)))
    return bytes(a ^ b for a, b in zip(data[:16], change, strict=True)) + data[16:]


def commit_with_wrong_redundancy(pool, key, size):
    data = pool.stored[key] = random_bytes(size, seed=key)
    reservation = pool.direct.reserve(key, size)
    reservation.record_controllers()
    (granted,) = reservation.segments
    wrong = with_the_same_crc(data) if size <= MIB else random_bytes(shard_bytes(granted, 0))
    parity = [reservation.write_shard(shard, wrong, granted["chunk"]) for shard in granted["parity"]]
    segment = reservation.write_segment(granted, data) | {"parity": parity}
    whole = {"algorithm": "CRC32C", "value": checksum("CRC32C", data)}
    assert pool.direct.call("commit", blob=reservation.blob, segments=[segment], checksum=whole).status == 200


@pytest.mark.parametrize("size", [70 * KIB, 2 * MIB - 5], ids=["copies", "parity"])
@pytest.mark.parametrize("finder", ["scrub", "check"])
def test_wrong_redundancy_with_valid_checksums_is_found_and_made_again(start_pool, finder, size):
    pool = start_pool("abc", lease="10m").fill(sizes=SIZES)
    commit_with_wrong_redundancy(pool, "wrong", size)
    if finder == "scrub":
        pool.scrub()
    else:
        problem, summary = pool.crowfly.json("admin", "check", "--data", status=1)
        assert (problem["url"], summary["problems"]) == (pool.bucket.uri("wrong"), 1)
        assert "does not match the data" in problem["problem"]
    wait_until(lambda: pool.repair()["rewritten_bytes"] == min(size, MIB), "it is made again")
    assert pool.crowfly("admin", "check", "--data").endswith("MiB: no problems\n")
    pool.kill(devices_of(pool.segments("wrong")[0])[0])
    pool.assert_all_read()


def test_a_check_says_when_it_could_not_read_the_parity(start_pool):
    pool = start_pool("abc")
    pool.put("key", 3 * MIB)
    output, errors = pool.crowfly.run("admin", "check", "--data", "--path", "gateway")
    assert b"but not the parity or copies of 1" in output
    assert "admin scrub" in errors


def fill_up(bucket):
    keys = []
    while (reply := bucket.request("PUT", f"key-{len(keys)}", body=bytes(2 * MIB))).status == 200:
        keys.append(f"key-{len(keys)}")
    assert reply.status == 507
    return keys


def test_health_shows_a_full_pool_though_one_large_device_is_nearly_empty(start_gateway, start_target):
    targets = [start_target(size=size, jbof=size) for size in ["16MiB", "512MiB"]]
    bucket = Bucket(gateway := start_gateway(*target_flags(targets), "--lease", "1s"))
    keys = fill_up(bucket)
    assert "the pool refuses writes for lack of space" in gateway.status()["health"]
    assert (gateway.metric("crowfly_pool_full", pool="default"), gateway.metric("crowfly_health_ok")) == (1, 0)
    for key in keys:
        bucket.delete_object(Key=key)
    wait_until(lambda: gateway.status()["health"] == "ok", "its space is back")
    bucket.put("again", bytes(2 * MIB))


@pytest.mark.parametrize("stored_mib", [24, 34])
def test_health_foretells_whether_a_rebuild_will_fit(start_gateway, start_target, work, stored_mib):
    targets = [start_target(size="32MiB", jbof=jbof) for jbof in "abc"]
    flags = ["--lease", "1s", "--repair-after", "0s", "--redundancy", "copies:2"]
    pool = Pool(start_gateway(*target_flags(targets), *flags), targets, work)
    for n in range(stored_mib // 2):
        pool.put(f"key-{n}", 2 * MIB)
    if stored_mib < 27:  # What two devices hold, when they are 90% full.
        pool.await_health()
        pool.kill(1)
        wait_until(lambda: pool.device(1)["live_bytes"] == 0, "it is rebuilt")
    else:
        assert "the pool has no room for a rebuild" in pool.health()
        assert 7 * MIB <= pool.gateway.metric("crowfly_pool_rebuild_shortfall_bytes") < 8 * MIB
        assert "to fit a rebuild, delete 7." in pool.crowfly("admin", "status")
        pool.kill(1)
        wait_until(lambda: "repair is held up" in pool.health(), "the rebuild runs out of room")


def test_health_and_metrics_show_a_target_that_may_drop_flush(start_gateway, start_target, work):
    with Front(start_target(), identify=spdk("26.05")) as front:
        gateway = start_gateway("--target", front.url + "?jbof=box")
        wait_until(lambda: gateway.status()["health"] == "device 1 may drop Flush", "it is flagged")
        assert gateway.metric("crowfly_device_may_drop_flush") == 1
        assert "--trust-flush" in Command(gateway, work)("admin", "status")
        gateway.flags += ["--trust-flush", "box"]
        gateway.restart()
        wait_until(lambda: "model" in gateway.status()["devices"][0], "the target has been asked")
        assert gateway.status()["health"] == "ok"
        gateway.stop()
