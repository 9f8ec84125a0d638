"""crowfly mv, and what it may remove."""

import os

import pytest

from harness.command import Command, files_in
from harness.objects import MIB, Bucket, assert_same, random_bytes
from harness.other_server import other_server

TREE = {f"d/{n}": bytes(n) for n in range(10)} | {"a b/é": b"odd", "large": random_bytes(9 * MIB)}


def test_a_file_moves_up_across_and_down(crowfly, bucket, work):
    data = random_bytes(2 * MIB)
    (work / "file").write_bytes(data)
    assert crowfly.json("mv", "file", bucket.uri("p/"), "--dry-run")[0]["action"] == "would move"
    crowfly("mv", "file", bucket.uri("p/"), "--metadata", "a=b", "--sse")
    assert (files_in(work), bucket.keys()) == ({}, ["p/file"])
    bucket.put_object_tagging(Key="p/file", Tagging={"TagSet": [{"Key": "x", "Value": "1"}]})
    bucket.put("renamed", b"replaced")
    [moved] = crowfly.json("mv", bucket.uri("p/file"), bucket.uri("renamed"))
    head = bucket.head("renamed")
    assert (moved["action"], bucket.keys()) == ("move", ["renamed"])
    assert (head["Metadata"], head["ServerSideEncryption"]) == ({"a": "b"}, "AES256")
    assert bucket.get_object_tagging(Key="renamed")["TagSet"] == [{"Key": "x", "Value": "1"}]
    crowfly("mv", bucket.uri("renamed"), "back")
    assert (list(files_in(work)), bucket.keys()) == (["back"], [])
    assert_same((work / "back").read_bytes(), data)


def test_a_tree_moves_but_for_what_is_excluded(crowfly, bucket, work):
    for name, data in (TREE | {"d/busy.open": b"stays"}).items():
        (work / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (work / "in" / name).write_bytes(data)
    crowfly("mv", "-r", "in", bucket.uri("up"), "--exclude", "*.open")
    assert files_in(work) == {"in/d/busy.open": b"stays"}
    bucket.put("up/vacant/", b"")
    bucket.put("upper", b"not in the folder")
    crowfly("mv", "-r", bucket.uri("up"), bucket.uri("across"))
    crowfly("mv", "-r", bucket.uri("across"), "out")
    assert (files_in(work / "out"), (work / "out/vacant").is_dir(), bucket.keys()) == (TREE, True, ["upper"])


@pytest.mark.parametrize("command", ["cp", "mv"])
def test_a_tree_keeps_a_customers_key(tls_gateway, work, command):
    bucket, crowfly = Bucket(tls_gateway), Command(tls_gateway, work)
    for name, data in TREE.items():
        (work / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (work / "in" / name).write_bytes(data)
    (work / "one").write_bytes(random_bytes(32, seed=1))
    (work / "two").write_bytes(random_bytes(32, seed=2))
    crowfly(command, "-r", "in", bucket.uri("a"), "--sse-c-key-file", "one")
    crowfly.fails("cat", bucket.uri("a/d/1"))
    crowfly(command, "-r", bucket.uri("a"), bucket.uri("b"), "--sse-c-source-key-file=one", "--sse-c-key-file=two")
    crowfly(command, "-r", bucket.uri("b"), "out", "--sse-c-key-file", "two")
    assert files_in(work / "out") == TREE


@pytest.mark.parametrize("host", [None, "localhost"], ids=["one name", "two names"])
def test_nothing_moves_onto_or_into_itself(crowfly, bucket, gateway, host):
    bucket.put("a/b/key", b"only copy")
    keys = {"CROWFLY_SOURCE_ACCESS_KEY_ID": gateway.access_key, "CROWFLY_SOURCE_SECRET_ACCESS_KEY": gateway.secret_key}
    crowfly.environment |= keys
    flags = ["--source-endpoint-url", f"http://{host}:{gateway.port}"] if host else []
    for source, destination in [("a/b/key", "a/b/key"), ("a/b/key", "a/b/")]:
        assert "overlap" in crowfly.fails("mv", bucket.uri(source), bucket.uri(destination), *flags, status=2)
    for source, destination in [("", ""), ("a", "a/"), ("a", "a/b"), ("a/b", "a")]:
        assert "overlap" in crowfly.fails("mv", "-r", bucket.uri(source), bucket.uri(destination), *flags, status=2)
    assert bucket.keys() == ["a/b/key"] and "Uploads" not in bucket.list_multipart_uploads()


def test_an_original_stays_if_it_changes_or_its_copy_is_wrong(crowfly, bucket, work):
    names = ["damaged", "moved", "rewritten"]
    (work / "in").mkdir()
    for name in names:
        (work / "in" / name).write_bytes(b"old")
        bucket.put(name, b"old")
    bucket.put("described", b"old")

    def rewrite_file(method, key):
        if (method, key) == ("GET", "rewritten"):
            times = (work / "in" / key).stat()
            (work / "in" / key).write_bytes(b"new")
            os.utime(work / "in" / key, ns=(times.st_atime_ns, times.st_mtime_ns))

    def rewrite_object(method, key):
        if method == "GET" and key in ("rewritten", "described"):
            bucket.put(key, b"new" if key == "rewritten" else b"old", Metadata={"a": "b"})

    with other_server(crowfly, {}) as server:
        server.sent = lambda key, data: b"odd" if key == "damaged" else data
        for source, server.before in [("in", rewrite_file), (bucket.uri(), rewrite_object)]:
            assert "changed after it was copied" in crowfly.fails(
                "mv", "-r", source, "s3://old", *server.as_destination
            )
    assert files_in(work / "in") == {"damaged": b"old", "rewritten": b"new"}
    assert bucket.keys() == ["damaged", "described", "rewritten"]


def test_an_original_stays_if_it_changes_on_a_server_that_ignores_conditions(crowfly, work):
    with other_server(crowfly, {"key": b"old"}) as server:

        def rewrite(method, key):
            if (work / "key").exists():
                server.objects["key"] = b"new"

        server.before = rewrite
        assert "changed after it was copied" in crowfly.fails("mv", "s3://old/key", ".", *server.as_source)
        assert server.objects == {"key": b"new"}


def test_a_key_that_cannot_be_a_file_stays(crowfly, bucket, work):
    for key in ("both", "both/below", "a//b"):
        assert bucket.request("PUT", key, body=key.encode()).status == 200
    crowfly.fails("mv", "-r", bucket.uri(), "out")
    assert len(bucket.keys()) == 2 and sorted([*bucket.keys(), *files_in(work / "out")]) == [
        "a//b",
        "both",
        "both/below",
    ]


def test_nothing_is_removed_through_a_link(crowfly, bucket, work):
    for folder in ("in", "outside"):
        (work / folder).mkdir()
    (work / "outside/file").write_bytes(b"data")
    (work / "in/file-link").symlink_to("../outside/file")
    (work / "in/folder-link").symlink_to("../outside")
    assert "not removed" in crowfly.fails("mv", "-r", "in", bucket.uri())
    assert bucket.keys() == ["file-link", "folder-link/file"]
    assert os.listdir(work / "in") == ["folder-link"] and files_in(work / "outside") == {"file": b"data"}
