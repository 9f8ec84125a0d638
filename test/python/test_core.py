"""The core, in a process that cannot import boto3 or botocore."""

import textwrap

import pytest
from comparing import crossing

from harness.objects import MIB, assert_same, random_bytes

DATA = random_bytes(9 * MIB + 5)
PRELUDE = """
import sys

sys.modules.update(boto3=None, botocore=None, s3transfer=None, urllib3=None)

import os, pickle
import pytest
import crowfly
from crowfly._core.client import Client
from crowfly._core.store import Store

bucket, s3 = sys.argv[1], Client(Store(path=sys.argv[2]))
"""


@pytest.fixture
def run_core(run_python, bucket):
    bucket.put("given", DATA)
    return lambda source, path="direct": run_python(
        bucket.gateway, PRELUDE + textwrap.dedent(source), bucket.name, path
    )


@pytest.mark.parametrize("path", ["direct", "gateway"])
def test_it_reads_and_writes(run_core, bucket, path):
    source = f"""
        data = bytearray({len(DATA)})
        assert s3.get_into(Bucket=bucket, Key="given", Buffer=data) == len(data)
        with s3.open_writer(Bucket=bucket, Key="copy", ContentType="a/b") as writer:
            writer.write(data)
        with s3.open_reader(Bucket=bucket, Key="copy") as reader:
            assert (reader.read() == data, reader.etag) == (True, writer.response["ETag"])
        assert s3.get_ranges(Bucket=bucket, Key="copy", Ranges=[(5, 3)]) == [data[5:8]]
        s3.put_many(Bucket=bucket, Objects=dict(a="1", b="2"))
        assert list(s3.get_many(Bucket=bucket, Keys=["b", "a"])) == [b"2", b"1"]
        print(*(s3.stats()[sys.argv[2] + name] for name in ("_read_bytes", "_write_bytes")))
    """
    read, written = 2 * len(DATA) + 5, len(DATA) + 2
    with crossing(bucket.gateway, 0 if path == "direct" else read + written):
        assert run_core(source, path) == f"{read} {written}\n"
    assert_same(bucket.get("copy"), DATA)
    assert (bucket.head("copy")["ContentType"], bucket.get("b")) == ("a/b", b"2")


def test_it_survives_a_pickle_and_a_fork(run_core):
    source = """
        reader = pickle.loads(pickle.dumps(s3)).open_reader(Bucket=bucket, Key="given")
        if os.fork():
            assert os.wait()[1] == 0
        print(reader.read(4).hex(), flush=True)
    """
    assert run_core(source).split() == [DATA[:4].hex()] * 2


def test_its_errors_are_the_sdks(run_core):
    run_core("""
        with pytest.raises(crowfly._native.Error) as missing:
            s3.open_reader(Bucket=bucket, Key="absent")
        with pytest.raises(crowfly._native.Error) as beyond:
            s3.get_ranges(Bucket=bucket, Key="given", Ranges=[(1 << 40, 1)])
        assert (missing.value.code, beyond.value.code) == ("NoSuchKey", "InvalidRange")
        with pytest.raises(ValueError, match="cannot honour this ACL"):
            s3.open_writer(Bucket=bucket, Key="new", ACL="private")
        del os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"]
        with pytest.raises(ValueError, match="no credentials are configured"):
            Client(Store()).open_reader(Bucket=bucket, Key="given")
        with pytest.raises(ModuleNotFoundError, match="boto3"):
            crowfly.client("s3")
    """)
