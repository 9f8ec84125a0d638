"""Cache buckets: their size, the order of eviction, and what they refuse."""

import random
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.batches import batch_in
from harness.caches import described, new_cache
from harness.command import Command
from harness.direct import DirectClient, reserving
from harness.objects import KIB, MIB, Bucket, Upload, assert_same, random_bytes, refused
from harness.pool import PATHS
from harness.process import wait_until
from harness.tenants import admin, call, new_key, new_tenant, usage
from harness.versions import set_versioning


@pytest.mark.parametrize("path", PATHS)
def test_under_ten_times_its_size_it_keeps_what_is_read_and_leaves_no_dead_space(start_cluster, work, path):
    bucket, _ = start_cluster("--lease", "1s")
    gateway, crowfly, size = bucket.gateway, Command(bucket.gateway, work), 6 * MIB
    assert crowfly.json("admin", "cache", bucket.uri(), "--size", "6MiB")[0]["cache_bytes"] == size
    hot = {f"hot{n}": random_bytes(MIB // 2 + n, seed=n) for n in range(3)}
    for key, data in hot.items():
        bucket.put(key, data)
    for n in range(8):
        (work / f"cold{n}").write_bytes(bytes(10 * KIB if n else 3 * MIB))
    for turn in range(20):
        crowfly("cp", "-r", ".", bucket.uri(f"{turn}/"), "--path", path)
        assert_same(crowfly.run("cat", *map(bucket.uri, hot), "--path", path)[0], b"".join(hot.values()))
        assert 4 * MIB < described(bucket)["bytes"] <= size
    held = described(bucket)
    assert held["objects"] == len(bucket.keys()) == 3 + 20 * 8 - held["evictions"]
    wait_until(lambda: gateway.space("retired", "quarantined") == 0, "the evicted space is free")
    assert (
        gateway.space("live") <= held["bytes"] + 8 * KIB * held["objects"] + 3.5 * gateway.status()["snapshot"]["bytes"]
    )
    assert gateway.status()["health"] == "ok"
    assert "no problems" in crowfly("admin", "check", "--data")


def test_it_evicts_as_a_model_of_lru_does(gateway):
    bucket, model, chance = new_cache(gateway, 12 * KIB), OrderedDict(), random.Random(1)
    direct = DirectClient(bucket)
    reads = [
        lambda key: bucket.request("GET", key).status == 200,
        lambda key: bucket.request("HEAD", key).status == 200,
        lambda key: direct.ask(key).status == 200,
        lambda key: bool(batch_in(direct.call("batch", bucket=bucket.name, keys=[key]))["objects"][0]["etag"]),
    ]
    for _ in range(150):
        key, size = f"key{chance.randrange(9)}", chance.randrange(1, 4 * KIB)
        if chance.randrange(10) == 0:
            bucket.delete_object(Key=key)
            model.pop(key, None)
        else:
            chance.choice([direct.put, bucket.put])(key, bytes(size))
            model[key] = size
            model.move_to_end(key)
        while sum(model.values()) > 12 * KIB:
            model.popitem(last=False)
        key = f"key{chance.randrange(9)}"
        assert chance.choice(reads)(key) == (key in model)
        if key in model:
            model.move_to_end(key)
        assert bucket.keys() == sorted(model)
    assert described(bucket)["evictions"] > 20


def test_reads_are_stored_together_and_outlive_a_restart(start_gateway):
    gateway = start_gateway("--lease", "1s")
    bucket = new_cache(gateway, 3)
    for key in "abc":
        bucket.put(key, b"x")

    def records():
        gateway.stop()
        [(last,)] = gateway.ask_catalog("SELECT max(number) FROM changes")
        gateway.start()
        return last

    before = records()
    for _ in range(300):
        assert bucket.request("GET", "a").status == 200
    assert records() - before < 30
    bucket.put("d", b"x")
    assert bucket.keys() == ["a", "c", "d"]


def test_a_layout_from_a_cache_is_not_renewed_so_that_its_reader_is_seen_again(gateway, bucket):
    for one, is_dropped in ((new_cache(gateway, MIB), True), (bucket, False)):
        one.put("key", b"x")
        direct = DirectClient(one)
        assert direct.renew(direct.layout("key")).get("drop", False) == is_dropped


def test_what_is_read_by_way_of_a_listing_is_kept_too(gateway, start_mount):
    bucket = new_cache(gateway, 30)
    for n in range(20):
        bucket.put(f"hot/{n:02}", b"x")
    [listed, *_] = batch_in(DirectClient(bucket).call("list", bucket=bucket.name))["objects"]
    assert (listed["key"], listed["pieces"]) == ("hot/00", None)
    bucket.put("cold", bytes(10))
    assert [file.read_bytes() for file in sorted((start_mount(bucket).path / "hot").iterdir())] == [b"x"] * 20
    bucket.put("new", bytes(10))
    assert bucket.keys() == [*(f"hot/{n:02}" for n in range(20)), "new"]


def test_a_reader_of_an_evicted_object_still_gets_its_bytes(gateway):
    bucket, data = new_cache(gateway, MIB), random_bytes(MIB)
    bucket.put("old", data)
    direct = DirectClient(bucket)
    layout = direct.layout("old")
    for n in range(3):
        bucket.put(f"new{n}", bytes(MIB))
    assert bucket.keys() == ["new2"]
    assert_same(direct.read(layout), data)


def test_copies_renames_appends_and_uploads_make_their_own_room(gateway, bucket, crowfly):
    cache = new_cache(gateway, 12 * MIB)
    bucket.put("source", random_bytes(4 * MIB))
    for key in "abc":
        cache.copy_object(Key=key, CopySource=f"{bucket.name}/source")
    cache.rename_object(Key="renamed", RenameSource=f"{cache.name}/a")
    assert cache.request("PUT", "c", body=b"more", headers={"x-amz-write-offset-bytes": str(4 * MIB)}).status == 200
    assert cache.keys() == ["c", "renamed"]
    cache.put_parts("parts", [bytes(5 * MIB), b"end"])
    assert cache.keys() == ["c", "parts"]
    bucket.copy_object(Key="kept", CopySource=f"{cache.name}/parts")
    abandoned = Upload(cache, "abandoned")
    abandoned.put(1, bytes(5 * MIB))
    cache.put("whole", bytes(12 * MIB))
    assert (cache.keys(), cache.list_multipart_uploads().get("Uploads")) == (["whole"], None)
    assert (bucket.get("source"), bucket.get("kept")) == (random_bytes(4 * MIB), bytes(5 * MIB) + b"end")
    assert "no problems" in crowfly("admin", "check")


def test_one_write_can_evict_more_than_a_transaction_holds_and_so_can_a_lower_size(start_gateway, work):
    gateway = start_gateway("--lease", "1s")
    bucket, crowfly, count = new_cache(gateway, 5000), Command(gateway, work), 5000
    for n in range(count):
        (work / f"{n:04}").write_bytes(b"x")
    crowfly("cp", "-r", ".", bucket.uri())
    bucket.put("large", bytes(2400))
    assert 2500 < described(bucket)["objects"] <= 2601
    admin(gateway, "set-cache", bucket=bucket.name, size_bytes=2400)
    wait_until(lambda: bucket.keys() == ["large"], "it is trimmed")
    assert "no problems" in crowfly("admin", "check")


def test_writers_at_once_keep_within_its_size(gateway, crowfly):
    bucket = new_cache(gateway, 200 * KIB)

    def write(n):
        bucket.put(f"key{n}", bytes(n * 97 % (20 * KIB)))
        return described(bucket)["bytes"]

    with ThreadPoolExecutor(8) as threads:
        assert 180 * KIB < max(threads.map(write, range(200))) <= 200 * KIB
    assert "no problems" in crowfly("admin", "check")


def test_what_is_larger_than_the_cache_is_refused_and_evicts_nothing(gateway, bucket, crowfly, work):
    cache, large = new_cache(gateway, 6 * MIB), bytes(6 * MIB + 1)
    cache.put("kept", b"x")
    bucket.put("large", large)
    (work / "large").write_bytes(large)
    with refused(400, "EntityTooLarge"):
        cache.put("large", large)
    with refused(400, "EntityTooLarge"):
        cache.copy_object(Key="large", CopySource=f"{bucket.name}/large")
    for source, feed in (("large", b""), ("-", large)):
        errors = crowfly.fails("cp", source, cache.uri("large"), "--path", "direct", feed=feed)
        assert f"is a cache of {6 * MIB} bytes" in errors
    upload = Upload(cache, "large")
    upload.put(1, bytes(5 * MIB))
    with refused(400, "EntityTooLarge"):
        upload.put(2, bytes(2 * MIB))
    assert cache.keys() == ["kept"]


def test_only_an_unused_bucket_becomes_a_cache_or_stops_being_one(gateway, crowfly):
    holding, versioned, uploading, reserved = (Bucket(gateway) for _ in range(4))
    holding.put("empty", b"")
    set_versioning(versioned, "Suspended")
    Upload(uploading, "key")
    blob = admin(gateway, "reserve", **reserving(reserved, "key", 1))["blob"]
    gateway.s3.create_bucket(Bucket=f"{holding.name}-locked", ObjectLockEnabledForBucket=True)
    for name, cause in (
        (holding.name, "holds objects"),
        (versioned.name, "versioning"),
        (uploading.name, "multipart uploads"),
        (reserved.name, "being written to"),
        (f"{holding.name}-locked", "object lock"),
        ("no-such-bucket", "does not exist"),
    ):
        assert cause in crowfly.fails("admin", "cache", f"s3://{name}", "--size", "1GiB")
    admin(gateway, "release", blob=blob, in_doubt=[])
    assert "at least 1 byte" in crowfly.fails("admin", "cache", reserved.uri(), "--size", "0")
    assert crowfly("admin", "cache", reserved.uri()).split()[-1] == "no"
    assert "1.0 GiB, 0 evicted" in crowfly("admin", "cache", reserved.uri(), "--size", "1GiB")

    reserved.put("key", b"x")
    for status in ("Enabled", "Suspended"):
        with refused(409, "InvalidBucketState"):
            set_versioning(reserved, status)
    with refused(409, "InvalidBucketState"):
        reserved.put_object_lock_configuration(ObjectLockConfiguration={"ObjectLockEnabled": "Enabled"})
    assert "holds objects" in crowfly.fails("admin", "cache", reserved.uri(), "--size", "off")
    reserved.delete_object(Key="key")
    crowfly("admin", "cache", reserved.uri(), "--size", "off")
    set_versioning(reserved, "Enabled")


def test_only_an_admin_over_its_tenant_makes_one(gateway):
    boss = new_key(gateway, admin=True)
    bucket = Bucket(boss)
    for other in (new_key(gateway, boss.tenant), new_key(gateway, admin=True)):
        assert call(other, "set-cache", bucket=bucket.name, size_bytes=MIB).error == (403, "AccessDenied")
    assert admin(boss, "set-cache", bucket=bucket.name, size_bytes=MIB)["cache_bytes"] == MIB


@pytest.mark.parametrize("quota", [{"quota_bytes": 400 * KIB}, {"quota_objects": 4}], ids=["bytes", "objects"])
def test_a_cache_keeps_within_its_tenants_quota_and_gives_that_up_to_ordinary_buckets(gateway, quota):
    tenant, data = new_tenant(gateway, **quota), bytes(100 * KIB)
    key = new_key(gateway, tenant, direct="write")
    cache, bucket, others = new_cache(gateway, 100 * MIB, owner=key), Bucket(key), new_cache(gateway, MIB)
    others.put("key", data)
    for n in range(10):
        (DirectClient(cache).put if n % 2 else cache.put)(f"cached{n}", data)
    assert cache.keys() == [f"cached{n}" for n in range(6, 10)]
    for n in range(4):
        (DirectClient(bucket).put if n % 2 else bucket.put)(f"key{n}", data)
        assert (len(cache.keys()), usage(gateway, tenant)) == (3 - n, (400 * KIB, 4))
    for one in (bucket, cache):
        with refused(403, "QuotaExceeded"):
            one.put("more", b"x")
    assert (len(bucket.keys()), others.keys()) == (4, ["key"])


def test_a_write_that_its_quota_can_never_hold_evicts_nothing(gateway):
    parent = new_tenant(gateway, quota_bytes=30)
    first, second = (new_key(gateway, new_tenant(gateway, parent)) for _ in range(2))
    cache, rival, bucket = new_cache(gateway, MIB, owner=first), new_cache(gateway, MIB, owner=second), Bucket(second)
    cache.put("key", bytes(20))
    for one, size in ((cache, 31), (bucket, 31), (rival, 11)):
        with refused(403, "QuotaExceeded"):
            one.put("large", bytes(size))
    assert cache.keys() == ["key"]
    bucket.put("large", bytes(30))
    assert cache.keys() == []
