"""The drop-in client against an S3 server that is not Crowfly, and with Debian's older boto3."""

import asyncio
import importlib.util
import io
import os
import subprocess
from pathlib import Path

import boto3
import crowfly
import crowfly.aio
import pytest
from botocore.exceptions import EndpointConnectionError
from comparing import Pair, arguments_for, comparable, crossing, fallbacks, outcome
from test_put_object import in_parts

from harness.objects import MIB, random_bytes

DATA = random_bytes(9 * MIB)


@pytest.fixture
def elsewhere(gateway, other_server):
    """A client's arguments."""
    return arguments_for(gateway) | {"endpoint_url": other_server.url}


def test_against_another_server_every_call_is_boto3s(elsewhere, bucket, work):
    names, file = {"Bucket": bucket.name, "Key": "k"}, work / "file"
    file.write_bytes(DATA)
    theirs, ours, strict = (
        boto3.client("s3", **elsewhere),
        *(crowfly.client("s3", **elsewhere, path=path) for path in ("auto", "direct")),
    )
    calls = [
        lambda s3: s3.put_object(**names, Body=DATA),
        lambda s3: s3.get_object(**names, Range="bytes=-9"),
        lambda s3: s3.get_object(**names | {"Key": "absent"}),
        lambda s3: in_parts(s3, names, [DATA], {}, {}),
        lambda s3: (s3.upload_fileobj(io.BytesIO(DATA), **names), bucket.head("k")["ETag"]),
        lambda s3: (s3.upload_file(file, **names), bucket.head("k")["ETag"]),
        lambda s3: (s3.download_file(**names, Filename=file), file.read_bytes()),
        lambda s3: s3.download_fileobj(**names | {"Key": "absent"}, Fileobj=io.BytesIO()),
    ]
    for call in calls:
        assert outcome(call, ours) == outcome(call, theirs)
        assert outcome(call, strict)[0] is crowfly.NoDirectPathError
    assert comparable(file.read_bytes()) == comparable(bucket.get("k")) == comparable(DATA)
    assert fallbacks(ours) == {"not_crowfly": len(calls)}
    assert (ours.stats()["gateway_read_bytes"], ours.stats()["gateway_write_bytes"]) == (len(DATA) + 9, 4 * len(DATA))


def test_asyncio_against_another_server(elsewhere, bucket):
    async def main():
        async with crowfly.aio.client("s3", **elsewhere) as s3:
            async with s3.open_writer(Bucket=bucket.name, Key="k") as writer:
                await writer.write(DATA)
            return await (await s3.get_object(Bucket=bucket.name, Key="k"))["Body"].read()

    assert comparable(asyncio.run(main())) == comparable(DATA)


def test_an_endpoint_that_is_gone_gives_boto3s_error(start_gateway, monkeypatch):
    monkeypatch.setenv("CROWFLY_RESTART_WAIT_S", "1")
    pair = Pair(start_gateway())
    pair.ours.put_object(**pair.names, Body=DATA)
    pair.gateway.stop()
    for s3 in (pair.boto, pair.ours, pair.new()):
        assert outcome(lambda s3: s3.get_object(**pair.names), s3)[0] is EndpointConnectionError
        assert outcome(lambda s3: s3.put_object(**pair.names, Body=DATA), s3)[0] is EndpointConnectionError


def test_debians_boto3(bucket, tmp_path):
    for package in ("crowfly", "nanobind_backend"):
        (tmp_path / package).symlink_to(os.path.dirname(importlib.util.find_spec(package).origin))
    environment = bucket.gateway.client_environment() | {"PYTHONPATH": str(tmp_path)}
    command = ["/usr/bin/python3", Path(__file__).with_name("drop_in_tour.py"), bucket.name]
    with crossing(bucket.gateway, len(b"small")):
        subprocess.run(command, env=environment, cwd=tmp_path, check=True)
    assert bucket.keys() == ["k", "parts", "small"]
