"""Snapshots and backups of the catalog, and making a lost gateway again from them."""

import shutil
import time

import pytest

from harness.command import Command
from harness.gateway import Gateway
from harness.objects import KIB, MIB, Bucket, Upload, assert_same, random_bytes, refused
from harness.pool import PATHS, Pool
from harness.process import StartRefused, wait_until
from harness.recovery import leave_behind, lose, restore
from harness.tenants import as_key, new_key, new_tenant, usage
from harness.versions import set_versioning, versions_in

KEYS = {"CROWFLY_ROOT_ACCESS_KEY": "RESTORETEST", "CROWFLY_ROOT_SECRET_KEY": "not-a-secret-of-anything"}


@pytest.fixture
def start_gateway(start_gateway, tmp_path):
    """Its keys outlast its data folder."""
    variables = KEYS | {"CROWFLY_MASTER_KEY_FILE": str(tmp_path / "master-key")}
    return lambda *flags, **options: start_gateway(*flags, variables=dict(variables), **options)


def snapshot(gateway):
    return gateway.status()["snapshot"]


def wait_for_a_snapshot(gateway):
    wait_until(lambda: snapshot(gateway)["current"], "there is a snapshot of it all")


def resume(pool):
    pool.crowfly("admin", "resume", "--writers-are-gone")
    wait_until(lambda: not pool.repair()["scrubbing"], "all has been verified")


def test_the_jbofs_and_the_master_key_are_enough_even_with_a_jbof_lost_too(start_pool):
    pool = start_pool("abc", "--snapshot-every", "1s").fill()
    gateway, bucket = pool.gateway, set_versioning(pool.bucket, "Enabled")
    old = bucket.put("versioned", b"old", Tagging="a=b", Metadata={"c": "d"})["VersionId"]
    bucket.delete_object(Key="versioned")
    upload = Upload(bucket, "unfinished")
    part = upload.put(1, b"a part")
    before = versions_in(bucket)
    wait_for_a_snapshot(gateway)
    lose(gateway)
    pool.targets[2].kill()

    restore(gateway)
    pool.assert_sound()
    assert versions_in(bucket) == before
    assert bucket.head("versioned", VersionId=old)["Metadata"] == {"c": "d"}
    upload.complete([part])
    pool.stored["unfinished"] = b"a part"
    pool.fill("after-").assert_sound()
    assert pool.crowfly("admin", "lost") == ""


def test_tenants_their_keys_and_their_encrypted_objects_are_restored(start_pool):
    gateway = start_pool("abc", "--snapshot-every", "1s", "--always-encrypt").gateway
    member, data = new_key(gateway, new_tenant(gateway, quota_bytes=4 * MIB)), random_bytes(3 * MIB)
    name = Bucket(member).name
    member.s3.put_object(Bucket=name, Key="key", Body=data)
    wait_for_a_snapshot(gateway)
    lose(gateway)

    restore(gateway)
    reply = as_key(gateway, vars(member)).s3.get_object(Bucket=name, Key="key")
    assert (reply["Body"].read(), reply["ServerSideEncryption"]) == (data, "AES256")
    assert usage(gateway, member.tenant) == (3 * MIB, 1)


def test_snapshots_go_on_with_a_jbof_down_and_get_their_redundancy_when_it_is_back(start_pool):
    pool = start_pool("abc", "--snapshot-every", "1s", "--device-timeout", "1s")
    pool.crowfly("admin", "redundancy", Bucket(pool.gateway).uri(), "survive:2")
    pool.kill(3)
    pool.put("key", 100)
    wait_for_a_snapshot(pool.gateway)
    assert pool.device(3)["live_bytes"] == 0
    pool.revive(3)
    wait_until(lambda: pool.device(3)["live_bytes"] > 0, "the snapshot is on all three")


def test_a_jbof_that_was_ahead_and_down_during_a_restore_can_return(start_pool):
    pool = start_pool("ab").fill(sizes=[100])
    pool.crowfly("admin", "snapshot")
    pool.targets[2].kill()
    for _ in range(4):
        pool.gateway.restart()
    lose(pool.gateway)
    pool.targets[1].kill()
    pool.targets[2].start()
    restore(pool.gateway, flags=["--accept-loss"])
    pool.revive(1)
    pool.gateway.restart()
    pool.assert_sound()


def test_a_restore_whose_start_was_refused_can_be_asked_for_again(start_pool):
    pool = start_pool("abc").fill(sizes=[100])
    pool.crowfly("admin", "snapshot")
    lose(pool.gateway)
    pool.targets[1].kill()
    del pool.gateway.flags[:2]
    with pytest.raises(StartRefused, match="--abandon-device 1"):
        restore(pool.gateway)
    pool.gateway.flags += ["--abandon-device", "1"]
    restore(pool.gateway)
    pool.assert_sound()


def test_after_a_loss_nothing_is_stored_until_the_earlier_writers_are_said_to_be_gone(start_pool):
    pool = start_pool("ab").fill(sizes=[100])
    pool.crowfly("admin", "backup", "backup")
    leave_behind(pool.gateway)
    lose(pool.gateway)
    with pytest.raises(StartRefused, match="--restore pool"):
        pool.gateway.start()
    with pytest.raises(StartRefused, match="Give --restore pool, which loses nothing"):
        restore(pool.gateway, pool.work / "backup")
    restore(pool.gateway, pool.work / "backup", ["--accept-loss"])
    wait_until(lambda: not pool.gateway.status().get("awaits_leases"), "a lease has passed")
    pool.gateway.restart()
    (pool.work / "new").write_bytes(b"new")
    for path in PATHS:
        assert "crowfly admin resume" in pool.crowfly.fails("cp", "new", pool.bucket.uri(), "--path", path)
    assert "RESTORED" in pool.crowfly("admin", "status")
    assert "--writers-are-gone" in pool.crowfly.fails("admin", "resume", status=2)
    assert pool.direct.call("resume").error == (400, "InvalidArgument")
    resume(pool)
    pool.put("new", 100)
    assert "RESTORED" not in pool.crowfly("admin", "status")


@pytest.mark.sqlite_only
def test_without_a_journal_what_is_deleted_is_kept_for_the_snapshot_until_the_next(start_gateway, work):
    pool = Pool(start_gateway("--lease", "1s", "--snapshot-every", "1h", "--embedded-size", "128MiB"), [], work).fill()
    pool.crowfly("admin", "snapshot")
    for key in pool.stored:
        pool.bucket.delete_object(Key=key)
    retired = pool.gateway.space("retired")
    time.sleep(3)  # Leases.
    pool.bucket.put("would reuse the blocks", random_bytes(30 * MIB))
    assert (pool.gateway.space("retired"), snapshot(pool.gateway)["whole"]) == (retired, True)
    pool.gateway.kill()
    for file in pool.gateway.data.glob("catalog.db*"):
        file.unlink()
    restore(pool.gateway)
    assert pool.bucket.keys() == sorted(pool.stored)
    pool.assert_sound()

    wait_for_a_snapshot(pool.gateway)
    for key in pool.stored:
        pool.bucket.delete_object(Key=key)
    pool.crowfly("admin", "snapshot")
    wait_until(lambda: pool.gateway.space("retired") == 0, "the space comes back")
    assert pool.gateway.space("live") < 3 * snapshot(pool.gateway)["bytes"] + 64 * KIB


def test_a_backup_that_the_journal_reaches_back_to_is_brought_up_to_date(start_pool):
    pool = start_pool("abc").fill(sizes=[100])
    pool.crowfly("admin", "backup", "backup")
    pool.fill("later-", [100])
    lose(pool.gateway)
    restore(pool.gateway, pool.work / "backup")
    pool.fill("at-once-", [100]).assert_sound()


def test_an_old_backup_gives_each_key_its_bytes_or_a_named_loss(start_pool):
    pool = start_pool("abc", size="32MiB")
    for number in range(8):
        pool.put(f"{number}", 3 * MIB, PATHS[number % 2])
    pool.crowfly("admin", "backup", "backup")
    leave_behind(pool.gateway)
    for key in "0145":
        pool.bucket.delete_object(Key=key)
    wait_until(lambda: pool.gateway.space("retired") == 0, "their blocks are free")
    with refused(507, "InsufficientStorage"):
        for number in range(100):
            pool.bucket.put(f"later {number}", random_bytes(2 * MIB, seed=number))
    lose(pool.gateway)
    restore(pool.gateway, pool.work / "backup", ["--accept-loss"])

    assert pool.bucket.keys() == list(pool.stored)
    resume(pool)
    assert [lost["key"] for lost in pool.crowfly.json("admin", "lost")] == list("0145")
    for key in "0145":
        del pool.stored[key]
        for path in PATHS:
            pool.crowfly.fails("cp", pool.bucket.uri(key), "lost", "--path", path)
    pool.assert_sound()


def test_layouts_reservations_and_numbers_from_before_a_restore_are_void(start_pool):
    pool = start_pool("ab", "--redundancy", "none", "--snapshot-every", "0")
    gateway, direct = pool.gateway, pool.direct
    pool.put("key", 100)
    pool.crowfly("admin", "backup", "backup")
    leave_behind(gateway)
    rows, bucket_ids = set(), set()
    for _ in range(3):
        pool.put("key", 200)
        layout, other = direct.layout("key"), Bucket(gateway)
        other.put("key", b"")
        rows.add(layout["row"])
        bucket_ids.add(direct.call("batch", bucket=other.name, keys=[]).json()["bucket_id"])
        reservation = direct.reserve("unfinished", 100)
        commit = reservation.write(b"x" * 100)
        epoch = gateway.status()["epoch"]
        lose(gateway)
        restore(gateway, pool.work / "backup", ["--accept-loss"])
        assert gateway.status()["epoch"] > epoch
        assert direct.renew(layout)["drop"]
        assert direct.hold("key", layout).error == (410, "LayoutExpired")
        resume(pool)
        assert direct.call("commit", **commit).error == (410, "OutcomeUnknown")
        assert pool.bucket.get("key") == random_bytes(100, seed="key")
    assert len(rows) == len(bucket_ids) == 3


def test_a_restored_gateway_can_be_lost_before_its_next_snapshot(start_pool):
    pool = start_pool("ab", "--snapshot-every", "0", size="16MiB").fill(sizes=[MIB])
    pool.crowfly("admin", "snapshot")
    for _ in range(2):
        lose(pool.gateway)
        restore(pool.gateway)
        pool.assert_sound()
        with refused(507, "InsufficientStorage"):
            for number in range(1000):
                pool.bucket.put(f"over all the free blocks {number}", random_bytes(128 * KIB))


def test_the_anchors_follow_a_snapshot_that_repair_has_moved(start_pool):
    pool = start_pool("abcd", "--snapshot-every", "0", "--redundancy", "none")
    pool.crowfly("admin", "snapshot")
    [spare] = [number for number in pool.targets if pool.device(number)["live_bytes"] == 0]
    drained = [number for number in pool.targets if number != spare]
    for number in drained:
        pool.crowfly("admin", "drain", str(number))
    wait_until(lambda: all(pool.device(number)["free_bytes"] == 126 * MIB for number in drained), "they are free")
    lose(pool.gateway)
    for number in drained:
        pool.targets[number].kill()
    restore(pool.gateway)
    assert pool.bucket.keys() == []


@pytest.mark.sqlite_only
def test_a_stale_catalog_is_refused_but_can_be_restored_beside_the_embedded_device(start_gateway, work):
    gateway = start_gateway("--lease", "1s", "--embedded-size", "64MiB")
    bucket = Bucket(gateway)
    bucket.put("early", b"early")
    gateway.kill()
    for file in gateway.data.glob("catalog.db*"):
        shutil.copy(file, work)
    gateway.start()
    bucket.put("late", b"late")
    gateway.kill()
    (gateway.data / "catalog.db").rename(work / "set aside")
    with pytest.raises(StartRefused, match="holds the last writes"):
        restore(gateway, work / "catalog.db")
    (work / "set aside").rename(gateway.data / "catalog.db")
    with pytest.raises(StartRefused, match="catalog.db exists"):
        restore(gateway, work / "catalog.db")
    for file in gateway.data.glob("catalog.db*"):
        file.unlink()
    restore(gateway, work / "catalog.db")
    assert (bucket.keys(), bucket.get("early")) == (["early"], b"early")
    wait_until(lambda: bucket.request("PUT", "new", body=b"new").status == 200, "a lease has passed")
    assert "no problems" in Command(gateway, work)("admin", "check", "--data")


@pytest.mark.sqlite_only
def test_what_cannot_be_restored_says_why_and_changes_nothing(start_pool, start_gateway, tmp_path):
    pool = start_pool("ab", size="16MiB")
    gateway, work = pool.gateway, pool.work
    pool.put("a name that is secret", 100)
    pool.crowfly("admin", "backup", "backup")
    Command(start_gateway(), work)("admin", "backup", "foreign")
    lose(gateway)
    backup = (work / "backup").read_bytes()
    assert b"secret" not in backup
    devices = [target.file.read_bytes() for target in pool.targets.values()]

    for name, content in {
        "cut": backup[:-1],
        "altered": backup[:5000] + bytes([backup[5000] ^ 1]) + backup[5001:],
        "later": backup[:8] + b"\2" + backup[9:],
        "empty": b"",
        "broken.db": b"SQLite format 3\0" + bytes(5000),
    }.items():
        (work / name).write_bytes(content)
    for source, why in [
        (work / "missing", "No such file"),
        (work / "cut", "is damaged, or cut short"),
        (work / "altered", "is damaged"),
        (work / "later", "needs a later release"),
        (work / "empty", "neither a backup nor a catalog"),
        (work / "broken.db", "not a database"),
        (work / "foreign", "it is of the cluster"),
    ]:
        with pytest.raises(StartRefused, match=f"cannot restore: .*{why}"):
            restore(gateway, source)

    key = (tmp_path / "master-key").read_text()
    for text, why in [("0" * 64, "made with another master key"), ("short", "is not a master key")]:
        (tmp_path / "master-key").write_text(text)
        with pytest.raises(StartRefused, match=why):
            restore(gateway, work / "backup")
    (tmp_path / "master-key").unlink()
    with pytest.raises(StartRefused, match="it needs the master key"):
        restore(gateway, work / "backup")
    assert [target.file.read_bytes() for target in pool.targets.values()] == devices

    (tmp_path / "master-key").write_text(f"\ufeff{key.strip().upper()}\r\n")
    restore(gateway, work / "backup")
    pool.assert_sound()


def test_a_snapshot_shows_no_names_and_one_of_several_records_is_restored(start_pool):
    pool = start_pool("abc", size="32MiB")
    keys = [f"a name that is secret {number:03}" for number in range(600)]
    for key in keys:
        assert pool.bucket.request("PUT", key, headers={"x-amz-meta-filling": "x" * 1900}).status == 200
    pool.crowfly("admin", "snapshot")
    assert snapshot(pool.gateway)["bytes"] > 2 * MIB
    lose(pool.gateway)
    assert not any(b"is secret" in target.file.read_bytes() for target in pool.targets.values())
    restore(pool.gateway)
    assert pool.bucket.keys() == keys


@pytest.mark.sqlite_only
def test_each_kind_of_change_brings_a_snapshot_and_idleness_none(start_gateway):
    gateway = start_gateway("--lease", "1s", "--snapshot-every", "100ms")
    bucket = Bucket(gateway)
    tags = {"TagSet": [{"Key": "a", "Value": "b"}]}
    for change in [
        lambda: bucket.put("key", b"data"),
        lambda: bucket.put_object_tagging(Key="key", Tagging=tags),
        lambda: bucket.put_bucket_tagging(Tagging=tags),
        lambda: set_versioning(bucket, "Enabled"),
        lambda: bucket.delete_object(Key="key"),
        lambda: bucket.delete_object(Key="key", VersionId=versions_in(bucket)[0][1]),
        lambda: Upload(bucket, "unfinished"),
        lambda: Bucket(gateway),
    ]:
        wait_for_a_snapshot(gateway)
        before = snapshot(gateway)["taken_ms"]
        change()
        wait_for_a_snapshot(gateway)
        assert snapshot(gateway)["taken_ms"] > before
    last = snapshot(gateway)
    gateway.restart()
    wait_until(lambda: gateway.space("retired") == 0, "the older ones are free")
    assert snapshot(gateway) == last


@pytest.mark.sqlite_only
@pytest.mark.parametrize("last_size", [MIB, 4 * KIB], ids=["nearly", "wholly"])
def test_a_full_pool_does_not_wait_for_the_next_snapshot(start_gateway, work, last_size):
    gateway = start_gateway("--lease", "1s", "--snapshot-every", "1h", "--embedded-size", "16MiB")
    bucket = Bucket(gateway)
    bucket.put("deleted", bytes(4 * MIB))
    Command(gateway, work)("admin", "snapshot")
    for size in (MIB, last_size):
        with refused(507, "InsufficientStorage"):
            for number in range(1000):
                bucket.put(f"{size} {number}", bytes(size))
    bucket.delete_object(Key="deleted")
    wait_until(lambda: gateway.space("retired") == 0, "its space is free")
    bucket.put("new", random_bytes(3 * MIB))
    assert_same(bucket.get("new"), random_bytes(3 * MIB))
    assert ("would not bring them back" in gateway.log()) == (last_size < MIB)


@pytest.mark.sqlite_only
def test_a_start_needs_the_catalogs_own_master_key_unless_it_is_replaced(own):
    gateway = own(Gateway, "--lease", "1s").start()
    key_file = gateway.data / "master-key"
    assert key_file.stat().st_mode & 0o777 == 0o600
    Bucket(gateway, "kept")
    assert gateway.request("POST", "/_crowfly/v1/snapshot", body=b"{}").status == 204
    taken = snapshot(gateway)["taken_ms"]
    gateway.stop()
    key_file.write_text("0" * 64)
    with pytest.raises(StartRefused, match="is not the one that this catalog was used with"):
        gateway.start()
    key_file.unlink()
    with pytest.raises(StartRefused, match="is missing"):
        gateway.start()
    gateway.flags.append("--replace-master-key")
    gateway.start()
    wait_until(lambda: snapshot(gateway)["taken_ms"] > taken and snapshot(gateway)["current"], "there is a new one")
    gateway.stop()
    (gateway.data / "catalog.db").unlink()
    restore(gateway)
    assert [bucket["Name"] for bucket in gateway.s3.list_buckets()["Buckets"]] == ["kept"]
