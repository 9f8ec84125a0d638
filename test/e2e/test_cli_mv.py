"""crowfly mv, and what it may remove."""

import os
import posixpath
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest

from harness.command import Command, files_in
from harness.objects import MIB, Bucket, assert_same, random_bytes
from harness.other_server import other_server
from harness.process import wait_until
from harness.relays import relays_to
from harness.tenants import new_key, policy, statement
from harness.versions import set_versioning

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


def requests_of(gateway):
    operations = ["RenameObjects", "CopyObject", "DeleteObject"]
    return [gateway.metric("crowfly_gateway_requests_total", operation=name) for name in operations]


def await_requests(gateway, renames, copies, deletes):
    wait_until(lambda: requests_of(gateway) == [renames, copies, deletes], "just those requests are counted")


def test_within_a_bucket_objects_are_renamed_in_batches(start_gateway, work):
    bucket = Bucket(gateway := start_gateway())
    crowfly, objects = Command(gateway, work), TREE | {f"many/{n}": b"x" for n in range(100)}
    set_versioning(bucket, "Enabled")
    for name, data in (objects | {"stays.open": b""}).items():
        bucket.put(f"a/{name}", data)
    crowfly("mv", "-r", bucket.uri("a"), bucket.uri("b"), "--dry-run")
    moved = crowfly.json("mv", "-r", bucket.uri("a"), bucket.uri("b"), "--exclude", "*.open")
    assert sorted(one["source"] for one in moved) == sorted(bucket.uri(f"a/{name}") for name in objects)
    assert bucket.keys() == sorted(["a/stays.open", *(f"b/{name}" for name in objects)])
    await_requests(gateway, renames=2, copies=0, deletes=0)

    before = bucket.head("b/large")
    [one] = crowfly.json("mv", bucket.uri("b/large"), bucket.uri("c/"))
    assert (one["action"], one["etag"], one["source_version_id"]) == ("move", before["ETag"], before["VersionId"])
    assert_same(bucket.get("c/large", VersionId=one["version_id"]), TREE["large"])
    await_requests(gateway, renames=3, copies=0, deletes=0)


def test_what_a_rename_would_not_do_is_done_by_a_copy(start_gateway, work):
    bucket, other = Bucket(gateway := start_gateway()), Bucket(gateway)
    crowfly = Command(gateway, work)
    bucket.put("first", b"data")
    crowfly("mv", bucket.uri("first"), bucket.uri("typed"), "--content-type", "text/x")
    crowfly("mv", bucket.uri("typed"), bucket.uri("secret"), "--sse")
    crowfly("mv", bucket.uri("secret"), other.uri("a/secret"))
    await_requests(gateway, renames=0, copies=3, deletes=3)

    other.put("a/plain", b"data")
    rule = {"ApplyServerSideEncryptionByDefault": {"SSEAlgorithm": "AES256"}}
    other.put_bucket_encryption(ServerSideEncryptionConfiguration={"Rules": [rule]})
    crowfly("mv", "-r", other.uri("a"), other.uri("b"))
    await_requests(gateway, renames=1, copies=4, deletes=4)
    assert {key: other.head(key)["ServerSideEncryption"] for key in other.keys()} == dict.fromkeys(
        ["b/plain", "b/secret"], "AES256"
    )
    assert (bucket.keys(), other.head("b/secret")["ContentType"]) == ([], "text/x")


def test_one_refusal_keeps_no_other_object_from_being_renamed(start_gateway, work):
    bucket = Bucket(owner := new_key(gateway := start_gateway()))
    for name in "xyz":
        bucket.put(f"a/{name}", b"data")
    rules = policy(statement("Allow", "*"), statement("Deny", "PutObject", f"{bucket.name}/b/y"))
    crowfly = Command(new_key(gateway, owner.tenant, policy=rules), work)
    [error] = crowfly.fails("mv", "-r", bucket.uri("a"), bucket.uri("b")).splitlines()
    assert "b/y: AccessDenied" in error and bucket.keys() == ["a/y", "b/x", "b/z"]
    await_requests(gateway, renames=4, copies=1, deletes=0)


@contextmanager
def before_renames(gateway, work, edit):
    """A command whose renames pass through `edit` on their way."""
    with relays_to(gateway, 1) as (relay,):
        relay.edit = lambda data: edit(data) if data.startswith(b"POST /_crowfly/v1/rename ") else data
        yield Command(gateway, work, AWS_ENDPOINT_URL=relay.url)


def test_an_object_that_changes_just_before_its_rename_stays(gateway, bucket, work):
    bucket.put("a", b"old")
    with before_renames(gateway, work, lambda data: bucket.put("a", b"new") and data) as crowfly:
        assert "changed meanwhile" in crowfly.fails("mv", bucket.uri("a"), bucket.uri("b"))
    assert (bucket.keys(), bucket.get("a")) == (["a"], b"new")


def test_a_gateway_that_cannot_rename_is_asked_once(gateway, bucket, work):
    for name in "xyz":
        bucket.put(f"a/{name}", b"data")
    asked = []

    def as_unknown_route(data):
        asked.append(data)
        return bytes(gateway.signed("POST", "/_crowfly/v1/unknown", headers={"connection": "close"}))

    with before_renames(gateway, work, as_unknown_route) as crowfly:
        crowfly("mv", "-r", bucket.uri("a"), bucket.uri("b"))
    assert (bucket.keys(), len(asked)) == (["b/x", "b/y", "b/z"], 1)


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
    for operands in ([bucket.uri("a/d/1"), bucket.uri("k")], ["-r", bucket.uri("a/d"), bucket.uri("b")]):
        assert "give --sse-c-source-key-file" in crowfly.fails(command, *operands, "--sse-c-key-file", "one")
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


@pytest.mark.parametrize("jobs", ["1", "8"])
def test_links_move_before_what_they_lead_to(crowfly, bucket, work, jobs):
    (work / "in/real").mkdir(parents=True)
    (work / "in/real/file").write_bytes(b"data")
    (work / "in/current").symlink_to("real")
    links = {"real/link": "file", "a": "current/link", "m": "a", "z": "m", "b": "z", "y": "real/file"}
    for name, target in links.items():
        (work / "in" / name).symlink_to(target)
    errors = crowfly.fails("mv", "-r", "in", bucket.uri(), "-j", jobs).splitlines()
    assert len(errors) == 2 and all("in/current/" in error and "not removed" in error for error in errors), errors
    assert bucket.keys() == sorted([*links, "current/file", "current/link", "real/file"])
    assert sorted(os.listdir(work / "in")) == ["current", "real"] and os.listdir(work / "in/real") == []


@pytest.mark.parametrize("command", ["cp", "mv"])
def test_a_folders_name_gets_a_hint(crowfly, bucket, command):
    bucket.put("folder/key", b"data")
    for destination in (bucket.uri("other"), "file"):
        assert "add --recursive" in crowfly.fails(command, bucket.uri("folder"), destination)


def test_an_object_keeps_its_storage_class_where_the_server_has_it(crowfly, bucket, gateway):
    for name, size in [("small", 1), ("large", 2 * MIB)]:
        bucket.put(f"a/{name}", bytes(size), StorageClass="STANDARD_IA", Metadata={"a": "b"}, ContentType="text/x")
    crowfly("mv", "-r", bucket.uri("a"), bucket.uri("b"))
    keys = {"CROWFLY_SOURCE_ACCESS_KEY_ID": gateway.access_key, "CROWFLY_SOURCE_SECRET_ACCESS_KEY": gateway.secret_key}
    crowfly.environment |= keys
    crowfly("mv", "-r", bucket.uri("b"), bucket.uri("c"), "--source-endpoint-url", gateway.url)
    for head in map(bucket.head, ["c/small", "c/large"]):
        assert (head["StorageClass"], head["Metadata"], head["ContentType"]) == ("STANDARD_IA", {"a": "b"}, "text/x")
    assert crowfly.json("stat", bucket.uri("c/small"))[0]["storage_class"] == "STANDARD_IA"
    with other_server(crowfly, {"key": b"data"}) as server:
        _, notes = crowfly.run("mv", bucket.uri("c/small"), "s3://old", *server.as_destination)
        assert "no storage class STANDARD_IA" in notes
        server.headers["x-amz-storage-class"] = "GLACIER"
        assert "no storage class GLACIER" in crowfly.run("mv", "s3://old/key", bucket.uri(), *server.as_source)[1]
    assert bucket.get("key") == b"data"


def test_a_locked_object_stays(crowfly, bucket, work):
    set_versioning(bucket, "Enabled")
    bucket.put_object_lock_configuration(ObjectLockConfiguration={"ObjectLockEnabled": "Enabled"})
    until = datetime.now(UTC) + timedelta(days=1)
    bucket.put("a/held", b"data", ObjectLockLegalHoldStatus="ON")
    bucket.put("a/retained", b"data", ObjectLockMode="GOVERNANCE", ObjectLockRetainUntilDate=until)
    bucket.put("a/free", b"data", ObjectLockLegalHoldStatus="OFF")
    for rest in ([bucket.uri("b"), "--dry-run"], [bucket.uri("b")], ["out"]):
        assert crowfly.fails("mv", "-r", bucket.uri("a"), *rest).count("legal hold or a retention") == 2
    assert (bucket.keys(), files_in(work)) == (["a/held", "a/retained", "b/free"], {})


UNCLEAN = ["/k", "./k", "d/../k", "d//k", "d\\k", "k/."]


def as_path(key):
    return key and posixpath.normpath(key.replace("\\", "/")).lstrip("/")


@pytest.mark.parametrize("command", [["mv", "-r"], ["sync", "--delete", "--overwrite"]], ids=["mv", "sync"])
def test_a_name_that_the_server_would_change_is_refused(crowfly, bucket, command):
    for key in [*UNCLEAN, "k"]:
        assert bucket.request("PUT", key, body=key.encode()).status == 200
    with other_server(crowfly, {"d/k": b"theirs"}) as server:
        server.stored_as = as_path
        errors = crowfly.fails(*command, bucket.uri(), "s3://old", *server.as_destination)
        assert errors.count("exactly this name") == len(UNCLEAN)
        assert server.objects == {"d/k": b"theirs", "k": b"k"} and set(bucket.keys()) >= set(UNCLEAN)


def test_any_name_moves_to_a_server_that_keeps_it(crowfly, bucket):
    objects = {key: key.encode() for key in [*UNCLEAN, "k", "k/beneath"]}
    for key, data in objects.items():
        assert bucket.request("PUT", key, body=data).status == 200
    with other_server(crowfly, {}) as server:
        crowfly("mv", "-r", bucket.uri(), "s3://old", *server.as_destination)
        assert (server.objects, bucket.keys()) == (objects, [])


def test_an_original_stays_if_the_server_changes_its_name_in_some_other_way(crowfly, bucket):
    for key in ("New", "Taken"):
        bucket.put(key, b"ours")
    with other_server(crowfly, {"taken": b"theirs"}) as server:
        server.stored_as = str.lower
        crowfly.fails("mv", "-r", bucket.uri(), "s3://old", *server.as_destination)
        assert (server.objects["taken"], bucket.keys()) == (b"theirs", ["New", "Taken"])
        server.stored_as = as_path
        assert "for another key" in crowfly.fails("mv", "s3://old//taken", bucket.uri(), *server.as_source)
