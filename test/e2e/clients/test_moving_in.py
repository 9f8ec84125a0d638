"""crowfly sync, from a real MinIO."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor

import boto3
import pytest
from botocore.config import Config

import servers
from harness.command import Command
from harness.objects import MIB, Bucket, assert_same, random_bytes
from harness.process import PATIENCE_S
from harness.versions import set_versioning, versions_in

pytestmark = pytest.mark.current_cli

SIZES = [0, 1, 70_000, 300_000, 2 * MIB + 1, 2 * MIB + 2]
OBJECTS = {f"set/{n % 7}/sample {n} é+%": random_bytes(SIZES[n % len(SIZES)], seed=n) for n in range(300)}
PARTS = [random_bytes(size) for size in (6 * MIB, 5 * MIB + 1, 12)]
HEADERS = {"ContentType": "text/x-sample", "CacheControl": "max-age=7", "ContentEncoding": "gzip"}


@pytest.fixture
def minio(tmp_path):
    with servers.peer("minio", tmp_path / "minio") as server:
        keys = {"aws_access_key_id": servers.ACCESS_KEY, "aws_secret_access_key": servers.SECRET_KEY}
        s3 = boto3.client("s3", endpoint_url=server.url, region_name="us-east-1", config=Config(proxies={}), **keys)

        def put(key):
            details = {"Metadata": {"size": str(len(OBJECTS[key]))}, "Tagging": "split=train&note=a%20b", **HEADERS}
            s3.put_object(Bucket=servers.BUCKET, Key=key, Body=OBJECTS[key], **details)

        with ThreadPoolExecutor(8) as threads:
            list(threads.map(put, OBJECTS))
        names = {"Bucket": servers.BUCKET, "Key": "set/parts"}
        names["UploadId"] = s3.create_multipart_upload(**names)["UploadId"]
        parts = [
            {"PartNumber": n, "ETag": s3.upload_part(**names, PartNumber=n, Body=part)["ETag"]}
            for n, part in enumerate(PARTS, 1)
        ]
        s3.complete_multipart_upload(**names, MultipartUpload={"Parts": parts})
        yield server


def test_a_sync_that_is_killed_resumes_on_two_nodes_and_copies_nothing_twice(minio, start_gateway, work):
    gateway = start_gateway(tls=True)
    bucket, crowfly = Bucket(gateway), Command(gateway, work)
    set_versioning(bucket, "Enabled")  # So that a second copy would show.
    (gateway.folder / ".aws").mkdir()
    (gateway.folder / ".aws/credentials").write_text(
        f"[old]\naws_access_key_id = {servers.ACCESS_KEY}\naws_secret_access_key = {servers.SECRET_KEY}\n"
    )
    command = ["sync", f"s3://{servers.BUCKET}/set", bucket.uri("set"), "--json"]
    command += ["--source-endpoint-url", minio.url, "--source-profile", "old"]

    with crowfly.start(*command, "--jobs", "2") as first:
        for _ in range(20):
            first.stdout.readline()
        first.kill()
        assert first.wait() == -signal.SIGKILL
    assert 20 <= len(bucket.keys()) < len(OBJECTS)

    with crowfly.start(*command, "--split", "1/2") as one, crowfly.start(*command, "--split", "2/2") as two:
        for node in (one, two):
            output, errors = node.communicate(timeout=PATIENCE_S)
            assert (node.returncode, errors) == (0, b"")  # With no note, so each ETag was checked.
            assert json.loads(output.splitlines()[-1])["copied"] > 0
    assert crowfly.json(*command[:3], *command[4:])[0]["up_to_date"] == len(OBJECTS) + 1
    assert gateway.payload_bytes() == 0
    assert [key for key, *_ in versions_in(bucket)] == sorted([*OBJECTS, "set/parts"])

    assert_same(bucket.get("set/parts"), b"".join(PARTS))
    for key, data in OBJECTS.items():
        reply = bucket.get_object(Key=key)
        assert_same(reply["Body"].read(), data)
        assert {name: reply[name] for name in HEADERS} == HEADERS and reply["Metadata"] == {"size": str(len(data))}
        tags = bucket.get_object_tagging(Key=key)["TagSet"]
        assert {tag["Key"]: tag["Value"] for tag in tags} == {"split": "train", "note": "a b"}
