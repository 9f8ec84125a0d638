"""Where the file system's copies go, and that they keep their encryption."""

from pathlib import Path

import pytest
from crowfly.fsspec import CrowflyFileSystem

from harness.objects import MIB, Bucket, random_bytes

MANAGED = {"ServerSideEncryption": "AES256"}


@pytest.fixture
def bucket(tls_gateway):
    return Bucket(tls_gateway)


@pytest.fixture
def fs(connect, tls_gateway):
    return CrowflyFileSystem(client=connect(tls_gateway), skip_instance_cache=True)


@pytest.mark.parametrize("size", [5, 5 * MIB + 1], ids=["whole", "in parts"])
def test_a_move_asks_for_encryption_if_its_source_has_it(fs, bucket, monkeypatch, size):
    monkeypatch.setattr("crowfly.fsspec._names._LARGEST_COPY_BYTES", 5 * MIB)
    asked = {}

    def note(params, **_):
        asked[params["Key"]] = params.get("ServerSideEncryption")

    for operation in ("CopyObject", "CreateMultipartUpload"):
        fs.client.meta.events.register(f"provide-client-params.s3.{operation}", note)
    bucket.put("a/secret", random_bytes(size), **MANAGED)
    bucket.put("a/plain", random_bytes(size))
    fs.mv(f"{bucket.name}/a", f"{bucket.name}/b", recursive=True)
    assert asked == {"b/secret": "AES256", "b/plain": None}
    assert {key: bucket.head(key).get("ServerSideEncryption") for key in bucket.keys()} == asked
    assert bucket.get("b/secret") == random_bytes(size)


def test_a_copy_takes_a_customers_key_in_place_of_the_servers(fs, bucket):
    own = {"SSECustomerAlgorithm": "AES256", "SSECustomerKey": "thirty-two bytes of its own key."}
    bucket.put("a", b"data", **MANAGED)
    fs.cp_file(f"{bucket.name}/a", f"{bucket.name}/b", **own)
    assert bucket.get("b", **own) == b"data"


def test_an_append_keeps_the_encryption(fs, bucket):
    bucket.put("log", b"secret", **MANAGED)
    with fs.open(f"{bucket.name}/log", "ab") as file:
        file.write(b" and more")
    assert (bucket.get("log"), bucket.head("log").get("ServerSideEncryption")) == (b"secret and more", "AES256")


def test_both_schemes_name_the_same_objects(fs, bucket):
    fs.pipe(f"s3://{bucket.name}/x/http://a", b"data")
    fs.cp(f"s3://{bucket.name}/x", f"crowfly://{bucket.name}/y", recursive=True)
    assert fs.glob(f"s3://{bucket.name}/*") == [f"{bucket.name}/x", f"{bucket.name}/y"]
    assert bucket.keys() == ["x/http://a", "y/http://a"]


def test_a_url_is_never_taken_for_a_local_path_or_a_bucket(fs, bucket, work, monkeypatch):
    monkeypatch.chdir(work)
    bucket.put("x/a", b"data")
    for local in ("crowfly://b/y", "s3://b/y", "gs://b/y", Path("s3://b/y")):
        with pytest.raises(ValueError, match="where a local path is needed"):
            fs.get(f"{bucket.name}/x", local, recursive=True)
        with pytest.raises(ValueError, match="where a local path is needed"):
            fs.get_file(f"{bucket.name}/x/", local)
        with pytest.raises(ValueError, match="where a local path is needed"):
            fs.put_file(local, f"{bucket.name}/z")
    with pytest.raises(ValueError, match="is not of the form crowfly://"):
        fs.mv(f"{bucket.name}/x/a", "gs://b/y")
    assert (list(work.iterdir()), bucket.keys()) == ([], ["x/a"])
