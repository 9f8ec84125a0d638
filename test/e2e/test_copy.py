from datetime import UTC, datetime, timedelta

import pytest

from harness.objects import MIB, Bucket, Upload, assert_same, checksum, etag_of, random_bytes, refused
from harness.process import wait_until


def test_a_copy_has_the_bytes_and_metadata_of_its_source(gateway, bucket):
    data, other = random_bytes(MIB + 5), Bucket(gateway)
    bucket.put("source", data, Metadata={"a": "1"}, ContentType="text/csv")
    result = other.copy_object(Key="copy", CopySource=f"{bucket.name}/source", Metadata={"ignored": "1"})
    assert result["CopyObjectResult"]["ETag"] == etag_of(data)
    reply = other.get_object(Key="copy")
    assert (reply["Metadata"], reply["ContentType"]) == ({"a": "1"}, "text/csv")
    assert_same(reply["Body"].read(), data)


def test_a_copy_onto_itself_must_change_something(bucket):
    bucket.put("key", b"data", Metadata={"a": "1"})
    with refused(400, "InvalidRequest"):
        bucket.copy_object(Key="key", CopySource=f"{bucket.name}/key")
    bucket.copy_object(Key="key", CopySource=f"{bucket.name}/key", MetadataDirective="REPLACE", Metadata={"b": "2"})
    assert (bucket.get("key"), bucket.head("key")["Metadata"]) == (b"data", {"b": "2"})


def test_a_copy_of_a_multipart_object_is_one_part(bucket):
    parts = [random_bytes(5 * MIB), b"tail"]
    bucket.put_parts("source", parts)
    bucket.copy_object(Key="copy", CopySource=f"{bucket.name}/source")
    assert_same(bucket.get("copy"), b"".join(parts))


@pytest.mark.parametrize("algorithm", ["CRC32", "SHA256"])
def test_a_copy_has_the_checksum_that_it_asks_for(bucket, algorithm):
    bucket.put("source", b"data", ChecksumAlgorithm="CRC32")
    result = bucket.copy_object(Key="copy", CopySource=f"{bucket.name}/source", ChecksumAlgorithm=algorithm)
    assert result["CopyObjectResult"][f"Checksum{algorithm}"] == checksum(algorithm, b"data")
    assert bucket.head("copy", ChecksumMode="ENABLED")[f"Checksum{algorithm}"] == checksum(algorithm, b"data")


@pytest.mark.parametrize(
    ("headers", "error"),
    [
        ({"x-amz-copy-source": "BUCKET/missing"}, (404, "NoSuchKey")),
        ({"x-amz-copy-source": "no-such-bucket/source"}, (404, "NoSuchBucket")),
        ({"x-amz-copy-source": "BUCKET"}, (400, "InvalidArgument")),
        ({"x-amz-copy-source": ""}, (400, "InvalidArgument")),
        ({"x-amz-copy-source": "BUCKET/source", "x-amz-metadata-directive": "MERGE"}, (400, "InvalidArgument")),
    ],
    ids=str,
)
def test_a_refused_copy_leaves_its_destination(bucket, headers, error):
    bucket.put("source", b"new")
    bucket.put("key", b"old")
    headers = {name: value.replace("BUCKET", bucket.name) for name, value in headers.items()}
    assert bucket.request("PUT", "key", headers=headers).error == error
    assert bucket.get("key") == b"old"


def test_a_copy_shares_blocks_and_outlives_its_source(start_gateway):
    gateway = start_gateway("--lease", "1s")
    bucket, data = Bucket(gateway), random_bytes(2 * MIB)
    bucket.put("source", data)
    live = gateway.space("live")
    bucket.copy_object(Key="copy", CopySource=f"{bucket.name}/source")
    assert gateway.space("live") == live

    bucket.delete_object(Key="source")
    assert (gateway.space("live"), gateway.space("retired")) == (live, 0)
    assert_same(bucket.get("copy"), data)
    bucket.delete_object(Key="copy")
    wait_until(lambda: gateway.space("live") + gateway.space("retired") == 0, "the blocks are free")


@pytest.mark.parametrize("as_part", [False, True], ids=["object", "part"])
def test_a_copy_source_is_decoded_once_with_a_plus_for_a_space(bucket, as_part):
    """Go's clients, such as s5cmd, encode it as they would a query."""
    spellings = {"a+b": "a b", "a%20b": "a b", "a%2Bb": "a+b", "a%2520b": "a%20b", "a%2Fb": "a/b", "a//b": "a//b"}
    spellings["a%3FversionId%3D1"] = "a?versionId=1"
    for key in spellings.values():
        bucket.put(key, key.encode())
    query = {"uploadId": Upload(bucket, "copy").id, "partNumber": 1} if as_part else {}
    for start in (f"{bucket.name}/", f"/{bucket.name}/", f"{bucket.name}%2F", f"%2F{bucket.name}%2F"):
        for spelling, key in spellings.items():
            reply = bucket.request("PUT", "copy", query=query, headers={"x-amz-copy-source": start + spelling})
            assert reply.texts("ETag") == [etag_of(key.encode())], (start + spelling, reply)


def test_replacing_metadata_drops_the_old_headers_and_keeps_the_checksum(bucket):
    bucket.put("key", b"data", CacheControl="no-cache", ContentType="text/csv", ChecksumAlgorithm="SHA1")
    bucket.copy_object(Key="key", CopySource=f"{bucket.name}/key", MetadataDirective="REPLACE", ContentLanguage="cy")
    head = bucket.head("key", ChecksumMode="ENABLED")
    assert (head.get("CacheControl"), head["ContentType"], head["ContentLanguage"]) == (
        None,
        "binary/octet-stream",
        "cy",
    )
    assert (head["ETag"], head["ChecksumSHA1"]) == (etag_of(b"data"), checksum("SHA1", b"data"))


def test_a_copy_onto_itself_may_change_only_the_checksum(bucket):
    bucket.put("key", b"data", Metadata={"a": "1"})
    bucket.copy_object(Key="key", CopySource=f"{bucket.name}/key", ChecksumAlgorithm="SHA256")
    head = bucket.head("key", ChecksumMode="ENABLED")
    assert (head["ChecksumSHA256"], head["Metadata"]) == (checksum("SHA256", b"data"), {"a": "1"})


def test_a_copy_and_its_source_change_apart(gateway, bucket):
    other = Bucket(gateway)
    bucket.put("key", b"data", Metadata={"a": "1"})
    other.copy_object(Key="key", CopySource=f"{bucket.name}/key")
    bucket.copy_object(Key="key", CopySource=f"{bucket.name}/key", MetadataDirective="REPLACE", Metadata={"a": "2"})
    bucket.put("key", b"newer")
    assert (other.get("key"), other.head("key")["Metadata"]) == (b"data", {"a": "1"})


def test_a_copy_is_dated_when_it_is_made(bucket):
    bucket.put("source", b"")
    made = bucket.head("source")["LastModified"]
    wait_until(lambda: datetime.now(UTC) > made + timedelta(seconds=1), "the next second has begun")
    result = bucket.copy_object(Key="copy", CopySource=f"{bucket.name}/source")["CopyObjectResult"]
    assert result["LastModified"] == bucket.head("copy")["LastModified"] > made


def test_a_copy_onto_itself_keeps_its_blocks(start_gateway):
    gateway = start_gateway("--lease", "1s")
    bucket, parts = Bucket(gateway), [random_bytes(5 * MIB), b"tail"]
    bucket.put_parts("key", parts)
    live = gateway.space("live")
    bucket.copy_object(Key="key", CopySource=f"{bucket.name}/key", MetadataDirective="REPLACE")
    assert (gateway.space("live"), gateway.space("retired")) == (live, 0)
    assert_same(bucket.get("key"), b"".join(parts))
