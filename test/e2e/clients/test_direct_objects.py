"""What the direct path wrote has no MD5 for an ETag. The tools must still sync, verify and copy it."""

import json

import pytest

from harness.clients import CURRENT_AWS, Aws, copying_nothing
from harness.command import Command
from harness.direct import DirectClient
from harness.objects import MIB, Bucket, Upload, assert_same, checksum, random_bytes
from harness.tree import FILES, LARGE, assert_bucket_holds, assert_folder_holds, write_files

PARTS = [random_bytes(5 * MIB + 1), random_bytes(4 * MIB)]
WRITTEN = FILES | {"in parts": b"".join(PARTS)}


def put_parts_directly(bucket, key, parts):
    """The crowfly command needs no parts below 1 TiB, so this speaks the protocol itself."""
    direct, entries = DirectClient(bucket), []
    upload = Upload(bucket, key, ChecksumAlgorithm="CRC32C", ChecksumType="FULL_OBJECT")
    for number, part in enumerate(parts, 1):
        reservation = direct.reserve(key, len(part), upload_id=upload.id, part_number=number)
        entries.append({"PartNumber": number, "ETag": direct.call("commit", **reservation.write(part)).json()["etag"]})
    upload.complete(entries)


@pytest.fixture
def tool(tool):
    """With neither an MD5 nor a date of its own on an object, as with AWS's multipart ones, rclone needs these."""
    tool.environment |= {"RCLONE_UPDATE": "true", "RCLONE_USE_SERVER_MODTIME": "true"}
    return tool


@pytest.fixture
def written(bucket, tree):
    """A bucket that holds what `tree` does, with no byte sent through the gateway."""
    before = bucket.gateway.payload_bytes()
    Command(bucket.gateway, tree)("cp", "--path", "direct", "-r", ".", bucket.uri())
    put_parts_directly(bucket, "in parts", PARTS)
    write_files(tree, {"in parts": WRITTEN["in parts"]})
    assert bucket.gateway.payload_bytes() == before
    return bucket


def test_a_tool_syncs_them_down_and_to_another_bucket(tool, written, work):
    gateway, other = written.gateway, Bucket(written.gateway)
    tool.sync(written.uri(), work)
    assert_folder_holds(work, WRITTEN)
    with copying_nothing(gateway):
        tool.sync(written.uri(), work)

    before = gateway.payload_bytes()
    tool.sync(written.uri(), other.uri())
    assert gateway.payload_bytes() == before
    with copying_nothing(gateway):
        tool.sync(written.uri(), other.uri())
    assert_bucket_holds(other, "", WRITTEN)


def test_a_tool_does_not_send_them_again(tool, written, tree):
    with copying_nothing(written.gateway):
        tool.sync(tree, written.uri())


def test_rclone_checks_them(rclone, written, tree):
    assert f" {len(WRITTEN)} matching files" in rclone.run("check", tree, written.uri())[1]
    write_files(tree, {"a+b": b"a plum"})
    assert rclone("check", "--download", "--differ", "-", tree, written.uri(), succeeds=False) == "a+b\n"


@pytest.mark.current_cli
@pytest.mark.parametrize("key", ["a+b", LARGE, "in parts"])
def test_the_aws_cli_verifies_their_checksums(client, written, work, key):
    names = ["--bucket", written.name, "--key", key]
    reply = client(Aws, CURRENT_AWS)("s3api", "get-object", *names, "--checksum-mode", "ENABLED", work / "file")
    assert json.loads(reply)["ChecksumCRC32C"] == checksum("CRC32C", WRITTEN[key])
    assert_same((work / "file").read_bytes(), WRITTEN[key])
