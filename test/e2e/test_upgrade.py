"""Data folders that earlier releases wrote open whole.

To add one: CROWFLY_BIN=THAT_RELEASE/build/bin python test_upgrade.py NEW_FOLDER released/NAME.tar.gz
A NAME that starts with "upkeep" gets a forgotten device, quarantine and a snapshot in place of many kinds of object.
One that starts with "tenant" gets a tenant, its key, and buckets with every kind of setting, on two mirrored devices.
One that starts with "journal" has only two devices, whose journal ends with a new bucket and its object.
The archives "tenant-0.4.0-*" were written by commit 36435b1, and "journal-10" by commit 12865c4.
With CROWFLY_TEST_CATALOG=postgresql and PYTHONPATH=../bench, the folder has a dump of its database.
"""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest

from harness import catalogs
from harness.command import Command
from harness.direct import DirectClient
from harness.fencing import held
from harness.gateway import Gateway
from harness.objects import MIB, Bucket, Upload, checksum, multipart_etag_of, refused
from harness.process import StartRefused, wait_until
from harness.recovery import lose, restore
from harness.tenants import admin, anonymous, as_key, seen_by, set_policy, statement, usage
from harness.versions import set_versioning, versions_in

ARCHIVES = Path(__file__).with_name("released")
RELEASED = ["postgresql-1.tar.gz"] if catalogs.ON_POSTGRES else [f"catalog-{number}.tar.gz" for number in (1, 5, 6)]
KEY = {"CROWFLY_ROOT_ACCESS_KEY": "UPGRADETEST", "CROWFLY_ROOT_SECRET_KEY": "not-a-secret-of-anything"}
FLAGS = ["--embedded-size", "64MiB", "--lease", "1s"]
LOST_WRITER = {"device": 1, "path": "a path that is not asked", "host_nqn": "nqn.2026-12.test:lost", "id": 7}
PARTS = [b"0123456789abcdefghi" * (5 * MIB // 19 + 1), b"the end"]
OBJECTS = {
    "copy": b"".join(PARTS),
    "direct": b"straight to the blocks " * 100_000,
    "empty": b"",
    "parts": b"".join(PARTS),
    "plain/é +%": b"plain",
}


def fill(bucket):
    bucket.put("empty", b"")
    bucket.put("plain/é +%", b"replaced")
    bucket.put("plain/é +%", b"plain", ContentType="text/plain", Metadata={"a": "b"}, ChecksumAlgorithm="SHA256")
    bucket.put_parts("parts", PARTS, ChecksumAlgorithm="CRC32")
    bucket.copy_object(Key="copy", CopySource=f"{bucket.name}/parts")
    DirectClient(bucket).put("direct", OBJECTS["direct"])
    Upload(bucket, "unfinished", Metadata={"begun": "before"}).put(1, b"one part")


@pytest.mark.parametrize("archive", RELEASED)
def test_all_that_a_release_stored_is_there_and_can_be_built_on(own, tmp_path, archive):
    subprocess.run(["tar", "-xf", ARCHIVES / archive, "--no-same-owner", "-C", tmp_path], check=True)
    if catalogs.ON_POSTGRES:
        catalogs.load(tmp_path / "data", tmp_path / "data/catalog.dump")
    # A snapshot would be due at once, and keep what is deleted below.
    gateway = own(Gateway, *FLAGS, "--snapshot-every", "0", variables=KEY, data=tmp_path / "data").start()
    bucket = Bucket(gateway, "stored")
    direct = DirectClient(bucket)
    assert versions_in(bucket) == [(key, "null", False, True) for key in OBJECTS]
    for key, data in OBJECTS.items():
        assert bucket.get(key, ChecksumMode="ENABLED") == data == direct.read(direct.layout(key))
    head = bucket.head("plain/é +%", ChecksumMode="ENABLED")
    assert (head["ContentType"], head["Metadata"]) == ("text/plain", {"a": "b"})
    assert head["ChecksumSHA256"] == checksum("SHA256", b"plain")
    assert (bucket.head("copy")["ETag"], bucket.get("copy", PartNumber=2)) == (multipart_etag_of(PARTS), PARTS[1])

    assert usage(gateway, "root") == (sum(map(len, OBJECTS.values())) + len(b"one part"), len(OBJECTS))
    assert "no problems" in Command(gateway, tmp_path)("admin", "check", "--data")

    set_versioning(bucket, "Enabled")
    [upload] = bucket.list_multipart_uploads()["Uploads"]
    names = {"Key": "unfinished", "UploadId": upload["UploadId"]}
    [part] = bucket.list_parts(**names)["Parts"]
    bucket.complete_multipart_upload(**names, MultipartUpload={"Parts": [{"PartNumber": 1, "ETag": part["ETag"]}]})
    assert (bucket.get("unfinished"), bucket.head("unfinished")["Metadata"]) == (b"one part", {"begun": "before"})
    bucket.put("parts", b"newer")
    gateway.restart()
    assert bucket.get("parts", VersionId="null") == OBJECTS["parts"]

    for key, version, *_ in versions_in(bucket):
        bucket.delete_object(Key=key, VersionId=version)
    wait_until(lambda: gateway.space("live", "retired") <= 1.1 * gateway.status()["snapshot"]["bytes"], "it is free")
    assert usage(gateway, "root") == (0, 0)
    gateway.assert_extents_partition_devices()


def file_flags(data, redundancy="none"):
    return [*(f"--target=file://{data}/{name}.img" for name in "ab"), "--lease", "1s", "--redundancy", redundancy]


def fill_with_upkeep(bucket):
    crowfly = Command(bucket.gateway, bucket.gateway.folder)
    crowfly("admin", "drain", "2")
    crowfly("admin", "forget", "2")
    bucket.put("key", OBJECTS["direct"])
    reservation = DirectClient(bucket).reserve("in doubt", MIB)
    reservation.extend(controllers=[LOST_WRITER])
    reservation.release([1])
    crowfly("admin", "snapshot")


@pytest.mark.parametrize("is_restored", [False, True], ids=["catalog", "snapshot"])
def test_a_releases_forgotten_device_quarantine_and_snapshot_are_understood(own, tmp_path, is_restored):
    archive = "upkeep-postgresql-1.tar.gz" if catalogs.ON_POSTGRES else "upkeep-6.tar.gz"
    subprocess.run(["tar", "-xf", ARCHIVES / archive, "--no-same-owner", "-C", tmp_path], check=True)
    data = tmp_path / "data"
    if is_restored:
        (data / "catalog.db").unlink(missing_ok=True)
    elif catalogs.ON_POSTGRES:
        catalogs.load(data, data / "catalog.dump")
    flags = ["--restore", "pool"] if is_restored else []
    gateway = own(Gateway, *file_flags(data), *flags, variables=KEY, data=data).start()
    assert [device["id"] for device in gateway.status()["devices"]] == [1]
    assert Bucket(gateway, "stored").get("key") == OBJECTS["direct"]
    writers = [{name: one[name] for name in LOST_WRITER} for one in held(gateway)]
    assert writers == ([] if is_restored else [LOST_WRITER])
    assert "no problems" in Command(gateway, tmp_path)("admin", "check", "--data")


RETENTION = {"Mode": "COMPLIANCE", "RetainUntilDate": datetime(2100, 1, 1, tzinfo=UTC)}
TAGS = [{"Key": "kind", "Value": "weights"}]
RULES = [{"ID": "logs", "Status": "Enabled", "Filter": {"Prefix": "logs/"}, "Expiration": {"Days": 30}}]
ORIGINS = [{"AllowedMethods": ["GET"], "AllowedOrigins": ["https://example.org"]}]


def fill_as_tenant(roots_bucket):
    gateway = roots_bucket.gateway
    admin(gateway, "create-tenant", name="lab", quota_bytes=16 * MIB)
    key = admin(gateway, "create-key", tenant="lab")
    (gateway.data / "tenant-key.json").write_text(json.dumps(key))
    lab = as_key(gateway, key)
    lab.s3.create_bucket(Bucket="lab", ObjectLockEnabledForBucket=True)
    bucket = Bucket(lab, "lab")
    for key, data in (("model", b"first"), ("model", b"second"), ("deleted", b"hidden"), ("public/page", b"for all")):
        bucket.put(key, data, Tagging="kind=weights")
    bucket.delete_object(Key="deleted")
    bucket.put("encrypted", b"secret " * 1000, ServerSideEncryption="AES256")
    bucket.put_parts("parts", PARTS)
    bucket.put_object_retention(Key="model", Retention=RETENTION)
    bucket.put_bucket_lifecycle_configuration(LifecycleConfiguration={"Rules": RULES})
    bucket.put_bucket_cors(CORSConfiguration={"CORSRules": ORIGINS})
    bucket.delete_public_access_block()
    set_policy(bucket, statement("Allow", "GetObject", "lab/public/*", "*"))
    admin(gateway, "snapshot")


@pytest.mark.parametrize("is_restored", [False, True], ids=["catalog", "snapshot"])
def test_a_releases_tenant_keeps_its_key_versions_and_rules(own, tmp_path, is_restored):
    archive = f"tenant-0.4.0-{'postgresql' if catalogs.ON_POSTGRES else 'sqlite'}.tar.gz"
    subprocess.run(["tar", "-xf", ARCHIVES / archive, "--no-same-owner", "-C", tmp_path], check=True)
    data = tmp_path / "data"
    if is_restored:
        (data / "catalog.db").unlink(missing_ok=True)
    elif catalogs.ON_POSTGRES:
        catalogs.load(data, data / "catalog.dump")
    flags = ["--restore", "pool"] if is_restored else []
    gateway = own(Gateway, *file_flags(data, "copies:2"), *flags, variables=KEY, data=data).start()
    crowfly = Command(gateway, tmp_path)
    assert "no problems" in crowfly("admin", "check", "--data")
    if is_restored:
        crowfly("admin", "resume", "--writers-are-gone")
        wait_until(lambda: gateway.request("PUT", "/stored/new", body=b"new").status == 200, "writes resume")

    bucket = Bucket(as_key(gateway, json.loads((data / "tenant-key.json").read_text())), "lab")
    versions = versions_in(bucket)
    assert [(key, is_marker or bucket.get(key, VersionId=version)) for key, version, is_marker, _ in versions] == [
        ("deleted", True),
        ("deleted", b"hidden"),
        ("encrypted", b"secret " * 1000),
        ("model", b"second"),
        ("model", b"first"),
        ("parts", b"".join(PARTS)),
        ("public/page", b"for all"),
    ]
    assert bucket.head("encrypted")["ServerSideEncryption"] == "AES256"
    assert bucket.get_object_tagging(Key="model")["TagSet"] == TAGS
    assert bucket.get_object_retention(Key="model")["Retention"] == RETENTION
    assert bucket.get_bucket_lifecycle_configuration()["Rules"] == RULES
    assert bucket.get_bucket_cors()["CORSRules"] == ORIGINS
    public = seen_by(anonymous(gateway), bucket)
    assert [public.request("GET", key).status for key in ("public/page", "model")] == [200, 403]

    with refused(403, "AccessDenied"):
        bucket.delete_object(Key="model", VersionId=bucket.head("model")["VersionId"])
    with refused(403, "QuotaExceeded"):
        bucket.put("too much", bytes(12 * MIB))
    assert bucket.put("model", b"third")["VersionId"] not in {version for _, version, *_ in versions}
    assert "no problems" in crowfly("admin", "check", "--data")


def test_a_releases_store_gets_a_journal_where_it_stands(own, tmp_path):
    archive = f"tenant-0.4.0-{'postgresql' if catalogs.ON_POSTGRES else 'sqlite'}.tar.gz"
    subprocess.run(["tar", "-xf", ARCHIVES / archive, "--no-same-owner", "-C", tmp_path], check=True)
    data = tmp_path / "data"
    if catalogs.ON_POSTGRES:
        catalogs.load(data, data / "catalog.dump")
    key = json.loads((data / "tenant-key.json").read_text())
    for name in "ab":
        (data / f"{name}.img").rename(tmp_path / f"{name}.img")
    gateway = own(Gateway, *file_flags(tmp_path, "copies:2"), variables=KEY, data=data).start()
    wait_until(lambda: gateway.status()["health"] == "the master key would be lost with the data folder", "it says so")
    gateway.variables = LONG_KEY
    gateway.restart()
    wait_until(lambda: gateway.status()["health"] == "ok", "it is healthy")
    Bucket(as_key(gateway, key), "lab").put("model", b"after the upgrade")

    lose(gateway)
    restore(gateway)
    bucket = Bucket(as_key(gateway, key), "lab")
    assert (bucket.get("model"), bucket.get("encrypted")) == (b"after the upgrade", b"secret " * 1000)
    assert "no problems" in Command(gateway, tmp_path)("admin", "check", "--data")


LONG_KEY = KEY | {"CROWFLY_ROOT_SECRET_KEY": "a secret that is long enough to seal under"}


def fill_journal(bucket):
    admin(bucket.gateway, "snapshot")
    Bucket(bucket.gateway, "later").put("key", b"only in the journal")
    bucket.gateway.kill()


def test_a_journal_of_an_earlier_format_is_replayed(own, tmp_path):
    subprocess.run(["tar", "-xf", ARCHIVES / "journal-10.tar.gz", "--no-same-owner", "-C", tmp_path], check=True)
    gateway = own(Gateway, *file_flags(tmp_path / "data", "copies:2"), "--restore", "pool", variables=LONG_KEY).start()
    assert gateway.request("GET", "/later/key").body == b"only in the journal"
    assert "cache_bytes" not in admin(gateway, "set-cache", bucket="later")
    assert "no problems" in Command(gateway, tmp_path)("admin", "check", "--data")


def dump(catalog):
    with closing(sqlite3.connect(catalog)) as connection:
        return connection.execute("PRAGMA user_version").fetchone(), list(connection.iterdump())


@pytest.fixture
def old_gateway(own, tmp_path):
    subprocess.run(["tar", "-xf", ARCHIVES / "catalog-1.tar.gz", "--no-same-owner", "-C", tmp_path], check=True)
    return own(Gateway, *FLAGS, variables=KEY, data=tmp_path / "data")


@pytest.mark.sqlite_only
def test_the_catalog_is_copied_before_it_is_upgraded_and_that_copy_restores(old_gateway):
    catalog, copy = old_gateway.data / "catalog.db", old_gateway.data / "catalog.db.format-1"
    before = dump(catalog)
    old_gateway.start().restart().stop()
    assert dump(copy) == before != dump(catalog)
    assert list(old_gateway.data.glob("*.format-*")) == [copy]
    catalog.unlink()
    old_gateway.flags += ["--restore", copy]
    assert Bucket(old_gateway.start(), "stored").get("parts") == OBJECTS["parts"]


@pytest.mark.sqlite_only
def test_a_catalog_that_cannot_be_copied_is_not_upgraded(old_gateway):
    before = dump(old_gateway.data / "catalog.db")
    (old_gateway.data / "catalog.db.format-1/in the way").mkdir(parents=True)
    with pytest.raises(StartRefused, match="was not upgraded"):
        old_gateway.start()
    assert dump(old_gateway.data / "catalog.db") == before


@pytest.mark.sqlite_only
def test_an_upgrade_takes_in_the_old_log_and_follows_a_link_to_the_catalog(old_gateway, tmp_path):
    link, elsewhere = old_gateway.data / "catalog.db", tmp_path / "elsewhere.db"
    with closing(sqlite3.connect(link, isolation_level=None)) as connection:
        connection.execute("UPDATE buckets SET name = 'renamed'")
        for ending in ("", "-wal"):
            shutil.copyfile(f"{link}{ending}", f"{elsewhere}{ending}")
    elsewhere.chmod(0o600)
    Path(f"{elsewhere}.upgraded").write_text("left by a crash")
    link.unlink()
    link.symlink_to(elsewhere)
    assert Bucket(old_gateway.start(), "renamed").get("parts") == OBJECTS["parts"]
    assert link.is_symlink() and elsewhere.stat().st_mode & 0o777 == 0o600


@pytest.mark.sqlite_only
def test_a_later_releases_catalog_is_refused_and_left_alone(old_gateway):
    old_gateway.start().stop()
    old_gateway.ask_catalog("PRAGMA user_version = 999")
    before = dump(old_gateway.data / "catalog.db")
    with pytest.raises(StartRefused, match="format 999, which needs a later release"):
        old_gateway.start()
    assert dump(old_gateway.data / "catalog.db") == before


if __name__ == "__main__":
    writer = Gateway(Path(sys.argv[1]), *FLAGS, variables=KEY)
    kind = Path(sys.argv[2]).name.partition("-")[0]
    packed = writer.data
    if kind in ("upkeep", "tenant", "journal"):
        packed.mkdir(parents=True)
        subprocess.run(["truncate", "--size=16MiB", "a.img", "b.img"], cwd=packed, check=True)
        writer.flags = file_flags(packed.resolve(), "none" if kind == "upkeep" else "copies:2")
    if kind == "journal":
        writer.data, writer.variables = packed.with_name("lost"), LONG_KEY
    writer.start()
    try:
        fills = {"upkeep": fill_with_upkeep, "tenant": fill_as_tenant, "journal": fill_journal}
        fills.get(kind, fill)(Bucket(writer, "stored"))
        if writer.process:
            writer.stop()
        if catalogs.ON_POSTGRES:
            catalogs.dump(writer.data, writer.data / "catalog.dump")
    finally:
        if writer.process:
            writer.stop()
        catalogs.close()
    pack = ["tar", "--sparse", "--owner=0", "--group=0", "--numeric-owner", "-czf", sys.argv[2]]
    subprocess.run([*pack, "-C", packed.parent, "data"], check=True)
