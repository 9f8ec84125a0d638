"""crowfly sync, from and to a real MinIO."""

import io
import json
import signal
from concurrent.futures import ThreadPoolExecutor

import boto3
import pytest
from botocore.config import Config

import servers
from harness.command import Command, files_in
from harness.objects import MIB, Bucket, assert_same, random_bytes
from harness.process import PATIENCE_S
from harness.versions import set_versioning, versions_in

pytestmark = pytest.mark.current_cli

SIZES = [0, 1, 70_000, 300_000, 2 * MIB + 1, 2 * MIB + 2]
OBJECTS = {f"set/{n % 7}/sample {n} é+%": random_bytes(SIZES[n % len(SIZES)], seed=n) for n in range(300)}
PARTS = [random_bytes(size) for size in (6 * MIB, 5 * MIB + 1, 12)]
HEADERS = {"ContentType": "text/x-sample", "CacheControl": "max-age=7", "ContentEncoding": "gzip"}


def client_of(server):
    keys = {"aws_access_key_id": servers.ACCESS_KEY, "aws_secret_access_key": servers.SECRET_KEY}
    config = Config(proxies={}, request_checksum_calculation="when_required")
    return boto3.client("s3", endpoint_url=server.url, region_name="us-east-1", config=config, **keys)


@pytest.fixture
def minio(tmp_path):
    with servers.peer("minio", tmp_path / "minio") as server:
        s3 = client_of(server)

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


def test_a_bucket_moves_out_to_minio_and_back_though_its_etags_are_no_digests(gateway, work, tmp_path, monkeypatch):
    bucket, crowfly = Bucket(gateway), Command(gateway, work)
    monkeypatch.setenv("PEER_NO_COMPAT", "1")
    objects = dict(list(OBJECTS.items())[:12]) | {"set/parts": b"".join(PARTS)}
    for key, data in objects.items():
        bucket.put(key, data, Metadata={"a": "b"}, Tagging="note=a%20b", **HEADERS)
    for end in ("SOURCE", "DESTINATION"):
        crowfly.environment[f"CROWFLY_{end}_ACCESS_KEY_ID"] = servers.ACCESS_KEY
        crowfly.environment[f"CROWFLY_{end}_SECRET_ACCESS_KEY"] = servers.SECRET_KEY

    with servers.peer("minio", tmp_path / "minio") as server:
        s3, there = client_of(server), f"s3://{bucket.name}/set"
        s3.create_bucket(Bucket=bucket.name)
        out = ["sync", bucket.uri("set"), there, "--destination-endpoint-url", server.url, "--delete"]
        assert crowfly.json(*out)[-1]["copied"] == len(objects)
        changed, deleted = list(objects)[1:3]
        objects[changed] = b"changed"
        bucket.put(changed, objects[changed], Metadata={"a": "b"}, Tagging="note=a%20b", **HEADERS)
        bucket.delete_object(Key=deleted)
        del objects[deleted]
        summary = crowfly.json(*out)[-1]
        assert (summary["copied"], summary["deleted"], summary["up_to_date"]) == (1, 1, len(objects) - 1)

        bucket.put("set/secret", b"data", ServerSideEncryption="AES256")
        assert "--allow-unencrypted" in crowfly.fails(*out)  # This MinIO has no KMS.
        source = ["--source-endpoint-url", server.url]
        by_name = ["--destination-endpoint-url", server.url.replace("127.0.0.1", "localhost")]
        assert "overlap" in crowfly.fails("mv", "-r", there, there, *source, *by_name, status=2)

        # With no checksum of their own, unlike sync's copies.
        for path in ("small", "large"):
            data = random_bytes(100 if path == "small" else 9 * MIB)
            s3.upload_fileobj(io.BytesIO(data), bucket.name, f"plain/{path}")
        _, notes = crowfly.run("sync", f"s3://{bucket.name}/plain", "plain", *source)
        assert "ETags of 2 objects" in notes
        assert files_in(crowfly.folder / "plain") == {"small": random_bytes(100), "large": random_bytes(9 * MIB)}

        crowfly("mv", "-r", there, bucket.uri("back/set"), *source)
        assert s3.list_objects_v2(Bucket=bucket.name, Prefix="set/")["KeyCount"] == 0
    assert [key for key in bucket.keys() if key.startswith("back/")] == sorted(f"back/{key}" for key in objects)
    for key, data in objects.items():
        reply = bucket.get_object(Key=f"back/{key}")
        assert_same(reply["Body"].read(), data)
        assert {name: reply[name] for name in HEADERS} == HEADERS and reply["Metadata"] == {"a": "b"}
        assert bucket.get_object_tagging(Key=f"back/{key}")["TagSet"] == [{"Key": "note", "Value": "a b"}]


def test_no_object_is_lost_to_a_name_that_minio_changes_or_hides(gateway, work, tmp_path):
    bucket, crowfly = Bucket(gateway), Command(gateway, work)
    crowfly.environment["CROWFLY_DESTINATION_ACCESS_KEY_ID"] = servers.ACCESS_KEY
    crowfly.environment["CROWFLY_DESTINATION_SECRET_ACCESS_KEY"] = servers.SECRET_KEY
    with servers.peer("minio", tmp_path / "minio") as server:
        s3, there = client_of(server), ["s3://there", "--destination-endpoint-url", server.url]
        s3.create_bucket(Bucket="there")

        def listed():
            keys = [entry["Key"] for entry in s3.list_objects_v2(Bucket="there").get("Contents", [])]
            return {key: s3.get_object(Bucket="there", Key=key)["Body"].read() for key in keys}

        for key in ("swap", "swap/below", "swap"):  # A file becomes a folder, and a file again.
            bucket.put(key, b"data")
            crowfly("sync", bucket.uri(), *there, "--delete")
            assert listed() == {key: b"data"}
            bucket.delete_object(Key=key)
        s3.delete_object(Bucket="there", Key="swap")

        objects = {key: key.encode() for key in ("/k", "k", "/only", "a", "a/b", "x//y", "d/e")} | {"d/": b""}
        for key, data in objects.items():
            assert bucket.request("PUT", key, body=data).status == 200
        for command in (["sync", "--delete"], ["mv", "-r"]):
            assert crowfly.fails(*command, bucket.uri(), *there).count("not copied") == 4
            assert listed().items() <= objects.items() and {"k", "d/e"} < set(listed())
        assert sorted([*bucket.keys(), *listed()]) == sorted(objects)
