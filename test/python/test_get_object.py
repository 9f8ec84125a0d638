"""get_object through the drop-in client, compared with boto3's."""

import array
import gzip
import io
import tracemalloc
from datetime import UTC, datetime, timedelta

import pytest
from botocore.exceptions import ClientError, ParamValidationError
from botocore.response import StreamingBody
from comparing import Pair, comparable, crossing, fallbacks

from harness.objects import MIB, checksum, random_bytes
from harness.versions import set_versioning

DATA = random_bytes(MIB + 77)
TEXT = b"one\r\ntwo\n\nthree\r" + b"x" * 3000 + b"\nlast"
ATTRIBUTES = {
    "ContentType": "text/plain; charset=utf-8",
    "CacheControl": "max-age=5",
    "ContentDisposition": 'attachment; filename="é 名"',
    "ContentEncoding": "identity",
    "ContentLanguage": "fr",
    "Expires": datetime(2031, 2, 3, tzinfo=UTC),
    "Metadata": {"Mixed-Case": "a b", "empty": ""},
    "Tagging": "a=1&b=2",
}


@pytest.fixture
def pair(gateway):
    return Pair(gateway)


def getting(pair, **arguments):
    return lambda s3: s3.get_object(**pair.names | arguments)


def test_the_response_is_boto3s_whichever_way_the_object_was_written(either_gateway):
    pair = Pair(either_gateway)
    pair.bucket.put("k", DATA, **ATTRIBUTES)
    pair.bucket.put("empty", b"")
    pair.bucket.put("a b+é%2F/../?#", b"odd", ChecksumAlgorithm="SHA256")
    pair.bucket.put_parts("parts", [random_bytes(5 * MIB), b"end"], ChecksumAlgorithm="CRC32")
    pair.ours.put_object(Bucket=pair.bucket.name, Key="direct", Body=DATA, **ATTRIBUTES)
    assert pair.direct(getting(pair))["Body"] == comparable(DATA)
    for key in pair.bucket.keys():
        for _ in ("with a new layout", "with a cached one"):
            assert pair.direct(getting(pair, Key=key))["ResponseMetadata"]["HTTPStatusCode"] == 200


def test_checksums_are_reported_only_if_asked_for(gateway):
    pair = Pair(gateway, response_checksum_validation="when_required")
    pair.bucket.put("k", DATA)
    assert "ChecksumCRC32" not in pair.direct(getting(pair))
    assert "ChecksumCRC32" in pair.direct(getting(pair, ChecksumMode="ENABLED"))


def test_a_checksum_that_is_asked_for_by_name_is_checked(pair):
    pair.bucket.put("k", DATA, ChecksumAlgorithm="SHA256")
    response = pair.ours.get_object(**pair.names, ChecksumMode="ENABLED")
    assert comparable(response["Body"]) == comparable(DATA)
    assert response["ResponseMetadata"]["ChecksumAlgorithm"] == "sha256"
    assert response["Body"].checksum.b64digest() == checksum("SHA256", DATA)


def test_ranges(either_gateway):
    pair, size = Pair(either_gateway), len(DATA)
    pair.bucket.put("k", DATA, **ATTRIBUTES)
    pair.bucket.put("empty", b"")
    good = {"0-0": DATA[:1], "0-": DATA, "70000-70009": DATA[70000:70010], f"{size - 1}-{10**25}": DATA[-1:]}
    for span, data in (good | {"-5": DATA[-5:], f"-{size + 1}": DATA}).items():
        assert pair.direct(getting(pair, Range=f"bytes={span}"))["Body"] == comparable(data)
    for span in (f"{size}-", f"{size}-{size}", "-0", f"{10**25}-"):
        assert pair.direct(getting(pair, Range=f"bytes={span}"))[3]["Error"]["Code"] == "InvalidRange"
    for span in ("0-", "0-0", "-1"):
        pair.direct(getting(pair, Key="empty", Range=f"bytes={span}"))


@pytest.mark.parametrize("consistency", ["strong", "cached"])
def test_every_pair_of_conditions(pair, consistency):
    pair.ours = pair.new(consistency=consistency)
    etag, when = pair.bucket.put("k", b"data")["ETag"], pair.bucket.head("k")["LastModified"]
    etags = [etag, '"other"', "*", f'"other", {etag}', etag.strip('"'), f"W/{etag}"]
    dates = [when, when - timedelta(seconds=1), (when + timedelta(seconds=1)).isoformat()]
    on_etag = [{}] + [{name: value} for name in ("IfMatch", "IfNoneMatch") for value in etags]
    on_date = [{}] + [{name: value} for name in ("IfModifiedSince", "IfUnmodifiedSince") for value in dates]
    statuses = set()
    for first in on_etag:
        for second in on_date:
            found = pair.direct(getting(pair, **first, **second))
            statuses.add((found if isinstance(found, dict) else found[3])["ResponseMetadata"]["HTTPStatusCode"])
    assert statuses == {200, 304, 412}


def test_versions_and_errors(either_gateway):
    pair = Pair(either_gateway)
    pair.bucket.put("k", b"before versioning")
    set_versioning(pair.bucket, "Enabled")
    first = pair.bucket.put("k", DATA)["VersionId"]
    marker = pair.bucket.delete_object(Key="k")["VersionId"]
    assert pair.direct(getting(pair, VersionId=first))["VersionId"] == first
    assert pair.direct(getting(pair, VersionId="null"))["Body"] == b"before versioning"
    assert pair.direct(getting(pair))[0] is pair.ours.exceptions.NoSuchKey
    assert pair.direct(getting(pair, Bucket="no-such-bucket"))[0] is pair.ours.exceptions.NoSuchBucket
    for wrong in ({"VersionId": marker}, {"VersionId": "nonsense"}, {"Key": "absent"}, {"Key": "k" * 1025}):
        assert issubclass(pair.direct(getting(pair, **wrong))[0], ClientError)
    for invalid in ({"Key": ""}, {"Key": 1}, {"Bucket": "a/b"}, {"Unknown": 1}, {"Range": None}):
        assert pair.direct(getting(pair, **invalid))[0] is ParamValidationError
    assert pair.direct(lambda s3: s3.get_object("b", "k"))[0] is TypeError


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PartNumber", 1),
        ("ResponseContentType", "a/b"),
        ("ExpectedBucketOwner", "123456789012"),
        ("SSECustomerAlgorithm", "AES256"),
        ("Range", "bytes=0-1,5-6"),
        ("Range", "bytes=9-2"),
        ("IfMatch", ""),
    ],
)
def test_an_argument_that_it_cannot_honour_takes_plain_s3(pair, name, value):
    pair.bucket.put("k", DATA)
    with_it = pair.plain(getting(pair, **{name: value}), f"argument:{name}")
    assert pair.ours.stats()["gateway_read_bytes"] == (len(DATA) if isinstance(with_it, dict) else 0)


def filled(body, buffer):
    return body.readinto(buffer), bytes(buffer), body.tell()


def within(body):
    with body as stream:
        first = stream.read(4), stream.closed
    return first, stream.closed, stream.read(), body.read()


USES = {
    "read": lambda body: [body.read(0), body.read(3), body.tell(), body.read(), body.read(), body.read(1), body.tell()],
    "read_negative": lambda body: [body.read(-1), body.read(amt=1)],
    "read_past_the_end": lambda body: [body.read(10**6), body.read(1)],
    "readinto": lambda body: [filled(body, bytearray(size)) for size in (0, 5, 10**4, 1)],
    "readline": lambda body: [body.readline(), body.readline(2), body.read(3)],
    "readlines": lambda body: body.readlines(),
    "iteration": lambda body: [next(body), *body],
    "iter_chunks": lambda body: list(body.iter_chunks(1000)),
    "iter_lines": lambda body: list(body.iter_lines(4, keepends=True)),
    "properties": lambda body: [isinstance(body, StreamingBody), body.readable(), body.seekable(), body.writable()],
    "seek": lambda body: body.seek(0),
    "timeout": lambda body: [body.set_socket_timeout(30), body.read()],
    "close": lambda body: [body.read(1), body.close(), body.close(), body.closed, body.read(1)],
    "with": within,
    "text": lambda body: list(io.TextIOWrapper(body, "ascii")),
    "raw_stream": lambda body: list(body._raw_stream.stream(1000)),
}


def test_each_use_of_the_body(pair):
    pair.bucket.put("k", b"skipped" + TEXT)
    for name, use in USES.items():
        found = pair.direct(lambda s3, use=use: use(s3.get_object(**pair.names, Range="bytes=7-")["Body"]))
        assert isinstance(found, list) == (name not in ("seek", "close", "with")), (name, found)


def test_an_encoded_object_is_decoded_only_when_asked(pair):
    pair.bucket.put("k", gzip.compress(TEXT), ContentEncoding="gzip")
    assert pair.direct(lambda s3: gzip.GzipFile(fileobj=s3.get_object(**pair.names)["Body"]).read()) == comparable(TEXT)
    decoded = pair.direct(lambda s3: s3.get_object(**pair.names)["Body"]._raw_stream.read(decode_content=True))
    assert decoded == comparable(TEXT)


def test_readinto_counts_bytes_and_not_items(pair):
    pair.bucket.put("k", DATA)
    items = array.array("d", [0] * 10)
    assert filled(pair.ours.get_object(**pair.names)["Body"], items) == (80, DATA[:80], 80)


def test_a_body_stays_on_its_version_and_is_read_with_no_second_copy(pair):
    data = random_bytes(12 * MIB)
    pair.ours.put_object(**pair.names, Body=data)
    body = pair.ours.get_object(**pair.names)["Body"]
    pair.bucket.put("k", b"")
    tracemalloc.start()
    try:
        with crossing(pair.gateway, 0):
            found = body.read()
        assert tracemalloc.get_traced_memory()[1] < 1.5 * len(data)
    finally:
        tracemalloc.stop()
    assert type(found) is bytes and comparable(found) == comparable(data)


def test_the_gateway_path_is_plain_s3_and_no_fallback(pair):
    pair.bucket.put("k", DATA)
    pair.ours = pair.new(path="gateway")
    pair.plain(getting(pair))
    pair.plain(getting(pair, PartNumber=1))
    assert (pair.ours.stats()["gateway_read_bytes"], fallbacks(pair.ours)) == (2 * len(DATA), {})
