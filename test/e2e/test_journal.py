"""No acknowledged change is lost with the gateway's machine, or with an old copy of its catalog."""

import itertools
import os
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from harness.gateway import Gateway
from harness.objects import KIB, MIB, Bucket, Upload, assert_same, random_bytes, refused
from harness.process import StartRefused, suspend, wait_until
from harness.recovery import journal_logs, keep_a_copy, leave_behind, lose, put_back, restore
from harness.tenants import as_key, new_key, new_tenant
from harness.versions import versions_in


def test_a_data_folder_that_is_lost_at_once_takes_nothing_with_it(start_pool):
    pool = start_pool("abc").fill()
    gateway = pool.gateway
    assert gateway.status()["snapshot"]["bytes"] == 0
    root = gateway.access_key, gateway.secret_key
    lose(gateway)
    restore(gateway)
    assert (gateway.access_key, gateway.secret_key) == root
    pool.fill("at-once-", [100, 3 * MIB]).assert_sound()
    pool.await_health()
    gateway.restart()
    pool.assert_sound()


def test_every_kind_of_change_after_a_snapshot_survives_with_a_jbof_lost_too(start_pool):
    pool = start_pool("abc", "--always-encrypt")
    gateway, tenant = pool.gateway, new_tenant(pool.gateway)
    revoked = new_key(gateway, tenant)
    pool.put("deleted", MIB)
    pool.crowfly("admin", "snapshot")

    pool.bucket.delete_object(Key="deleted")
    pool.crowfly("admin", "key", "delete", revoked.access_key)
    granted = new_key(gateway, tenant)
    gateway.s3.create_bucket(Bucket="locked", ObjectLockEnabledForBucket=True)
    until = (datetime.now(UTC) + timedelta(days=1)).replace(microsecond=0)
    lock = {"ObjectLockMode": "COMPLIANCE", "ObjectLockRetainUntilDate": until}
    version = gateway.s3.put_object(Bucket="locked", Key="key", Body=b"kept", Tagging="a=b", **lock)["VersionId"]
    upload = Upload(pool.bucket, "unfinished")
    part = upload.put(1, b"a part")
    before = versions_in(pool.bucket)
    lose(gateway)
    pool.targets[2].kill()

    restore(gateway)
    assert versions_in(pool.bucket) == before
    with refused(403, "InvalidAccessKeyId"):
        as_key(gateway, vars(revoked)).s3.list_buckets()
    assert as_key(gateway, vars(granted)).s3.list_buckets()["Buckets"] == []
    reply = gateway.s3.get_object(Bucket="locked", Key="key")
    assert (reply["Body"].read(), reply["ObjectLockRetainUntilDate"], reply["TagCount"]) == (b"kept", until, 1)
    with refused(403, "AccessDenied"):
        gateway.s3.delete_object(Bucket="locked", Key="key", VersionId=version)
    upload.complete([part])
    assert pool.bucket.get("unfinished") == b"a part"
    assert pool.crowfly("admin", "lost") == ""


def test_a_loss_under_load_across_snapshots_keeps_all_that_was_acknowledged(start_pool):
    pool = start_pool("abc", size="32MiB")
    gateway, acknowledged, snapshots = pool.gateway, {}, set()

    def write(name):
        for number in range(100_000):
            try:
                reply = pool.bucket.request("PUT", f"{name}/{number % 200}", body=b"%d" % number)
            except OSError:
                return
            if reply.status != 200:
                return
            acknowledged[f"{name}/{number % 200}"] = number

    with ThreadPoolExecutor() as threads:
        writers = [threads.submit(write, name) for name in "xyz"]
        wait_until(lambda: snapshots.add(gateway.status()["snapshot"]["taken_ms"]) or len(snapshots) > 3, "it fills")
        assert not any(writer.done() for writer in writers)
        lose(gateway)
    restore(gateway)
    assert [
        key for key, number in acknowledged.items() if int(pool.bucket.get(key)) not in (number, number + 200)
    ] == []
    assert "no problems" in pool.crowfly("admin", "check", "--data")


def test_a_restore_fences_an_earlier_writer_by_itself(start_pool):
    pool = start_pool("ab", "--redundancy", "none")
    with pool.crowfly.start("cp", "-", pool.bucket.uri("stopped"), "--path", "direct", "--size", "40MiB") as writer:
        writer.stdin.write(random_bytes(20 * MIB))
        writer.stdin.flush()
        wait_until(
            lambda: all(target.file.stat().st_blocks > 2 * KIB * 4 for target in pool.targets.values()), "it writes"
        )
        suspend(writer)
        lose(pool.gateway)
        restore(pool.gateway)
        pool.put("new", 20 * MIB, "direct")
        wait_until(lambda: pool.gateway.space("quarantined") >= 20 * MIB, "it is held")
        writer.send_signal(signal.SIGCONT)
        writer.communicate(random_bytes(20 * MIB))
    wait_until(lambda: pool.gateway.space("quarantined") == 0, "its space comes back")
    pool.assert_sound()


def test_an_old_copy_of_the_catalog_catches_up(start_pool, work):
    pool = start_pool("abc").fill(sizes=[100])
    keep_a_copy(pool.gateway, work / "copy")
    for number in range(100):
        pool.bucket.put(f"{number}", pool.stored.setdefault(f"{number}", random_bytes(10 * KIB, number)))
    put_back(pool.gateway, work / "copy")
    pool.gateway.start()
    assert "rolled the catalog forward" in pool.gateway.log()
    pool.fill("after-").assert_sound()
    pool.await_health()


def test_a_copy_from_before_the_journals_start_is_refused_and_displaces_nobody(start_pool, own, work):
    pool = start_pool("abc").fill(sizes=[100])
    keep_a_copy(pool.gateway, work / "copy")
    pool.put("later", 100)
    leave_behind(pool.gateway)
    pool.put("last", 100)
    other = own(Gateway, *pool.gateway.flags)
    put_back(other, work / "copy")
    with pytest.raises(StartRefused, match=r"the catalog is stale.*--restore"):
        other.start()
    pool.put("still served", 100)
    pool.assert_sound()


def test_a_gateway_that_was_displaced_acknowledges_nothing(start_pool, own, work):
    pool = start_pool("abc", lease="10m").fill(sizes=[100])
    first = pool.gateway
    keep_a_copy(first, work / "copy")
    pool.put("later", 100)
    suspend(first.process)
    second = own(Gateway, *first.flags)
    put_back(second, work / "copy")
    second.start()
    with first.connect() as connection:
        connection.send(bytes(first.signed("DELETE", f"/{pool.bucket.name}/later")))
        first.signal(signal.SIGCONT)
        assert connection.read_reply().status in (500, 503)
    assert first.wait() == 1 and "another gateway has taken the devices over" in first.log()
    with pytest.raises(StartRefused, match=r"has taken the devices over.*catalog.displaced"):
        first.start()
    assert_same(second.s3.get_object(Bucket=pool.bucket.name, Key="later")["Body"].read(), pool.stored["later"])


def test_a_gateway_that_still_runs_gives_way_to_a_restored_one_for_good(start_pool, own):
    pool = start_pool("abc").fill(sizes=[100])
    first = pool.gateway
    second = own(Gateway, *first.flags, variables={"CROWFLY_ROOT_SECRET_KEY": first.secret_key})
    restore(second)
    second.s3.put_object(Bucket=pool.bucket.name, Key="gateway-100", Body=b"new")
    assert first.wait() == 1
    (first.data / "catalog.displaced").unlink()
    with pytest.raises(StartRefused, match="another has been restored in its place"):
        first.start()
    assert second.s3.get_object(Bucket=pool.bucket.name, Key="gateway-100")["Body"].read() == b"new"


def test_a_restore_that_lacks_a_target_is_refused_and_displaces_nobody(start_pool, own):
    pool = start_pool("abc").fill(sizes=[100])
    second = own(Gateway, *pool.gateway.flags[2:], variables={"CROWFLY_ROOT_SECRET_KEY": pool.gateway.secret_key})
    with pytest.raises(StartRefused, match=f"answers at {re.escape(pool.targets[1].url)}.*no --target names it"):
        restore(second)
    pool.put("still served", 100)
    pool.assert_sound()


def test_changes_go_on_with_a_jbof_down_and_a_restore_without_it_needs_a_flag(start_pool):
    pool = start_pool("ab").fill(sizes=[100])
    pool.kill(2)
    pool.bucket.delete_object(Key="direct-100")
    lose(pool.gateway)
    pool.targets[1].kill()
    pool.targets[2].start()
    with pytest.raises(StartRefused, match=r"last records may be on device 1.*--accept-loss"):
        restore(pool.gateway)
    pool.targets[1].start()
    restore(pool.gateway)
    assert pool.bucket.keys() == ["gateway-100"]

    pool.await_health()
    lose(pool.gateway)
    pool.targets[1].kill()
    restore(pool.gateway, flags=["--accept-loss"])
    assert pool.bucket.keys() == ["gateway-100"]
    assert "RESTORED" in pool.crowfly("admin", "status")


def test_with_too_few_devices_reads_go_on_and_changes_are_refused_until_they_are_back(start_pool):
    pool = start_pool("abc")
    pool.crowfly("admin", "redundancy", pool.bucket.uri(), "copies:3")
    pool.put("key", 100)
    wait_until(lambda: pool.gateway.status()["snapshot"]["whole"], "a snapshot has replaced the weaker logs")
    pool.kill(1, 2)
    reply = pool.bucket.request("DELETE", "key")
    assert reply.status == 503 and b"the journal cannot be written" in reply.body
    assert "the journal cannot be written" in pool.health()
    pool.assert_all_read()
    pool.gateway.flags.append("--sole-catalog")
    pool.gateway.restart()
    pool.assert_all_read()
    pool.revive(1, 2)
    pool.bucket.delete_object(Key="key")
    pool.await_health()


def test_replacements_give_the_journal_its_devices_back(start_pool):
    pool = start_pool("abc")
    pool.crowfly("admin", "redundancy", pool.bucket.uri(), "copies:3")
    pool.put("key", 100)
    wait_until(lambda: pool.gateway.status()["snapshot"]["whole"], "a snapshot has replaced the weaker logs")
    pool.kill(1, 2)
    assert pool.bucket.request("DELETE", "key").status == 503
    pool.replace(1)
    pool.replace(2)
    pool.put("later", 100)
    lose(pool.gateway)
    restore(pool.gateway)
    pool.assert_all_read()


def flip(pool, log, block):
    with pool.targets[log["device"]].file.open("r+b") as file:
        file.seek((log["first_block"] + block) * 4096 + 40)
        byte = file.read(1)[0]
        file.seek(-1, os.SEEK_CUR)
        file.write(bytes([byte ^ 1]))


def test_damage_in_one_copy_is_made_good_and_in_all_is_an_error(start_pool):
    pool = start_pool("ab", lease="10m").fill(sizes=[100, 200, 300])
    pool.gateway.kill()
    logs = journal_logs(pool.gateway)
    lose(pool.gateway)
    for log in logs:
        flip(pool, log, 5)
    with pytest.raises(StartRefused, match=r"the journal is damaged.*--accept-loss"):
        restore(pool.gateway)
    flip(pool, logs[0], 5)
    flip(pool, logs[0], 3)
    restore(pool.gateway)
    pool.assert_sound()


def test_damage_is_found_while_it_serves_and_a_snapshot_takes_its_place(start_pool):
    pool = start_pool("ab").fill(sizes=[100])
    pool.gateway.stop()
    logs = journal_logs(pool.gateway)
    pool.gateway.start()
    for log in logs:
        flip(pool, log, 1)
    wait_until(lambda: pool.gateway.status()["snapshot"]["whole"], "there is a snapshot")
    assert "a copy of the journal on device" in pool.gateway.log()
    lose(pool.gateway)
    restore(pool.gateway)
    pool.assert_sound()


def test_devices_that_were_added_are_found_from_the_pool(start_pool):
    pool = start_pool("abc")
    for jbof in "de":
        pool.add(jbof)
    pool.fill()
    lose(pool.gateway)
    restore(pool.gateway)
    assert [device["reachable"] for device in pool.gateway.status()["devices"]] == [True] * 5
    pool.assert_sound()


def test_a_rebuild_in_a_full_pool_is_in_the_journal(start_pool):
    pool = start_pool("abc", "--repair-after", "0s", size="32MiB")
    pool.crowfly("admin", "snapshot")
    for size in (2 * MIB, 64 * KIB):
        while pool.bucket.request("PUT", f"{len(pool.stored)}", body=(data := os.urandom(size))).status == 200:
            pool.stored[f"{len(pool.stored)}"] = data
    pool.kill(1)
    pool.replace(1, size="32MiB")
    wait_until(lambda: pool.device(1)["live_bytes"] + pool.device(1)["retired_bytes"] == 0, "it is rebuilt")
    lose(pool.gateway)
    restore(pool.gateway)
    pool.kill(2)
    pool.assert_sound()


def test_a_pool_that_is_full_goes_on_recording_changes(start_pool):
    pool = start_pool("a", size="16MiB")
    for size in (MIB, 4 * KIB):
        while pool.bucket.request("PUT", f"{len(pool.stored)}", body=bytes(size)).status == 200:
            pool.stored[f"{len(pool.stored)}"] = bytes(size)
    for number in range(500):  # Some eight journals' worth.
        pool.bucket.put_object_tagging(Key="0", Tagging={"TagSet": [{"Key": "n", "Value": str(number)}]})
    lose(pool.gateway)
    restore(pool.gateway)
    assert pool.bucket.get_object_tagging(Key="0")["TagSet"] == [{"Key": "n", "Value": "499"}]
    pool.assert_sound()


def test_a_pool_whose_catalog_has_outgrown_it_can_be_emptied(start_pool):
    pool = start_pool("a", size="16MiB")
    bucket = pool.bucket
    while bucket.request("PUT", f"large/{len(pool.stored)}", body=bytes(MIB)).status == 200:
        pool.stored[f"large/{len(pool.stored)}"] = bytes(MIB)
    for number in itertools.count():  # Empty objects need no space but the catalog's.
        if (reply := bucket.request("PUT", f"{number}", headers={"x-amz-meta-a": "x" * 2000})).status != 200:
            break
    assert reply.error == (503, "SlowDown") and "delete objects" in reply.text("Message")
    bucket.delete_objects(Delete={"Objects": [{"Key": key} for key in pool.stored]})
    wait_until(lambda: bucket.request("PUT", "new", body=b"new").status == 200, "it takes writes again")
    lose(pool.gateway)
    restore(pool.gateway)
    assert len(bucket.keys()) == number + 1


def test_replaced_space_waits_for_a_lease_and_for_no_snapshot(start_pool):
    pool = start_pool("abc", size="64MiB")
    pool.crowfly("admin", "snapshot")
    taken = pool.gateway.status()["snapshot"]["taken_ms"]
    for _ in range(2):
        pool.put("checkpoint", 30 * MIB, "direct")
    wait_until(lambda: pool.gateway.space("retired") == 0, "the first one's space is free")
    assert pool.gateway.status()["snapshot"]["taken_ms"] == taken
    for _ in range(5):  # More than the pool holds.
        pool.put("checkpoint", 30 * MIB, "direct")
    lose(pool.gateway)
    restore(pool.gateway)
    pool.assert_sound()


def test_a_snapshots_size_follows_what_is_stored(start_pool):
    pool = start_pool("a", size="8GiB")
    keys = [f"{number}" for number in range(1500)]
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda key: pool.bucket.request("PUT", key, headers={"x-amz-meta-a": "x" * 2000}), keys))
    pool.crowfly("admin", "snapshot")
    full = pool.gateway.status()["snapshot"]["bytes"]
    for start in (1, 1000):
        pool.bucket.delete_objects(Delete={"Objects": [{"Key": key} for key in keys[start : start + 999]]})
    wait_until(lambda: pool.gateway.status()["snapshot"]["bytes"] < full / 3, "a smaller one is taken")


def test_a_device_that_hangs_holds_changes_up_only_briefly(start_pool):
    pool = start_pool("abcd", "--redundancy", "copies:2")
    pool.put("key", 100)
    holder = next(number for number in pool.targets if pool.device(number)["journal_bytes"] > 0)
    suspend(pool.targets[holder].process)
    began = time.monotonic()
    pool.bucket.delete_object(Key="key")
    assert time.monotonic() - began < 20  # The device timeout is 30 s.
    lose(pool.gateway)
    pool.targets[holder].kill()
    restore(pool.gateway)
    assert pool.bucket.keys() == []


@pytest.mark.sqlite_only
def test_a_journal_begins_when_the_first_device_outside_the_folder_is_added(start_gateway, start_target, work):
    gateway = start_gateway("--lease", "1s", "--embedded-size", "64MiB")
    bucket = Bucket(gateway)
    bucket.put("key", b"data")
    assert not gateway.status()["journal"]["on"]
    gateway.request("POST", "/_crowfly/v1/add-device", body=b'{"paths": ["%s"]}' % start_target().url.encode())
    wait_until(lambda: gateway.status()["snapshot"]["whole"] and gateway.status()["journal"]["on"], "it is whole")
    assert "restart the gateway" in gateway.status()["journal"]["key_trouble"]
    bucket.put("later", b"later")
    gateway.kill()
    for file in gateway.data.glob("catalog.db*"):
        file.unlink()
    restore(gateway)
    assert bucket.keys() == ["key", "later"]
    assert gateway.status()["journal"]["key_trouble"] == ""
