"""Rebuilding, scrubbing, draining and raising redundancy, while the gateway serves."""

import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.direct import BLOCK, blocks_for, shard_bytes
from harness.objects import KIB, MIB, Bucket, Upload, assert_same, random_bytes
from harness.pool import PATHS, devices_of
from harness.process import PATIENCE_S, StartRefused, suspend, wait_until
from harness.versions import set_versioning

AT_ONCE = ["--repair-after", "0s"]


def wait_until_off(pool, *devices):
    wait_until(lambda: all(pool.device(number)["live_bytes"] == 0 for number in devices), "nothing is left on them")


def wait_until_raised(pool):
    wait_until(lambda: pool.repair()["buckets_being_raised"] + pool.repair()["waiting_blobs"] == 0, "it is raised")


def test_what_lost_devices_held_is_made_again_and_then_survives_as_much(start_pool):
    pool = start_pool("abcdef", "--redundancy", "ec:2+2", *AT_ONCE).fill()
    pool.kill(1, 4)
    wait_until_off(pool, 1, 4)
    assert pool.devices_in_use() == {2, 3, 5, 6}
    pool.kill(2, 6)
    pool.assert_sound()
    wait_until(lambda: "needs a replacement" in pool.repair()["trouble"], "repair says why it cannot go on")
    assert pool.crowfly("admin", "lost") == ""


def test_a_reboot_starts_no_rebuild(start_pool):
    pool = start_pool("abc").fill()
    before = pool.segments()
    pool.kill(2)
    wait_until(lambda: pool.device(2).get("down_for_s", 0) >= 2, "it has been down for two leases")
    pool.revive(2)
    assert (pool.segments(), pool.repair()["rewritten_bytes"]) == (before, 0)


@pytest.mark.parametrize("path", PATHS)
def test_a_reader_that_meets_damage_gets_the_right_bytes_and_has_it_mended(start_pool, path):
    pool = start_pool("abc")
    for key, size in [("copied", 100), ("coded", 5 * MIB)]:
        pool.put(key, size)
        pool.direct.flip_a_bit(pool.segments(key)[0]["shards"][0], 50)
        assert_same(pool.crowfly.run("cat", pool.bucket.uri(key), "--path", path)[0], pool.stored[key])
    wait_until(lambda: pool.repair()["rewritten_bytes"] == 3 * MIB + 100, "both are mended")
    for key, data in pool.stored.items():
        assert_same(pool.direct.read(pool.direct.layout(key)), data)
    pool.assert_sound()


def test_a_false_report_changes_nothing(start_pool):
    pool = start_pool("abc")
    pool.put("key", 3 * MIB)
    [piece] = pool.direct.layout("key")["pieces"]
    blobs = [{"blob": blob, "generation": 1} for blob in (piece["blob"], "0" * 32)]
    assert pool.direct.call("report", blobs=blobs).status == 204
    wait_until(lambda: pool.repair()["waiting_blobs"] == 0, "it has looked")
    assert pool.repair()["verified_bytes"] == 5 * MIB
    assert pool.direct.layout("key")["pieces"] == [piece]


def test_a_scrub_finds_the_damage_that_no_reader_would(start_pool):
    pool = start_pool("abc")
    for key in ("parity", "table", "spare table", "sound"):
        pool.put(key, 5 * MIB)
    pool.put("copy", 100)
    pool.direct.flip_a_bit(pool.segments("copy")[0]["parity"][0], 99)
    for key, blocks_after_data in [("parity", -1), ("table", 0), ("spare table", 2)]:
        [segment] = pool.segments(key)
        pool.direct.flip_a_bit(segment["parity"][0], (blocks_for(shard_bytes(segment, 0)) + blocks_after_data) * BLOCK)
    pool.assert_all_read()
    assert pool.repair()["damaged_shards"] == 0
    for _ in range(2):
        pool.scrub()
        assert (pool.repair()["damaged_shards"], pool.repair()["rewritten_bytes"]) == (4, 9 * MIB + 100)
    pool.assert_sound()


def test_a_scrub_keeps_to_its_rate_and_goes_on_after_a_restart(start_pool):
    pool = start_pool("ab", "--repair-rate", "1MiB")
    pool.put("key", 20 * MIB)
    began = time.monotonic()
    pool.crowfly("admin", "scrub")
    wait_until(lambda: pool.repair()["verified_bytes"] > 4 * MIB, "it has read twice")
    assert time.monotonic() - began > 3
    pool.restart_with(pool.targets.values())
    wait_until(lambda: pool.repair()["verified_bytes"] == 40 * MIB and not pool.repair()["scrubbing"], "it ends")


def test_scrubs_come_round_by_themselves(start_pool):
    pool = start_pool("ab", "--scrub-every", "1s")
    pool.put("key", 100)
    pool.direct.flip_a_bit(pool.segments()[0]["parity"][0], 0)
    wait_until(lambda: pool.repair()["rewritten_bytes"] == 100, "it is mended")


def test_lost_objects_are_named_until_they_can_be_read_again(start_pool):
    pool = start_pool("abc", *AT_ONCE, "--redundancy", "none", "--device-timeout", "1s")
    bucket = set_versioning(pool.bucket, "Enabled")
    old = bucket.put("line\nbreak", random_bytes(3 * MIB))["VersionId"]
    pool.put("line\nbreak", 0)
    upload = Upload(bucket, "unfinished")
    upload.put(1, random_bytes(3 * MIB))
    pool.kill(2)
    wait_until(lambda: pool.repair()["unreadable_blobs"] == 2, "it has found them")
    assert pool.crowfly.json("admin", "lost") == [
        {"bucket": bucket.name, "key": "line\nbreak", "version_id": old},
        {"bucket": bucket.name, "key": "unfinished", "upload_id": upload.id},
    ]
    assert "LOST        2 blobs" in pool.crowfly("admin", "status")
    pool.revive(2)
    wait_until(lambda: pool.crowfly("admin", "lost") == "", "none is lost")
    assert_same(bucket.get("line\nbreak", VersionId=old), random_bytes(3 * MIB))


@pytest.mark.parametrize("redundancy", ["none", "auto"])
def test_a_device_is_drained_forgotten_and_left_out(start_pool, redundancy):
    pool = start_pool("abcd", "--redundancy", redundancy).fill()
    assert "drain it first" in pool.crowfly.fails("admin", "forget", "3")
    assert "no device 9" in pool.crowfly.fails("admin", "drain", "9")
    pool.crowfly("admin", "drain", "3")
    pool.fill("meanwhile-")
    wait_until(lambda: pool.device(3)["free_bytes"] == 126 * MIB, "all of it is free")
    pool.crowfly("admin", "forget", "3")
    pool.targets.pop(3).stop()
    pool.fill("after-", [3 * MIB]).assert_sound()
    pool.restart_with(pool.targets.values(), "--redundancy", redundancy)
    assert [device["id"] for device in pool.gateway.status()["devices"]] == [1, 2, 4]
    pool.assert_sound()


def test_a_device_is_not_forgotten_while_a_writer_may_reach_it(start_pool):
    pool = start_pool("abc", "--redundancy", "none")
    reservation = pool.direct.reserve("key", 3 * MIB)
    reservation.record_controllers()
    reservation.release(in_doubt=[2])
    pool.crowfly("admin", "drain", "2")
    assert "admin release frees it" in pool.crowfly.fails("admin", "forget", "2")
    pool.crowfly("admin", "release", "--writer-is-gone", reservation.blob)
    wait_until(lambda: pool.device(2)["free_bytes"] == 126 * MIB, "the journal has left it too")
    pool.crowfly("admin", "forget", "2")


def test_a_drain_that_would_break_a_setting_is_refused_and_one_can_be_undone(start_pool):
    pool = start_pool("abc")
    pool.crowfly("admin", "redundancy", pool.bucket.uri(), "copies:3")
    assert f"bucket {pool.bucket.name} cannot be had" in pool.crowfly.fails("admin", "drain", "1")
    pool.crowfly("admin", "redundancy", pool.bucket.uri(), "default")
    pool.crowfly("admin", "drain", "1")
    assert "up,draining" in pool.crowfly("admin", "status")
    assert "cannot hold objects as safely as copies:2" in pool.crowfly.fails("admin", "drain", "2")
    pool.crowfly("admin", "undrain", "1")
    pool.put("key", 4 * MIB, "direct")
    assert pool.devices_in_use() == {1, 2, 3}


def test_a_drive_is_replaced_at_the_same_url(start_pool):
    pool = start_pool("abc").fill()
    pool.targets[2].kill()
    pool.targets[2].file.unlink()
    pool.targets[2].start()
    pool.assert_all_read()
    pool.gateway.stop()
    with pytest.raises(StartRefused, match="pass --abandon-device 2"):
        pool.gateway.start()
    pool.gateway.flags += ["--abandon-device", "2"]
    pool.gateway.start()
    wait_until_off(pool, 2)
    assert pool.devices_in_use() == {1, 3, 4}
    wait_until(lambda: pool.device(2)["retired_bytes"] == 0, "its old shards are free")
    pool.crowfly("admin", "forget", "2")
    pool.kill(1)
    pool.assert_sound()


def test_a_buckets_setting_does_not_stop_a_start_with_fewer_devices(start_pool):
    pool = start_pool("abc")
    pool.crowfly("admin", "redundancy", pool.bucket.uri(), "copies:3")
    pool.fill()
    pool.restart_with([pool.targets[1], pool.targets[3]], "--abandon-device", "2")
    pool.assert_all_read()
    pool.crowfly("admin", "redundancy", pool.bucket.uri(), "copies:2")
    pool.fill("after-")
    wait_until_off(pool, 2)
    pool.kill(1)
    pool.assert_sound()


def test_raising_a_buckets_redundancy_protects_all_that_it_holds_and_no_other_bucket(start_pool):
    pool = start_pool("abcd", "--redundancy", "none").fill()
    other = Bucket(pool.gateway)
    other.put("key", b"other")
    bucket, parts = set_versioning(pool.bucket, "Enabled"), [random_bytes(5 * MIB), b"the end"]
    old = bucket.put_parts("versioned", parts)["VersionId"]
    bucket.delete_object(Key="versioned")
    upload = Upload(bucket, "completed later")
    begun = upload.put(1, parts[0])
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda number: bucket.put(f"many/{number:03}", b"x"), range(300)))

    assert "ec:2+2 (survive:2): survives 2 JBOFs" in pool.crowfly("admin", "redundancy", bucket.uri(), "survive:2")
    wait_until_raised(pool)
    upload.complete([begun])
    pool.stored |= {"completed later": parts[0]}
    wait_until_raised(pool)
    assert len(pool.crowfly.json("layout", other.uri("key"))[0]["extents"]) == 1
    pool.kill(1, 3)
    pool.stored |= {f"many/{number:03}": b"x" for number in range(300)}
    pool.assert_sound()
    assert_same(bucket.get("versioned", VersionId=old), b"".join(parts))


def test_an_object_that_is_renamed_to_where_the_pass_has_been_is_raised_too(start_pool):
    pool = start_pool("abc", "--redundancy", "none", "--repair-rate", "1MiB")
    bucket = pool.bucket
    pool.put("z", 70 * KIB)
    with ThreadPoolExecutor(8) as threads:  # More than one batch of the pass, which its rate holds up.
        list(threads.map(lambda number: bucket.put(f"many/{number:03}", bytes(8 * KIB)), range(260)))
    pool.crowfly("admin", "redundancy", bucket.uri(), "survive:1")
    wait_until(lambda: pool.repair()["rewritten_bytes"] > 0, "the pass has begun")
    bucket.rename_object(Key="a", RenameSource=f"/{bucket.name}/z")
    pool.stored = {"a": pool.stored["z"]}
    wait_until_raised(pool)
    pool.kill(devices_of(pool.segments()[0])[0])
    pool.assert_sound()


def test_each_piece_of_an_appended_object_is_rebuilt(start_pool):
    pool = start_pool("abcd", "--redundancy", "ec:2+1", *AT_ONCE)
    data = b""
    for size in [3 * MIB + 1, 5, 70 * KIB, 2 * MIB, 1, 4 * MIB]:
        pool.bucket.put("log", more := random_bytes(size), WriteOffsetBytes=len(data))
        data += more
    lost = devices_of(pool.segments("log")[0])[0]
    pool.kill(lost)
    pool.bucket.put("log", b"during the repair", WriteOffsetBytes=len(data))
    pool.stored["log"] = data + b"during the repair"
    wait_until_off(pool, lost)
    pool.kill(min(pool.devices_in_use()))
    pool.assert_sound()


def test_a_copy_has_its_buckets_redundancy_when_it_is_acknowledged_and_outlives_its_source(start_pool):
    pool = start_pool("abcd", *AT_ONCE)
    scratch, data = Bucket(pool.gateway), random_bytes(5 * MIB)
    pool.crowfly("admin", "redundancy", scratch.uri(), "none")
    scratch.put("source", data)
    pool.bucket.copy_object(Key="copy", CopySource=f"{scratch.name}/source")
    pool.stored["copy"] = data
    assert all(len(segment["parity"]) == 2 for segment in pool.segments())
    scratch.delete_object(Key="source")
    pool.kill(4)
    pool.replace(4)
    wait_until_off(pool, 4)
    wait_until(lambda: pool.gateway.space("retired") == 0, "the old shards are free")
    pool.fill("over-the-old-blocks-").assert_sound()


def test_a_hold_keeps_the_blocks_that_repair_has_replaced(start_pool):
    pool = start_pool("abcd", "--redundancy", "none", lease="3s")
    pool.put("key", 5 * MIB)
    before = pool.direct.layout("key")
    pool.crowfly("admin", "drain", "1")

    def held():
        assert pool.direct.hold("key", before).status == 200
        return True

    wait_until(lambda: held() and pool.direct.layout("key")["stamp"] != before["stamp"], "it has moved")
    assert pool.direct.renew(before)["changed"] == [before["row"]]
    pool.bucket.delete_object(Key="key")
    pool.put("deleted later", 4 * KIB)
    retired = pool.gateway.space("retired")
    pool.bucket.delete_object(Key="deleted later")
    wait_until(lambda: held() and pool.gateway.space("retired") == retired, "what was deleted later is free")
    assert_same(pool.direct.read(before), pool.stored["key"])
    wait_until(lambda: pool.gateway.space("retired") == 0, "the hold has lapsed")
    assert pool.direct.hold("key", before).error == (410, "LayoutExpired")


def test_a_reader_that_was_stopped_while_its_object_moved_goes_on(start_pool):
    pool = start_pool("abcd", size="256MiB")
    pool.put("key", 60 * MIB, "direct")
    with pool.crowfly.start("cat", pool.bucket.uri("key"), "--path", "direct") as reader:
        first = reader.stdout.read(1)
        suspend(reader)
        pool.crowfly("admin", "drain", "1")
        wait_until(lambda: pool.device(1)["live_bytes"] + pool.gateway.space("retired") == 0, "its blocks are free")
        pool.put("over the old blocks", 60 * MIB, "direct")
        reader.send_signal(signal.SIGCONT)
        assert_same(first + reader.stdout.read(), pool.stored["key"])
        assert reader.wait() == 0


def test_nothing_that_was_acknowledged_is_lost_when_anything_is_killed_under_load(start_pool):
    pool = start_pool("abcdef", "--redundancy", "ec:3+2", *AT_ONCE, "--device-timeout", "2s", size="512MiB")
    ending = threading.Event()

    def succeeds(chance, *arguments, feed=b""):
        """A quarter of the clients are killed if they have not finished by a random moment."""
        with pool.crowfly.start(*arguments) as child:
            killer = threading.Timer(chance.uniform(0, 0.1) if chance.random() < 0.25 else PATIENCE_S, child.kill)
            killer.start()
            output, _ = child.communicate(feed)
            killer.cancel()
        return child.returncode == 0, output

    def work(path):
        """Each key may hold what was last acknowledged, or anything whose upload was not: that may land late."""
        chance, possible, unanswered, acknowledged = random.Random(path), {}, {}, 0
        while not ending.is_set() or acknowledged < 10:
            key = f"{path}/{chance.randrange(6)}"
            data = chance.randbytes(chance.choice([1, 70 * KIB, MIB + 1, 4 * MIB + 9]))
            was_stored, _ = succeeds(chance, "cp", "-", pool.bucket.uri(key), "--path", path, feed=data)
            if not was_stored:
                unanswered.setdefault(key, []).append(data)
            possible[key] = [data, *unanswered.get(key, [])] if was_stored else [*possible.get(key, [None]), data]
            acknowledged += was_stored
            key = chance.choice(list(possible))
            was_read, output = succeeds(chance, "cat", pool.bucket.uri(key), "--path", chance.choice(PATHS))
            assert not was_read or possible[key].count(output)
        return possible

    with ThreadPoolExecutor() as threads:
        workers = [threads.submit(work, path) for path in PATHS]
        try:
            for victim in random.Random(0).sample(list(pool.targets), 4):
                wait_until(lambda number=victim: pool.device(number)["live_bytes"] > 0, "it holds something")
                pool.targets[victim].kill()
                if victim % 2:
                    pool.gateway.kill()
                    pool.gateway.start()
                wait_until_off(pool, victim)
                pool.revive(victim)
        finally:
            ending.set()
    pool.kill(1, 2)
    keys = pool.bucket.keys()
    for worker in workers:
        for key, versions in worker.result().items():
            assert versions.count(pool.bucket.get(key) if key in keys else None)
    pool.revive(1, 2)
    wait_until(lambda: pool.gateway.space("quarantined") + pool.gateway.space("retired") == 0, "dead space comes back")
    assert "no problems" in pool.crowfly("admin", "check", "--data")
