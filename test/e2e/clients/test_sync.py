"""The tools that keep a folder and a bucket alike."""

import pytest

from harness.clients import CONDA, Rclone, copying_nothing
from harness.command import Command
from harness.objects import Bucket, refused
from harness.tree import (
    EMPTY_FOLDERS,
    FILES,
    LARGE,
    assert_bucket_holds,
    assert_folder_holds,
    empty_folders_in,
    write_files,
)


def test_a_tree_is_synced_changed_fetched_and_removed(tool, bucket, tree, work):
    gateway, uri = bucket.gateway, bucket.uri("a tree/")
    tool.sync(tree, uri)
    assert_bucket_holds(bucket, "a tree/", FILES)
    assert bucket.head(f"a tree/{LARGE}", PartNumber=1)["PartsCount"] > 1
    with copying_nothing(gateway):
        tool.sync(tree, uri)

    changes = {"a+b": b"longer than it was", "new é": b"new"}
    write_files(tree, changes)
    (tree / "100%").unlink()
    files = {name: data for name, data in (FILES | changes).items() if name != "100%"}
    before = gateway.payload_bytes()
    tool.sync(tree, uri)
    assert gateway.payload_bytes() - before == sum(map(len, changes.values()))

    tool.sync(uri, work)
    assert_folder_holds(work, files)
    with copying_nothing(gateway):
        Command(gateway, tree.parent)("cp", "--path", "direct", "-r", uri, "direct")
    assert_folder_holds(tree.parent / "direct", files)

    tool.remove_bucket(bucket.uri())
    with refused(404):
        bucket.head_bucket()


def test_rclone_checks_by_hash_and_finds_a_changed_byte(rclone, bucket, tree):
    rclone("copy", tree, bucket.uri())
    errors = rclone.run("check", tree, bucket.uri())[1]
    assert f" {len(FILES)} matching files" in errors and "could not be checked" not in errors
    bucket.put("a+b", b"a plum")
    assert rclone("check", "--differ", "-", tree, bucket.uri(), succeeds=False) == "a+b\n"


def test_rclone_copies_in_parts_and_changes_a_date_in_place(rclone, bucket, tree):
    other = Bucket(bucket.gateway)
    rclone("copy", tree, bucket.uri())
    before = bucket.gateway.payload_bytes()
    rclone("move", "--s3-copy-cutoff", "5M", bucket.uri(), other.uri())
    rclone("touch", "--timestamp", "2020-02-03T04:05:06", other.uri(LARGE))
    assert bucket.gateway.payload_bytes() == before
    assert rclone("lsf", "--format", "t", other.uri(LARGE)) == "2020-02-03 04:05:06\n"
    assert bucket.keys() == []
    assert_bucket_holds(other, "", FILES)


@pytest.mark.current_cli
def test_rclone_keeps_empty_folders_as_markers(client, bucket, tree, work):
    rclone, flags = client(Rclone, CONDA / "rclone"), ["--s3-directory-markers", "--create-empty-src-dirs"]
    rclone("sync", *flags, tree, bucket.uri())
    assert {f"{name}/" for name in EMPTY_FOLDERS} <= set(bucket.keys())
    rclone("sync", *flags, bucket.uri(), work)
    assert_folder_holds(work, FILES)
    assert empty_folders_in(work) == EMPTY_FOLDERS
