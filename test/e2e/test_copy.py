import pytest

from harness.objects import MIB, Bucket, assert_same, checksum, etag_of, random_bytes, refused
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
