"""Pages of the database's own files are damaged."""

import re

import pytest

from harness import wire
from harness.command import Command
from harness.objects import random_bytes, refused
from harness.process import ROOT, wait_until
from harness.tenants import set_policy, statement

PAGE = 8192


def damage(server, database, relation, page, content):
    [[path]] = server.sql(f"SELECT pg_relation_filepath('{relation}')", database)
    server.stop()
    with (server.data / path).open("r+b") as file:
        file.seek(page * PAGE)
        file.write(content)
    server.start()


@pytest.mark.parametrize("content", [random_bytes(PAGE), bytes(PAGE)], ids=["garbled", "zeroed"])
def test_every_gateway_stops_writing_to_a_damaged_table_and_the_snapshot_restores(
    start_postgres, start_fleet, work, content
):
    server = start_postgres("fsync=off")
    database = server.new_database()
    fleet = start_fleet(2, "--lease", "1s", url=server.url(database), jbofs="a")
    fleet.bucket.put("key", b"data")
    fleet.crowfly("admin", "snapshot")
    damage(server, database, "objects", 0, content)

    for gateway, bucket in zip(fleet.gateways, fleet.buckets(), strict=True):
        wait_until(lambda gateway=gateway: "--restore pool" in gateway.log(), "the damage is noticed")
        assert "an empty database" in Command(gateway, work)("admin", "check", status=1)
        with refused(503, "ServiceUnavailable"):
            bucket.put_bucket_tagging(Tagging={"TagSet": [{"Key": "a", "Value": "b"}]})
        gateway.stop()
    restored = fleet.new_gateway("--restore", "pool", url=server.url(server.new_database())).start()
    assert restored.s3.get_object(Bucket=fleet.bucket.name, Key="key")["Body"].read() == b"data"


@pytest.mark.parametrize(
    ("table", "old", "new"),
    [
        ("bucket_settings", b"/secret/*", b"/sekret/*"),
        ("bucket_settings", None, None),
        ("objects", b"deep blue", b"deep blew"),
        ("digests", None, None),
        ("bucket_settings_pkey", b"policy", b"pokicy"),
        ("objects_in_order", b"key", b"kex"),
    ],
    ids=[
        "a byte of a policy",
        "a page of policies",
        "a byte of metadata",
        "the digests",
        "the index of policies",
        "the index of keys",
    ],
)
def test_damage_that_the_server_cannot_see_reaches_no_snapshot(start_postgres, start_fleet, work, table, old, new):
    server = start_postgres("fsync=off")
    database = server.new_database()
    fleet = start_fleet(1, "--lease", "30s", url=server.url(database), jbofs="a")
    [gateway], bucket = fleet.gateways, fleet.bucket
    bucket.put("key", b"data", Metadata={"colour": "deep blue"})
    set_policy(bucket, statement("Deny", "GetObject", f"{bucket.name}/secret/*", "*"))
    fleet.crowfly("admin", "snapshot")
    [[path]] = server.sql(f"SELECT pg_relation_filepath('{table}')", database)
    server.stop()
    content = (server.data / path).read_bytes()
    (server.data / path).write_bytes(content.replace(old, new) if old else bytes(len(content)))
    server.start()

    wait_until(lambda: "is damaged" in Command(gateway, work).fails("admin", "snapshot"), "it is noticed")
    unsigned = gateway.send(wire.Request(gateway.url, "GET", f"/{bucket.name}/key"))
    assert unsigned.status == (403 if table.startswith("objects") else 503)
    gateway.stop()
    restored = fleet.new_gateway("--restore", "pool", url=server.url(server.new_database())).start()
    assert restored.s3.head_object(Bucket=bucket.name, Key="key")["Metadata"] == {"colour": "deep blue"}
    assert "/secret/*" in restored.s3.get_bucket_policy(Bucket=bucket.name)["Policy"]


def test_a_damaged_index_that_a_write_meets_is_mended_by_reindexing(start_postgres, start_fleet):
    server = start_postgres("fsync=off")
    database = server.new_database()
    fleet = start_fleet(1, url=server.url(database), jbofs="a")
    fleet.bucket.put("key", b"data")
    [[index], *_] = server.sql(
        "SELECT indexrelid::regclass FROM pg_index WHERE indrelid = 'objects'::regclass", database
    )
    damage(server, database, index, 1, bytes(PAGE))
    wait_until(lambda: b"REINDEX" in fleet.bucket.request("PUT", "new", body=b"new").body, "it is met")
    with refused(503, "ServiceUnavailable"):
        fleet.gateways[0].s3.create_bucket(Bucket="another")
    server.sql("REINDEX SCHEMA crowfly", database)
    fleet.gateways[0].restart()
    fleet.bucket.put("new", b"new")
    assert fleet.bucket.keys() == ["key", "new"]


def test_a_row_that_was_mended_by_hand_is_accepted_once_its_digest_is_made_again(start_postgres, start_fleet, work):
    server = start_postgres("fsync=off")
    database = server.new_database()
    fleet = start_fleet(1, url=server.url(database), jbofs="a")
    [gateway] = fleet.gateways
    server.sql("UPDATE digests SET digest = 1 WHERE name = 'buckets'", database)
    assert "the table buckets does not hold" in Command(gateway, work)("admin", "check", status=1)
    [statement] = re.findall(r"`(SET search_path.*?)`", (ROOT / "docs/operating/backup.md").read_text())
    server.sql(statement.replace("TABLE", "buckets"), database)
    gateway.restart()
    fleet.bucket.put("key", b"data")


def test_a_key_that_is_current_twice_is_damage(start_fleet, postgres, work):
    fleet = start_fleet(1, jbofs="a")
    fleet.bucket.put("key", b"")
    columns = "bucket, key, size, etag, modified_at, checksum, parts, upload, attributes"
    postgres.sql(
        f"INSERT INTO objects (row, {columns}) SELECT row + 9, {columns} FROM objects", fleet.url.rsplit("/", 1)[1]
    )
    assert "rows that contradict" in Command(fleet.gateways[0], work).fails("admin", "snapshot")
