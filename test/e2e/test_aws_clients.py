"""Unmodified clients, old and new. Debian's send Content-MD5; current ones send checksums, often in trailers."""

import json
import os
import ssl
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest

from harness.clients import CURRENT_AWS
from harness.objects import MIB, Bucket, assert_same, checksum, random_bytes

CURRENT = pytest.param(CURRENT_AWS, id="conda-forge", marks=pytest.mark.current_cli)
DEBIAN = pytest.param("/usr/bin/aws", id="debian")
LARGE = random_bytes(17 * MIB + 5)


def run(gateway, *command, stdin=b"", succeeds=True):
    done = subprocess.run(command, env=gateway.client_environment(), input=stdin, capture_output=True)
    assert (done.returncode == 0) == succeeds, done.stderr.decode()
    return done.stdout if succeeds else done.stderr


@pytest.fixture(params=[DEBIAN, CURRENT])
def cli(request):
    return request.param


@pytest.fixture
def aws(cli, either_gateway):
    return lambda *words, **options: run(either_gateway, cli, "--endpoint-url", either_gateway.url, *words, **options)


def contents(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_the_cli_syncs_a_folder_there_and_back(aws, either_gateway, tmp_path):
    files = {"empty": b"", "a b+c%41.txt": b"text", "deep/er/日本": b"deep", "model.bin": LARGE}
    for name, data in files.items():
        (tmp_path / "up" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "up" / name).write_bytes(data)
        os.utime(tmp_path / "up" / name, (1e9, 1e9))
    uri = Bucket(either_gateway).uri().rstrip("/") + "-cli"
    aws("s3", "mb", uri)
    aws("s3", "sync", tmp_path / "up", uri)
    assert aws("s3", "sync", tmp_path / "up", uri) == b""
    aws("s3", "sync", uri, tmp_path / "down")
    assert {name: checksum("MD5", data) for name, data in contents(tmp_path / "down").items()} == {
        name: checksum("MD5", data) for name, data in files.items()
    }
    aws("s3", "rb", "--force", uri)
    assert b"NoSuchBucket" in aws("s3", "ls", uri, succeeds=False)


def test_the_cli_streams_moves_and_presigns(aws, either_gateway):
    bucket = Bucket(either_gateway)
    aws("s3", "cp", "-", bucket.uri("streamed"), "--metadata", "a=1", stdin=LARGE)
    aws("s3", "mv", bucket.uri("streamed"), bucket.uri("dir/moved é"))
    assert (bucket.keys(), bucket.head("dir/moved é")["Metadata"]) == (["dir/moved é"], {"a": "1"})
    assert aws("s3", "ls", bucket.uri()).split() == [b"PRE", b"dir/"]
    assert_same(aws("s3", "cp", bucket.uri("dir/moved é"), "-"), LARGE)

    trust = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=either_gateway.certificate))
    url = aws("s3", "presign", bucket.uri("dir/moved é")).decode().strip()
    with urllib.request.build_opener(urllib.request.ProxyHandler({}), trust).open(url) as reply:
        assert_same(reply.read(), LARGE)


def test_the_cli_copies_small_objects_between_keys(aws, either_gateway):
    bucket = Bucket(either_gateway)
    bucket.put("from/small", b"data", Metadata={"a": "1"})
    aws("s3", "cp", bucket.uri("from/small"), bucket.uri("bare"), "--copy-props", "none")
    aws("s3", "mv", "--recursive", bucket.uri("from/"), bucket.uri("to/"))
    assert bucket.keys() == ["bare", "to/small"]
    assert (bucket.get("to/small"), bucket.head("to/small")["Metadata"]) == (b"data", {"a": "1"})


@pytest.mark.parametrize("cli", [CURRENT])
def test_the_current_cli_stores_its_default_checksum_and_others(aws, either_gateway, tmp_path):
    bucket, file = Bucket(either_gateway), tmp_path / "file"
    file.write_bytes(LARGE)
    aws("s3", "cp", file, bucket.uri("default"))
    head = aws("s3api", "head-object", "--bucket", bucket.name, "--key", "default", "--checksum-mode", "ENABLED")
    assert json.loads(head)["ChecksumCRC64NVME"] == checksum("CRC64NVME", LARGE)
    for algorithm in ("CRC32C", "SHA256"):
        aws("s3", "cp", file, bucket.uri(algorithm), "--checksum-algorithm", algorithm)
        assert bucket.head(algorithm, ChecksumMode="ENABLED")[f"Checksum{algorithm}"]
        assert_same(aws("s3", "cp", bucket.uri(algorithm), "-", "--checksum-mode", "ENABLED"), LARGE)


@pytest.mark.parametrize("python", ["/usr/bin/python3", sys.executable], ids=["debian", "current"])
def test_boto3s_transfers_and_resources_work(either_gateway, python):
    bucket = Bucket(either_gateway)
    run(either_gateway, python, Path(__file__).with_name("boto3_tour.py"), f"{bucket.name}-tour", bucket.name)
    assert_same(bucket.get("copy"), bytes(range(251)) * 70_000)
