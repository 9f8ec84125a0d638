"""put_object and upload_part through the drop-in client, compared with boto3's."""

import gzip
import io
import mmap
import signal
from datetime import UTC, datetime

import pytest
from boto3.s3.transfer import S3Transfer, TransferConfig
from botocore.exceptions import ParamValidationError
from comparing import Pair, comparable, crossing, fallbacks
from test_get_object import ATTRIBUTES

from harness.objects import ALGORITHMS, MIB, b64, checksum, digest, etag_of, random_bytes
from harness.process import wait_until
from harness.versions import locked_bucket

DATA = random_bytes(5 * MIB + 3)
# A direct write has a CRC32C where boto3 sends a CRC32, and its ETag is no MD5.
OF_THE_PATH = ("ETag", "ChecksumCRC32", "ChecksumCRC32C", "HTTPHeaders", "LastModified", "VersionId")


class Unseekable:
    """Gives less than is asked for, in a buffer that it uses again."""

    def __init__(self, data, then=None):
        self.rest, self.then, self.buffer = io.BytesIO(data), then, bytearray()

    def read(self, size=-1):
        self.buffer[:] = self.rest.read(min(size, 300_001))
        if self.then and not self.buffer:
            raise self.then
        return self.buffer


class OnlyRewinds(Unseekable):
    def tell(self):
        return self.rest.tell()

    def seek(self, position):
        self.rest.seek(position)


class Reversing(io.BytesIO):
    def read(self, size=-1):
        return super().read(size).translate(bytes(range(255, -1, -1)))


@pytest.fixture
def pair(gateway):
    return Pair(gateway)


def putting(pair, body=lambda: DATA, **arguments):
    """Its outcome includes what a HEAD then says."""
    return lambda s3: (s3.put_object(**pair.names | arguments, Body=body()), pair.bucket.head("k"))


def at(position, stream):
    stream.seek(position)
    return stream


def test_every_kind_of_body(either_gateway, tmp_path):
    pair, file = Pair(either_gateway), tmp_path / "file"
    file.write_bytes(DATA)
    text = "é" * MIB
    start = 6 if either_gateway.certificate else 0  # Over HTTP some releases of boto3 lose a body's position.
    with file.open("rb") as buffered, file.open("rb", buffering=0) as raw:
        mapped = mmap.mmap(raw.fileno(), 0, access=mmap.ACCESS_READ)
        for body, expected in [
            (lambda: text, text.encode()),
            (lambda: DATA, DATA),
            (lambda: bytearray(DATA), DATA),
            (lambda: at(0, mapped), DATA),
            (lambda: io.BytesIO(DATA), DATA),
            (lambda: at(start, buffered), DATA[start:]),
            (lambda: at(start, raw), DATA[start:]),
            (lambda: gzip.GzipFile(fileobj=io.BytesIO(gzip.compress(DATA, 0))), DATA),
        ]:
            assert pair.direct(putting(pair, body), OF_THE_PATH)[1]["ContentLength"] == len(expected)
            assert comparable(pair.bucket.get("k")) == comparable(expected)
        assert mapped.tell() == buffered.tell() == raw.tell() == len(DATA)
        mapped.close()  # It would refuse if a view of it were left.


def test_a_stream_in_memory_is_read_from_its_position_and_through_its_own_read(pair):
    pair.ours.put_object(**pair.names, Body=at(5, io.BytesIO(DATA)))
    assert comparable(pair.bucket.get("k")) == comparable(DATA[5:])
    pair.ours.put_object(**pair.names, Body=Reversing(DATA))
    assert comparable(pair.bucket.get("k")) == comparable(Reversing(DATA).read())


@pytest.mark.parametrize("length", [{}, {"ContentLength": len(DATA)}], ids=["unstated", "stated"])
def test_bodies_that_cannot_seek(pair, length):
    pair.ours.put_object(Bucket=pair.bucket.name, Key="source", Body=DATA)
    downloading = pair.ours.get_object(Bucket=pair.bucket.name, Key="source")["Body"]
    for body in (Unseekable(DATA), OnlyRewinds(DATA), downloading):
        pair.bucket.delete_object(Key="k")
        with crossing(pair.gateway, 0):
            pair.ours.put_object(**pair.names, Body=body, **length)
        assert comparable(pair.bucket.get("k")) == comparable(DATA)


def test_attributes_tags_locks_and_the_response(either_gateway):
    pair = Pair(either_gateway)
    pair.bucket = locked_bucket(either_gateway)
    pair.names["Bucket"] = pair.bucket.name
    lock = {
        "ObjectLockMode": "GOVERNANCE",
        "ObjectLockRetainUntilDate": datetime(2100, 1, 2, 3, 4, 5, tzinfo=UTC),
        "ObjectLockLegalHoldStatus": "ON",
    }
    assert pair.direct(putting(pair, **ATTRIBUTES, **lock), OF_THE_PATH)[1]["ObjectLockMode"] == "GOVERNANCE"
    assert len(pair.bucket.get_object_tagging(Key="k")["TagSet"]) == 2

    responses = [s3.put_object(**pair.names, Body=DATA, ChecksumAlgorithm="CRC32C") for s3 in (pair.boto, pair.ours)]
    assert responses[0].keys() == responses[1].keys()
    assert responses[1]["ChecksumCRC32C"] == checksum("CRC32C", DATA)
    head = pair.bucket.head("k")
    assert (responses[1]["ETag"], responses[1]["VersionId"]) == (head["ETag"], head["VersionId"])
    assert head["ETag"].endswith('-1"')


def test_conditions_and_errors(pair):
    etag = pair.bucket.put("k", b"old")["ETag"]
    for wrong, code in [
        ({"IfNoneMatch": "*"}, "PreconditionFailed"),
        ({"IfMatch": '"other"'}, "PreconditionFailed"),
        ({"Bucket": "no-such-bucket"}, "NoSuchBucket"),
        ({"Metadata": {"long": "x" * 3000}}, "MetadataTooLarge"),
        ({"Tagging": "&".join(f"{number}=" for number in range(11))}, "InvalidTag"),
    ]:
        assert pair.direct(putting(pair, **wrong), ["HTTPHeaders"])[3]["Error"]["Code"] == code
    for invalid in (putting(pair, Metadata={"é": "x"}), putting(pair, lambda: memoryview(DATA)), putting(pair, No=1)):
        assert pair.direct(invalid)[0] is ParamValidationError
    assert pair.bucket.get("k") == b"old"
    with crossing(pair.gateway, 0):
        pair.ours.put_object(**pair.names, Body=DATA, IfMatch=etag)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ContentMD5", b64(digest("MD5", DATA))),
        ("ChecksumAlgorithm", "SHA256"),
        ("ChecksumCRC32C", checksum("CRC32C", b"other bytes")),
        ("ServerSideEncryption", "aws:kms"),
        ("WebsiteRedirectLocation", "/elsewhere"),
        ("StorageClass", "GLACIER"),
        ("ACL", "public-read"),
    ],
)
def test_an_argument_that_it_cannot_honour_takes_plain_s3(pair, name, value):
    found = pair.plain(putting(pair, **{name: value}), f"argument:{name}", ignoring=("LastModified", "last-modified"))
    assert pair.ours.stats()["gateway_write_bytes"] == (len(DATA) if isinstance(found, list) else 0)


def test_a_small_put_is_boto3s_own_unless_the_path_must_be_direct(pair):
    assert pair.plain(lambda s3: s3.put_object(**pair.names, Body=b"small"))["ETag"] == etag_of(b"small")
    assert pair.ours.stats()["gateway_write_bytes"] == 5
    strict = pair.new(path="direct")
    for body in ({"Body": b"tiny"}, {"Body": ""}, {}):
        with crossing(pair.gateway, 0):
            strict.put_object(**pair.names, **body)
        assert pair.bucket.get("k") == (body.get("Body") or b"")


class Shrinking(io.BytesIO):
    def read(self, size=-1):
        self.truncate(3 * MIB)
        return super().read(size)


def test_nothing_is_stored_from_a_body_that_fails_or_has_another_length(start_gateway):
    pair = Pair(start_gateway())
    for body, length, error in [
        (Unseekable(DATA, then=ZeroDivisionError()), {}, ZeroDivisionError),
        (Unseekable(DATA, then=KeyboardInterrupt()), {"ContentLength": len(DATA)}, KeyboardInterrupt),
        (Unseekable(DATA), {"ContentLength": len(DATA) + 1}, ValueError),
        (Unseekable(DATA), {"ContentLength": len(DATA) - 1}, ValueError),
        (Shrinking(DATA), {}, OSError),
    ]:
        with pytest.raises(error):
            pair.ours.put_object(**pair.names, Body=body, **length)
    assert pair.bucket.keys() == []
    wait_until(lambda: pair.gateway.space("reserved") == pair.gateway.ever_quarantined() == 0, "the space is free")


def test_a_wrong_length_for_a_body_that_can_seek_is_left_to_boto3(pair):
    with pytest.raises(pair.ours.exceptions.ClientError, match="BadDigest|Mismatch"):
        pair.ours.put_object(**pair.names, Body=DATA[: MIB + 1], ContentLength=MIB)
    assert (fallbacks(pair.ours), pair.bucket.keys()) == ({"argument:ContentLength": 1}, [])


def test_a_file_is_sent_again_after_a_device_is_lost(start_cluster):
    bucket, [target] = start_cluster(block_sizes=[4096])
    pair, increments = Pair(bucket.gateway), []

    def restart_the_target_once(increment):
        increments.append(increment)
        if len(increments) == 2:
            target.signal(signal.SIGKILL)
            target.wait()
            target.start()

    pair.ours.upload_fileobj(io.BytesIO(DATA), **pair.names, Callback=restart_the_target_once)
    assert sum(increments) == len(DATA) and min(increments) < 0
    assert comparable(pair.ours.get_object(**pair.names)["Body"]) == comparable(DATA)


def in_parts(s3, names, bodies, made_with, sent_with):
    upload = names | {"UploadId": s3.create_multipart_upload(**names, **made_with)["UploadId"]}
    parts = []
    for number, body in enumerate(bodies, 1):
        response = s3.upload_part(**upload, PartNumber=number, Body=body, **sent_with)
        parts.append({"PartNumber": number} | {f: v for f, v in response.items() if f != "ResponseMetadata"})
    return s3.complete_multipart_upload(**upload, MultipartUpload={"Parts": parts})


@pytest.mark.parametrize("is_repeated", [True, False], ids=["named_again", "named_once"])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_parts_of_an_upload_with_any_algorithm(gateway, algorithm, is_repeated):
    pair = Pair(gateway)
    # By default boto3 would send a CRC32 where none is named, and be refused.
    pair.boto = Pair(gateway, request_checksum_calculation="when_required").boto
    named = {"ChecksumAlgorithm": algorithm}

    def upload(s3):
        return in_parts(
            s3, pair.names, [DATA, io.BufferedReader(io.BytesIO(DATA[:MIB]))], named, named if is_repeated else {}
        )

    assert f"Checksum{algorithm}" in pair.direct(upload, ("ETag", "HTTPHeaders"))
    assert comparable(pair.bucket.get("k")) == comparable(DATA + DATA[:MIB])


def test_parts_of_an_upload_with_no_algorithm(either_gateway):
    for calculation, fields in [("when_supported", {"ChecksumCRC32"}), ("when_required", set())]:
        pair = Pair(either_gateway, request_checksum_calculation=calculation)
        upload = pair.names | {"UploadId": pair.bucket.create_multipart_upload(Key="k")["UploadId"], "PartNumber": 1}
        response = pair.direct(lambda s3, upload=upload: s3.upload_part(**upload, Body=DATA), ("ETag", "HTTPHeaders"))
        assert response.keys() == {"ResponseMetadata", *fields}
    with crossing(either_gateway, len("end")):
        in_parts(pair.ours, pair.names, [bytearray(DATA), at(1, io.BytesIO(DATA)), "end"], {}, {})
    assert comparable(pair.bucket.get("k")) == comparable(DATA + DATA[1:] + b"end")
    assert fallbacks(pair.ours) == {}


def test_parts_that_fail(pair):
    upload = pair.names | {"UploadId": pair.bucket.create_multipart_upload(Key="k")["UploadId"], "PartNumber": 1}
    for wrong, code in [({"UploadId": "none"}, "NoSuchUpload"), ({"PartNumber": 10_001}, "InvalidArgument")]:
        found = pair.direct(lambda s3, wrong=wrong: s3.upload_part(**upload | wrong, Body=DATA), ["HTTPHeaders"])
        assert found[3]["Error"]["Code"] == code
    of_sha1 = pair.bucket.create_multipart_upload(Key="k", ChecksumAlgorithm="SHA1")["UploadId"]
    for s3 in (pair.boto, pair.ours):
        with pytest.raises(s3.exceptions.ClientError, match="InvalidRequest"):
            s3.upload_part(**upload | {"UploadId": of_sha1}, Body=DATA, ChecksumAlgorithm="SHA256")
    for body, length, error in [
        (Unseekable(DATA, then=ZeroDivisionError()), len(DATA), ZeroDivisionError),
        (Unseekable(DATA), len(DATA) - 1, ValueError),
        (Unseekable(DATA), len(DATA) + 1, ValueError),
    ]:
        with pytest.raises(error):
            pair.ours.upload_part(**upload, Body=body, ContentLength=length)
    assert "Parts" not in pair.bucket.list_parts(Key="k", UploadId=upload["UploadId"])
    wrong_digest = b64(digest("MD5", b""))
    found = pair.plain(lambda s3: s3.upload_part(**upload, Body=DATA, ContentMD5=wrong_digest), "argument:ContentMD5")
    assert found[3]["Error"]["Code"] == "BadDigest"


def test_s3transfer_can_drive_it_and_still_reports_progress(pair, tmp_path):
    (tmp_path / "file").write_bytes(DATA + DATA)
    increments = []
    with S3Transfer(pair.ours, TransferConfig()) as transfer, crossing(pair.gateway, 0):
        transfer.upload_file(tmp_path / "file", pair.bucket.name, "k", callback=increments.append)
        transfer.download_file(pair.bucket.name, "k", tmp_path / "copy")
    assert sum(increments) == 2 * len(DATA)
    assert comparable((tmp_path / "copy").read_bytes()) == comparable(DATA + DATA)
