"""What crowfly sync may replace at the destination, and how it stores an encrypted original."""

import hashlib
import json

import pytest

from harness.command import Command
from harness.objects import MIB, Bucket, assert_same, random_bytes
from harness.other_server import other_server
from harness.versions import set_versioning

MANAGED = {"ServerSideEncryption": "AES256"}
OWN = {"SSECustomerAlgorithm": "AES256", "SSECustomerKey": "thirty-two bytes of its own key."}
SIZES = pytest.mark.parametrize("size", [100, MIB + 1], ids=["small", "large"])


class Folder:
    def __init__(self, path):
        self.path, self.url = path, path.name
        path.mkdir()

    def put(self, name, data):
        (self.path / name).write_bytes(data)


@pytest.fixture(params=["folder", "bucket"])
def source(request, work, gateway):
    if request.param == "folder":
        return Folder(work / "in")
    bucket = Bucket(gateway)
    bucket.url = bucket.uri()
    return bucket


def kept_by(crowfly, *arguments):
    """The keys that a sync names as kept."""
    errors = [json.loads(line) for line in crowfly.fails("sync", *arguments, "--json").splitlines()]
    assert all(error["code"] == "DestinationChanged" and "--overwrite" in error["error"] for error in errors), errors
    return sorted(error["error"].split(": ")[0].split("/", 3)[3] for error in errors)


@SIZES
def test_a_rewritten_object_is_kept_and_named_while_changed_originals_are_copied(crowfly, bucket, source, size):
    for name in ("both", "changed", "rewritten", "same"):
        source.put(name, random_bytes(size))
    crowfly("sync", source.url, bucket.uri())
    for name in ("both", "changed"):
        source.put(name, random_bytes(size + 1))
    for name in ("both", "rewritten"):
        bucket.put(name, random_bytes(size, seed=1))
    bucket.put("same", random_bytes(size))

    for flags in (["--dry-run"], [], ["--checksum"]):
        assert kept_by(crowfly, source.url, bucket.uri(), *flags) == ["both", "rewritten"]
    assert_same(bucket.get("changed"), random_bytes(size + 1))
    for name in ("both", "rewritten"):
        assert_same(bucket.get(name), random_bytes(size, seed=1))

    assert crowfly.json("sync", source.url, bucket.uri(), "--overwrite")[-1]["copied"] == 2
    assert_same(bucket.get("rewritten"), random_bytes(size))
    assert crowfly.json("sync", source.url, bucket.uri())[-1]["up_to_date"] == 4


def test_every_way_of_rewriting_an_object_is_noticed(crowfly, bucket, source, work):
    set_versioning(bucket, "Enabled")
    names = ["copied over", "from elsewhere", "marked", "rolled back"]
    for name in [*names, "other"]:
        source.put(name, name.encode())
    crowfly("sync", source.url, bucket.uri())
    first = bucket.head("rolled back")["VersionId"]
    source.put("rolled back", b"second")
    crowfly("sync", source.url, bucket.uri())

    crowfly("cp", bucket.uri("other"), bucket.uri("copied over"))
    crowfly("cp", bucket.uri("rolled back"), bucket.uri("rolled back"), "--version-id", first)
    Folder(work / "elsewhere").put("from elsewhere", b"newer")
    crowfly("sync", "elsewhere", bucket.uri(), "--overwrite")
    mark = bucket.head("marked")["ResponseMetadata"]["HTTPHeaders"]["x-crowfly-origin"]
    assert bucket.request("PUT", "marked", body=b"other bytes", headers={"x-crowfly-origin": mark}).status == 200

    assert kept_by(crowfly, source.url, bucket.uri()) == names
    assert [bucket.get(name) for name in names] == [b"other", b"newer", b"other bytes", b"rolled back"]


def test_a_copy_is_syncs_own_under_any_spelling_of_its_folder(crowfly, bucket, work):
    (work / "in/sub").mkdir(parents=True)
    for size, (folder, prefix) in enumerate([("in", ""), (f"{work}/in/", ""), ("./in/sub", "sub")]):
        (work / "in/sub/file").write_bytes(bytes(size))
        crowfly("sync", folder, bucket.uri(prefix))
        assert bucket.get("sub/file") == bytes(size)


def test_a_copy_that_release_0_4_0_made_is_up_to_date_or_kept(crowfly, bucket, work):
    folder = Folder(work / "in")
    for name in ("changed", "same"):
        folder.put(name, b"old")
        version = f"3 {(folder.path / name).stat().st_mtime_ns}  {name}"
        mark = {"x-crowfly-origin": hashlib.sha256(version.encode()).hexdigest()[:32]}
        assert bucket.request("PUT", name, body=b"old", headers=mark).status == 200
    folder.put("changed", b"newer")
    assert kept_by(crowfly, "in", bucket.uri()) == ["changed"]
    copy, summary = crowfly.json("sync", "in", bucket.uri(), "--overwrite")
    assert (copy["destination"], summary["up_to_date"], bucket.get("changed")) == (bucket.uri("changed"), 1, b"newer")


def test_an_object_under_a_customers_key_is_kept(tls_gateway, work):
    bucket, crowfly = Bucket(tls_gateway), Command(tls_gateway, work)
    Folder(work / "in").put("key", b"old")
    bucket.put("key", b"new", **OWN)
    assert kept_by(crowfly, "in", bucket.uri(), "--dry-run") == kept_by(crowfly, "in", bucket.uri()) == ["key"]
    assert bucket.get("key", **OWN) == b"new"
    crowfly("sync", "in", bucket.uri(), "--overwrite")
    assert (bucket.get("key"), bucket.head("key")["ServerSideEncryption"]) == (b"old", "AES256")


@pytest.mark.parametrize(("size", "count"), [(100, 3), (100, 10), (MIB + 1, 2)], ids=["few", "batch", "large"])
def test_an_object_that_is_written_while_it_is_being_copied_is_kept(crowfly, bucket, size, count):
    def write_first(method, key):
        if (method, key) == ("GET", "0"):
            bucket.put(key, b"newer")

    objects = {}
    with other_server(crowfly, objects) as server:
        server.before = write_first
        for seed in (1, 2):  # Into an empty bucket, and then over sync's own copies.
            objects |= {str(n): random_bytes(size, seed) for n in range(count)}
            assert kept_by(crowfly, "s3://old", bucket.uri(), *server.as_source) == ["0"]
            assert all(bucket.get(key) == data for key, data in (objects | {"0": b"newer"}).items())
            crowfly("sync", "s3://old", bucket.uri(), *server.as_source, "--overwrite")
            assert_same(bucket.get("0"), objects["0"])


def test_the_same_bucket_and_key_on_another_server_is_another_original(crowfly, bucket):
    with other_server(crowfly, {"key": b"first"}) as first, other_server(crowfly, {"key": b"other"}) as second:
        crowfly("sync", "s3://old", bucket.uri(), *first.as_source)
        assert kept_by(crowfly, "s3://old", bucket.uri(), *second.as_source) == ["key"]
    assert bucket.get("key") == b"first"


def encryption_in(bucket):
    return {key: bucket.head(key).get("ServerSideEncryption") for key in bucket.keys()}


@pytest.mark.parametrize("tls", [False, True], ids=["http", "https"])
def test_an_encrypted_original_never_reaches_a_device_in_the_clear(start_gateway, work, tls):
    gateway = start_gateway("--embedded-size", "64MiB", tls=tls)
    source, bucket, crowfly = Bucket(gateway), Bucket(gateway), Command(gateway, work)
    secret = b"plaintext that must never reach a device. "
    for n in range(9):
        source.put(f"plain {n}", b"public")
        source.put(f"secret {n}", secret, **MANAGED)
    source.put("secret, large", secret * 50_000, **MANAGED)
    copies = crowfly.json("sync", source.uri(), bucket.uri())[:-1]
    assert encryption_in(bucket) == encryption_in(source)
    assert_same(bucket.get("secret, large"), secret * 50_000)
    assert not tls or {copy["path"] for copy in copies} == {"direct"}
    stored = gateway.device_file.read_bytes()
    assert (b"public" in stored, secret in stored) == (True, False)


@pytest.mark.parametrize("scheme", ["AES256", "aws:kms"])
def test_another_servers_encryption_becomes_sse_s3(crowfly, bucket, scheme):
    objects = {"large": random_bytes(MIB + 1), "small": b"data"}
    with other_server(crowfly, objects) as server:
        server.headers["x-amz-server-side-encryption"] = scheme
        crowfly("sync", "s3://old", bucket.uri(), *server.as_source)
    assert encryption_in(bucket) == dict.fromkeys(objects, "AES256")


def test_checksum_encrypts_an_earlier_copy_that_is_in_the_clear(crowfly, bucket):
    with other_server(crowfly, {"key": b"data"}) as server:
        crowfly("sync", "s3://old", bucket.uri(), *server.as_source)
        server.headers["x-amz-server-side-encryption"] = "AES256"
        crowfly("sync", "s3://old", bucket.uri(), *server.as_source, "--checksum")
    assert encryption_in(bucket) == {"key": "AES256"}
