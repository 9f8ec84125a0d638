"""crowfly admin check names what is planted in a stopped gateway's catalog and on its device, and nothing else."""

import json
import re

import pytest

from harness.command import Command
from harness.direct import BLOCK, DirectClient, shards_of
from harness.objects import MIB, Bucket, random_bytes

DATA = random_bytes(MIB + 1)
FIRST_BLOB = "(SELECT id FROM blobs ORDER BY id LIMIT 1)"
FIRST_LIVE = "first_block = (SELECT min(first_block) FROM extents WHERE state = 'live')"
LAST_FREE = "first_block = (SELECT max(first_block) FROM extents WHERE state = 'free')"

DAMAGE = {
    "gap": (f"DELETE FROM extents WHERE {FIRST_LIVE}", r"blocks (\d+) to \1 of device 1 are in no extent"),
    "short": (f"UPDATE extents SET blocks = blocks - 2 WHERE {LAST_FREE}", "blocks 16126 to 16127 .* in no extent"),
    "long": (f"UPDATE extents SET blocks = blocks + 1 WHERE {LAST_FREE}", "to 16128 .* not between its labels"),
    "overlap": ("INSERT INTO extents VALUES (1, 9000, 5, 'free', x'')", "9000 to 9004 .* overlap an earlier extent"),
    "stray": ("INSERT INTO extents VALUES (7, 256, 5, 'free', x'')", "device 7 has extents, but no record"),
    "freed": (
        f"UPDATE extents SET state = 'free', owner = x'' WHERE {FIRST_LIVE}",
        r"live blob .* names blocks (\d+) to \1 of device 1, which are not recorded as its own",
    ),
    "lost blob": (f"DELETE FROM blobs WHERE id = {FIRST_BLOB}", "(?s)are live, but their owner.*which does not exist"),
    "lost retirement": ("DELETE FROM retirements", "are retired, but their owner"),
    "freed early": ("UPDATE extents SET state = 'free', owner = x'' WHERE state = 'retired'", "retired blob .* names"),
    "lost reservations": ("DELETE FROM reservations", "(?s)are reserved, but.*are quarantined, but"),
    "garbled": (f"UPDATE blobs SET placement = x'01ff' WHERE id = {FIRST_BLOB}", "placement of live .* cannot be read"),
    "count high": (f"UPDATE blobs SET refs = 3 WHERE id = {FIRST_BLOB}", "reference count of 3, but 2 piece"),
    "count low": (f"UPDATE blobs SET refs = 1 WHERE id = {FIRST_BLOB}", "reference count of 1, but 2 piece"),
}


@pytest.fixture
def direct(start_gateway):
    """With space in every state. The first blob is at block 256, and two objects share it."""
    direct = DirectClient(Bucket(start_gateway("--embedded-size", "64MiB", "--lease", "10m")))
    direct.put("first", b"data")
    direct.bucket.copy_object(Key="copy", CopySource=f"{direct.bucket.name}/first")
    direct.reserve("open", MIB)
    doubted = direct.reserve("doubted", MIB)
    doubted.record_controllers()
    doubted.release([1])
    for _ in range(2):
        direct.bucket.put("replaced", DATA)
    assert all(direct.gateway.space(state) for state in ("free", "reserved", "live", "retired", "quarantined"))
    return direct


def problems_by_the_row(direct, between_pages=lambda: None):
    problems, page = [], {"truncated": True, "cursor": {}}
    while page["truncated"]:
        page = direct.call("check", cursor=page["cursor"], max_rows=1).json()
        problems += page["problems"]
        between_pages()
    return problems


def test_a_sound_cluster_passes_though_it_changes_between_pages(direct, work):
    crowfly = Command(direct.gateway, work)
    (summary,) = crowfly.json("admin", "check", "--data")
    assert summary.pop("extents") >= 6
    assert summary == {"blobs": 2, "objects": 3, "bytes": len(DATA) + 8, "problems": 0}
    assert crowfly("admin", "check").endswith(" extents and 2 blobs: no problems\n")

    changes = [
        lambda: direct.bucket.copy_object(Key="third", CopySource=f"{direct.bucket.name}/first"),
        lambda: direct.reserve("brief", MIB).release(),
        lambda: direct.bucket.delete_object(Key="third"),
    ]
    assert problems_by_the_row(direct, lambda: changes.append(changes.pop(0)) or changes[0]()) == []
    assert direct.call("check", cursor={"stage": 9}).error == (400, "InvalidArgument")


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_to_the_catalog_is_named(direct, work, damage):
    statement, expected = DAMAGE[damage]
    direct.gateway.stop()
    assert direct.gateway.ask_catalog(statement + " RETURNING 1")
    direct.gateway.start()
    *lines, summary = Command(direct.gateway, work).json("admin", "check", status=1)
    problems = [line["problem"] for line in lines]
    assert re.search(expected, "\n".join(problems)), problems
    assert summary["problems"] == len(problems)
    assert problems_by_the_row(direct) == problems


@pytest.mark.parametrize("path", ["direct", "gateway"])
def test_each_version_whose_bytes_are_damaged_is_named(start_gateway, work, path):
    direct = DirectClient(Bucket(start_gateway()))
    bucket, crowfly = direct.bucket, Command(direct.gateway, work)
    bucket.put_bucket_versioning(VersioningConfiguration={"Status": "Enabled"})
    old = bucket.put_object(Key="a\nb", Body=random_bytes(3 * MIB))["VersionId"]
    shard = shards_of(direct.layout("a\nb"))[-1]
    bucket.put("a\nb", DATA)
    bucket.put("empty", b"")
    bucket.delete_object(Key="empty")
    direct.write_at(shard, (shard["blocks"] - 2) * BLOCK, bytes(16))

    crowfly("admin", "check")
    output, errors = crowfly.run("admin", "check", "--data", "--path", path, "--json", status=1)
    problem, summary = map(json.loads, output.splitlines())
    assert (problem["url"], problem["version_id"]) == (bucket.uri("a\nb"), old)
    assert (summary["objects"], summary["bytes"], summary["problems"]) == (2, len(DATA), 1)
    assert "found 1 problem" in errors
