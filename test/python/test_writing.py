"""Writers, on the direct path and through boto3."""

import gc
import gzip
import io
import random
from datetime import UTC, datetime

import crowfly
import numpy as np
import pytest
from botocore.exceptions import ParamValidationError

from harness.objects import KIB, MIB, assert_same, checksum, random_bytes, refused
from harness.process import wait_until

DATA = random_bytes(19 * MIB + 5)


@pytest.fixture(params=["direct", "gateway"])
def s3(request, connect, gateway):
    return connect(gateway, path=request.param)


@pytest.fixture
def untouched(bucket):
    bucket.put("key", b"old")
    yield {"Bucket": bucket.name, "Key": "key"}
    assert bucket.get("key") == b"old"
    assert "Uploads" not in bucket.list_multipart_uploads()


@pytest.mark.parametrize("size", [0, 1, MIB, 8 * MIB, len(DATA)])
def test_writes_of_any_size_from_a_reused_buffer_make_the_object(s3, bucket, size):
    dice, buffer = random.Random(size), memoryview(bytearray(9 * MIB))
    with s3.open_writer(Bucket=bucket.name, Key="key") as writer:
        while (at := writer.tell()) < size:
            count = min(size - at, dice.randrange(dice.choice([9, 100 * KIB, 2 * MIB, 9 * MIB])))
            buffer[:count] = DATA[at : at + count]
            assert writer.write(dice.choice([buffer[:count], DATA[at : at + count]])) == count
            buffer[:count] = bytes(count)
        assert bucket.keys() == []
    assert_same(bucket.get("key"), DATA[:size])
    assert writer.closed and writer.response["ETag"] == bucket.head("key")["ETag"]


def test_an_array_is_written_whole_and_in_c_order(s3, bucket):
    grid = np.arange(600, dtype=np.float64).reshape(20, 30)
    with s3.open_writer(Bucket=bucket.name, Key="key") as writer:
        assert [writer.write(source) for source in (grid, grid.T, grid[::2], grid[0, 1])] == [4800, 4800, 2400, 8]
    assert bucket.get("key") == b"".join(part.tobytes() for part in (grid, grid.T, grid[::2], grid[0, 1]))


@pytest.mark.parametrize("size", [9, len(DATA)])
def test_a_writer_takes_put_objects_arguments(s3, bucket, size):
    bucket.put_bucket_versioning(VersioningConfiguration={"Status": "Enabled"})
    bucket.put_object_lock_configuration(ObjectLockConfiguration={"ObjectLockEnabled": "Enabled"})
    attributes = {
        "ContentType": "a/b",
        "CacheControl": "no-cache",
        "ContentLanguage": "fr",
        "ContentEncoding": "br",
        "ContentDisposition": "inline",
        "Metadata": {"a": "b c"},
        "ObjectLockLegalHoldStatus": "ON",
        "ObjectLockMode": "GOVERNANCE",
        "ObjectLockRetainUntilDate": datetime(2100, 1, 2, tzinfo=UTC),
    }
    others = {"Tagging": "a=b%20c&d=", "IfNoneMatch": "*", "Expires": datetime(2099, 1, 1, tzinfo=UTC)}
    writer = s3.open_writer(Bucket=bucket.name, Key="key", ContentLength=size, **attributes, **others)
    writer.write(DATA[:size])
    response, head = writer.commit(), bucket.head("key")
    assert {name: head[name] for name in attributes} == attributes
    assert (response["VersionId"], head["ExpiresString"]) == (head["VersionId"], "Thu, 01 Jan 2099 00:00:00 GMT")
    assert bucket.get_object_tagging(Key="key")["TagSet"] == [{"Key": "a", "Value": "b c"}, {"Key": "d", "Value": ""}]


def test_an_argument_that_cannot_go_direct_takes_plain_s3_and_is_never_ignored(connect, gateway, bucket):
    s3, name = connect(gateway), {"Bucket": bucket.name, "Key": "key"}
    with s3.open_writer(**name, ChecksumAlgorithm="SHA256") as writer:
        writer.write(b"data")
    assert bucket.head("key", ChecksumMode="ENABLED")["ChecksumSHA256"] == checksum("SHA256", b"data")
    assert s3.stats()["fallbacks"]["argument:ChecksumAlgorithm"]["count"] == 1
    with pytest.raises(crowfly.NoDirectPathError, match="ChecksumAlgorithm"):
        connect(gateway, path="direct").open_writer(**name, ChecksumAlgorithm="SHA256")
    for bad in ({"Colour": "red"}, {"Metadata": {"a": 1}}, {"ContentMD5": "AA=="}):
        with pytest.raises(ParamValidationError, match=next(iter(bad))):
            s3.open_writer(**name, **bad)


@pytest.mark.parametrize(
    "wrap",
    [lambda file: file, io.BufferedWriter, lambda file: gzip.GzipFile(fileobj=file, mode="wb", compresslevel=0)],
    ids=["bare", "buffered", "gzip"],
)
@pytest.mark.parametrize("kind", [RuntimeError, KeyboardInterrupt])
def test_an_exception_commits_nothing(s3, untouched, wrap, kind):
    with pytest.raises(kind), s3.open_writer(**untouched) as writer, wrap(writer) as file:
        file.write(DATA)
        raise kind
    assert writer.closed and writer.response is None


def test_a_close_on_account_of_an_exception_commits_nothing_and_says_so(s3, untouched, caplog):
    with pytest.raises(RuntimeError), io.TextIOWrapper(s3.open_writer(**untouched)) as text:
        text.write("half")
        raise RuntimeError
    with pytest.raises(RuntimeError):
        writer = s3.open_writer(**untouched)
        try:
            raise RuntimeError
        finally:
            writer.close()
    assert caplog.text.count("key was not stored") == 2


def test_a_writer_that_is_opened_in_a_handler_commits(s3, bucket):
    try:
        raise KeyboardInterrupt
    except KeyboardInterrupt:
        with io.TextIOWrapper(s3.open_writer(Bucket=bucket.name, Key="key")) as text:
            text.write("saved")
    assert bucket.get("key") == b"saved"


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize(
    "wrap", [lambda file: file, io.BufferedWriter, io.TextIOWrapper], ids=["bare", "buffered", "text"]
)
def test_a_dropped_writer_commits_nothing_and_gives_its_space_back(s3, gateway, untouched, wrap, caplog):
    quarantined = gateway.ever_quarantined()
    writer = s3.open_writer(**untouched)
    writer.write(DATA)
    wrap(writer)
    del writer
    gc.collect()
    assert "key was not stored" in caplog.text
    assert gateway.ever_quarantined() == quarantined


def test_an_error_that_is_swallowed_comes_back_at_the_close(s3, untouched):
    with pytest.raises(ValueError, match="earlier error"), s3.open_writer(**untouched) as writer:
        writer.write(DATA)
        with pytest.raises(TypeError):
            writer.write("text")


def test_a_stated_length_must_be_met(s3, untouched):
    for size in (len(DATA) - 1, len(DATA) + 1):
        with pytest.raises(ValueError, match="size was given as"):  # noqa: SIM117
            with s3.open_writer(**untouched, ContentLength=size) as writer:
                writer.write(DATA)


def test_a_failed_condition_is_raised_by_the_close(s3, untouched):
    with refused(412, "PreconditionFailed"), s3.open_writer(**untouched, IfNoneMatch="*") as writer:
        writer.write(DATA)


def test_an_aborted_writer_takes_no_more(connect, start_gateway):
    gateway = start_gateway()
    s3 = connect(gateway, path="direct")
    s3.create_bucket(Bucket="bucket")
    reserved = gateway.space("reserved")
    with s3.open_writer(Bucket="bucket", Key="key") as writer:
        writer.write(DATA)
        assert gateway.space("reserved") > reserved
        writer.abort()
    for call in (writer.commit, lambda: writer.write(b"more")):
        with pytest.raises(ValueError, match="closed"):
            call()
    wait_until(lambda: gateway.space("reserved") == reserved, "the space is given back")
    assert (gateway.ever_quarantined(), s3.list_objects_v2(Bucket="bucket")["KeyCount"]) == (0, 0)


def test_a_direct_write_is_told_when_it_expires(connect, gateway, bucket):
    rule = {"ID": "old", "Status": "Enabled", "Filter": {}, "Expiration": {"Days": 3}}
    bucket.put_bucket_lifecycle_configuration(LifecycleConfiguration={"Rules": [rule]})
    response = connect(gateway, path="direct").put_object(Bucket=bucket.name, Key="key", Body=b"data")
    assert response["Expiration"] == bucket.head("key")["Expiration"]
