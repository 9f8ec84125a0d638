"""put_many."""

import asyncio

import crowfly.aio
import pytest
from botocore.exceptions import ParamValidationError

from harness.objects import KIB, MIB, random_bytes


@pytest.fixture(params=["auto", "direct", "gateway"])
def s3(request, connect, gateway):
    return connect(gateway, path=request.param)


def stored(bucket, key):
    return bucket.get_object(Key=key)["Body"].read()


def test_each_object_is_stored_with_the_common_arguments(s3, bucket):
    sizes = [0, 1, 4 * KIB, 110 * KIB, MIB, MIB + 1, 5, 6, 7, 8, 33 * MIB]
    bodies = {f'é "{size}"/+%': random_bytes(size, size) for size in sizes}
    replies = s3.put_many(Bucket=bucket.name, Objects=bodies, ContentType="text/csv", Metadata={"a": "1"})
    for (key, body), reply in zip(bodies.items(), replies, strict=True):
        found = bucket.get_object(Key=key, ChecksumMode="ENABLED")
        assert (reply, found["ContentType"], found["Metadata"]) == ({"ETag": found["ETag"]}, "text/csv", {"a": "1"})
        assert found["Body"].read() == body
    totals = s3.stats()
    assert totals["direct_write_bytes"] + totals["gateway_write_bytes"] == sum(sizes)
    assert s3.put_many(Bucket=bucket.name, Objects=[]) == []


def test_a_thousand_objects_take_three_requests(connect, gateway, bucket):
    s3 = connect(gateway)
    s3.put_many(Bucket=bucket.name, Objects=((f"warm{n}", b"x") for n in range(8)))
    before = s3.stats()["requests"]
    s3.put_many(Bucket=bucket.name, Objects=((f"{n}", b"%d" % n) for n in range(2000)))
    assert (s3.stats()["requests"] - before, s3.stats()["gateway_write_bytes"]) == (6, 0)
    assert list(s3.get_many(Bucket=bucket.name, Keys=map(str, range(2000)))) == [b"%d" % n for n in range(2000)]


@pytest.mark.parametrize("size", [10, MIB + 1])
def test_a_generator_may_reuse_its_buffer(s3, bucket, size):
    def objects():
        buffer = bytearray(size)
        for number in range(9):
            buffer[0] = number
            yield str(number), buffer

    s3.put_many(Bucket=bucket.name, Objects=objects())
    assert [stored(bucket, str(number))[0] for number in range(9)] == list(range(9))


def test_a_repeated_key_gets_its_versions_in_order(s3, bucket):
    bucket.put_bucket_versioning(VersioningConfiguration={"Status": "Enabled"})
    objects = [(key, key.encode() + turn) for turn in (b"1", b"2") for key in "abcdefgh"]
    replies = s3.put_many(Bucket=bucket.name, Objects=objects)
    for (key, body), reply in zip(objects, replies, strict=True):
        assert bucket.get_object(Key=key, VersionId=reply["VersionId"])["Body"].read() == body
    assert stored(bucket, "a") == b"a2"


def test_bad_input_is_named(s3, bucket):
    for arguments, error, text in [
        ({"Objects": ["ab"]}, TypeError, "pairs, not strs"),
        ({"Objects": {"": b""}}, ValueError, "Key is empty"),
        ({"Objects": {"a": 5}}, TypeError, "'a': .* not int"),
        ({"Objects": {"a": b""}, "IfNoneMatch": "*"}, TypeError, "takes no IfNoneMatch"),
        ({"Objects": {"a": b""}, "Colour": "red"}, ParamValidationError, "Colour"),
    ]:
        with pytest.raises(error, match=text):
            s3.put_many(Bucket=bucket.name, **arguments)
    with pytest.raises(s3.exceptions.NoSuchBucket):
        s3.put_many(Bucket="no-such-bucket", Objects=dict.fromkeys("abcdefghi", b"x"))
    assert bucket.list_objects_v2()["KeyCount"] == 0


def test_with_asyncio(connect, gateway, bucket):
    async def work():
        async with crowfly.aio.Client(lambda: connect(gateway), 2) as s3:
            await s3.put_many(Bucket=bucket.name, Objects={"a": "first"})
            async with s3.open_reader(Bucket=bucket.name, Key="a") as reader:
                return await reader.prefetch(1, 4), await reader.read()

    assert asyncio.run(work()) == (4, b"first")
