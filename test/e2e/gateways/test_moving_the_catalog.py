"""Catalogs between SQLite and PostgreSQL."""

import sqlite3
from contextlib import closing

import pytest

from harness.command import Command
from harness.database_relay import COMMITTED
from harness.fleet import ROOT_KEY
from harness.gateway import Gateway
from harness.objects import MIB, Bucket, Upload, assert_same, random_bytes
from harness.process import ROOT, StartRefused, wait_until
from harness.recovery import leave_behind
from harness.tenants import admin, as_key, new_tenant, seen_by
from postgres import PASSWORD

DATA = random_bytes(5 * MIB)
KEYS = ["B", "a", "a b", "a/b", "z'; DROP TABLE objects; --", "é", "\U0001f426"]


def fill(gateway):
    key = admin(gateway, "create-key", tenant=new_tenant(gateway, quota_bytes=1 << 30))
    bucket = Bucket(as_key(gateway, key))
    bucket.put_bucket_versioning(VersioningConfiguration={"Status": "Enabled"})
    for name in KEYS:
        bucket.put(name, name.encode(), Tagging="a=b", ServerSideEncryption="AES256")
    bucket.put_parts("a", [DATA, b"end"])
    bucket.delete_object(Key="gone")
    upload = Upload(bucket, "unfinished")
    return key, bucket, upload, upload.put(1, DATA)


def listing(bucket):
    listed = bucket.list_object_versions()
    return listed["Versions"], listed["DeleteMarkers"], bucket.list_multipart_uploads()["Uploads"]


def test_a_catalog_moves_to_postgresql_with_all_that_it_holds(start_fleet, own, work):
    fleet = start_fleet(0, "--lease", "1s")
    old = own(Gateway, *fleet.flags, variables=ROOT_KEY).start()
    key, bucket, upload, part = fill(old)
    deleted = Bucket(old)
    deleted.delete_bucket()
    before, live = listing(bucket), old.space("live")

    (moved,) = Command(old, work).json("admin", "move-catalog", fleet.url)
    assert moved["objects"] == len(KEYS) + 1 and moved["rows"] > 30
    assert old.wait() == 0
    assert PASSWORD not in old.log() + (old.data / "audit.log").read_text() + str(moved)
    with pytest.raises(StartRefused, match="the catalog has moved to postgresql://127.0.0.1"):
        old.start()

    old.flags += ["--catalog", fleet.url]
    fleet.gateways = [old.start(), fleet.new_gateway().start()]
    upload.bucket = there = seen_by(as_key(fleet.gateways[1], key), bucket)
    assert listing(there) == before and there.keys() == KEYS and old.space("live") == live
    assert_same(there.get("a"), DATA + b"end")
    assert there.get("é") == "é".encode()
    upload.complete([part])
    fleet.assert_sound()
    assert "in PostgreSQL already" in Command(old, work).fails("admin", "move-catalog", fleet.url)

    # The devices now show that the file is out of date, even to a gateway that is not told so.
    for gateway in fleet.gateways[1:]:
        gateway.restart()
    leave_behind(old)
    old.stop()
    (old.data / "catalog.moved").unlink()
    del old.flags[-2:]
    with pytest.raises(StartRefused, match="the catalog is stale"):
        old.start()


def test_a_move_that_fails_leaves_the_gateway_serving(start_fleet, start_gateway, postgres, work):
    used = start_fleet(1, jbofs="a")
    gateway = start_gateway()
    bucket, crowfly = Bucket(gateway), Command(gateway, work)
    bucket.put("key", b"data")
    empty = postgres.url(postgres.new_database())
    assert "already holds a catalog" in crowfly.fails("admin", "move-catalog", used.url)
    assert "URL is postgresql://" in crowfly.fails("admin", "move-catalog", "catalog.db")
    assert "authentication failed" in crowfly.fails("admin", "move-catalog", empty.replace(PASSWORD, "wrong"))
    bucket.put("later", b"data")

    gateway.stop()
    gateway.flags = ["--catalog", empty]
    with pytest.raises(StartRefused, match="admin move-catalog"):
        gateway.start()
    gateway.flags = []
    gateway.ask_catalog("UPDATE blobs SET refs = 2")
    assert "fails its check: blob" in Command(gateway.start(), work).fails("admin", "move-catalog", empty)
    assert postgres.sql("SELECT count(*) FROM objects", empty.rsplit("/", 1)[1]) == [["0"]]
    assert bucket.keys() == ["key", "later"]


@pytest.mark.parametrize(("source", "into"), [("pool", "postgresql"), ("backup", "sqlite")])
def test_a_lost_database_is_restored(start_fleet, postgres, own, work, source, into):
    fleet = start_fleet(2, "--lease", "1s")
    key, bucket, _, _ = fill(fleet.gateways[0])
    before = listing(bucket)
    Command(next(one for one in fleet.gateways if one is not fleet.leader()), work)("admin", "snapshot")
    fleet.crowfly("admin", "backup", "backup")
    for gateway in fleet.gateways:
        gateway.kill()

    catalog = ["--catalog", postgres.url(postgres.new_database())] if into == "postgresql" else []
    restore = ["--restore", "pool" if source == "pool" else work / "backup"]
    gateway = own(Gateway, *fleet.flags, *catalog, *restore, variables=ROOT_KEY).start()
    there = seen_by(as_key(gateway, key), bucket)
    assert listing(there) == before
    assert_same(there.get("a"), DATA + b"end")
    Command(gateway, work)("admin", "resume", "--writers-are-gone")
    wait_until(lambda: there.request("PUT", "new", body=b"new").status == 200, "a lease has passed")
    assert "no problems" in Command(gateway, work)("admin", "check")


def test_both_schemas_have_the_same_columns(start_fleet, postgres):
    fleet = start_fleet(1, jbofs="a")
    theirs = postgres.sql(
        "SELECT table_name, column_name, data_type FROM information_schema.columns WHERE table_schema = 'crowfly' "
        "AND table_name NOT IN ('sharing', 'gateways', 'arenas', 'digests')",
        fleet.url.rsplit("/", 1)[1],
    )
    with closing(sqlite3.connect(":memory:")) as catalog:
        for migration in sorted(ROOT.glob("schema/*.sql")):
            catalog.executescript(migration.read_text())
        ours = catalog.execute(
            "SELECT t.name, c.name, iif(c.type = 'INTEGER', 'bigint', 'bytea') FROM sqlite_schema t, "
            "pragma_table_info(t.name) c WHERE t.type = 'table' AND t.name != 'sqlite_sequence'"
        ).fetchall()
    assert sorted(map(tuple, theirs)) == sorted(ours)


def test_a_move_whose_commit_is_in_doubt_stops_the_gateway(relay, start_gateway, postgres, work):
    gateway = start_gateway()
    bucket, database = Bucket(gateway), postgres.new_database()
    relay.watch(b"TRUNCATE gateways", lose=COMMITTED)
    assert "may or may not" in Command(gateway, work).fails("admin", "move-catalog", relay.url(database))
    assert gateway.wait() == 1

    gateway.start()
    bucket.put("later", b"data")
    gateway.kill()
    gateway.flags = ["--catalog", postgres.url(database)]
    with pytest.raises(StartRefused, match="the catalog is stale"):
        gateway.start()
