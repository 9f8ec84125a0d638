import socket
from datetime import datetime

import pytest

from harness import wire
from harness.objects import ALGORITHMS, KIB, MIB, Bucket, Upload, assert_same, checksum, etag_of, random_bytes
from harness.wire import SIGNED_CHUNKS, SIGNED_CHUNKS_AND_TRAILER, UNSIGNED_CHUNKS_AND_TRAILER

WITH_TRAILER = [SIGNED_CHUNKS_AND_TRAILER, UNSIGNED_CHUNKS_AND_TRAILER]
SIGNED = [SIGNED_CHUNKS, SIGNED_CHUNKS_AND_TRAILER]
FORMS = [SIGNED_CHUNKS, *WITH_TRAILER]
CHUNKS = [random_bytes(64 * KIB), random_bytes(8 * KIB), b"\r\n0\r\n\r\n"]
DATA = b"".join(CHUNKS)


def prepare(bucket, form, chunks=CHUNKS, algorithm="CRC32", trailer=None, trailer_end="\r\n", headers=None, query=None):
    """Returns a PUT that has no body yet, and the frames for one."""
    data, name = b"".join(chunks), f"x-amz-checksum-{algorithm.lower()}"
    usual = {
        "x-amz-content-sha256": form,
        "content-encoding": "aws-chunked",
        "x-amz-decoded-content-length": len(data),
        "x-amz-trailer": name if form in WITH_TRAILER else None,
    }
    if trailer is None and form in WITH_TRAILER:
        trailer = f"{name}:{checksum(algorithm, data)}"
    request = bucket.signed("PUT", "key", query=query, headers=usual | (headers or {}))
    return request, request.aws_chunks(chunks, trailer, trailer_end)


def send(bucket, request, frames):
    return bucket.gateway.send(request.set_body(b"".join(frames)))


@pytest.fixture
def guarded(bucket):
    """A bucket whose object the test must leave as it is."""
    bucket.put("key", b"old")
    yield bucket
    assert bucket.get("key") == b"old"


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("chunks", [[], CHUNKS, [random_bytes(3 * MIB)]], ids=["empty", "several", "one large"])
def test_the_decoded_bytes_are_stored(either_gateway, form, chunks):
    bucket = Bucket(either_gateway)
    assert send(bucket, *prepare(bucket, form, chunks)).status == 200
    reply = bucket.request("GET", "key")
    assert_same(reply.body, b"".join(chunks))
    assert "content-encoding" not in reply.headers


@pytest.mark.parametrize("form", FORMS)
def test_frames_may_be_split_anywhere_by_http_chunks(bucket, form):
    request, frames = prepare(
        bucket, form, [b"short"], headers={"content-length": None, "transfer-encoding": "chunked"}
    )
    request.body = wire.http_chunks([bytes([byte]) for byte in b"".join(frames)])
    with bucket.gateway.connect() as connection:
        assert connection.exchange(request).status == 200
        assert connection.exchange(bucket.signed("GET", "key")).body == b"short"


@pytest.mark.parametrize("form", WITH_TRAILER)
@pytest.mark.parametrize("trailer_end", ["\r\n", "\n\r\n"])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_trailers_checksum_is_kept(bucket, form, trailer_end, algorithm):
    assert send(bucket, *prepare(bucket, form, algorithm=algorithm, trailer_end=trailer_end)).status == 200
    assert bucket.head("key", ChecksumMode="ENABLED")[f"Checksum{algorithm}"] == checksum(algorithm, DATA)


@pytest.mark.parametrize(
    ("form", "in_trailer"),
    [(SIGNED_CHUNKS, False), (UNSIGNED_CHUNKS_AND_TRAILER, False), *((one, True) for one in WITH_TRAILER)],
)
def test_a_checksum_may_be_in_a_header_and_also_be_named_as_a_trailer(bucket, form, in_trailer):
    name, right, wrong = "x-amz-checksum-crc32", checksum("CRC32", DATA), checksum("CRC32", b"other")

    def put(header, trailer):
        headers = {name: header, "x-amz-trailer": name}
        return send(bucket, *prepare(bucket, form, trailer=f"{name}:{trailer}" * in_trailer, headers=headers))

    assert put(wrong, right).error == put(wrong, wrong).error == (400, "BadDigest")
    assert put(right, wrong).status == (400 if in_trailer else 200)
    assert put(right, right).status == 200
    assert bucket.head("key", ChecksumMode="ENABLED")["ChecksumCRC32"] == right


def test_another_content_encoding_is_kept(bucket):
    assert send(bucket, *prepare(bucket, SIGNED_CHUNKS, headers={"content-encoding": "aws-chunked,gzip"})).status == 200
    assert bucket.head("key")["ContentEncoding"] == "gzip"


@pytest.mark.parametrize(
    ("sent", "kept"),
    [
        (None, None),
        ("gzip", "gzip"),
        ("gzip, aws-chunked", "gzip"),
        ("aws-chunked, br", "br"),
        ("br, gzip,aws-chunked", "br, gzip"),
    ],
)
def test_the_framing_is_known_by_its_digest_header_and_never_stored(bucket, sent, kept):
    assert send(bucket, *prepare(bucket, SIGNED_CHUNKS, headers={"content-encoding": sent})).status == 200
    reply = bucket.request("GET", "key")
    assert (reply.headers.get("content-encoding"), reply.body) == (kept, DATA)


def test_a_body_that_only_looks_framed_is_stored_as_it_is(bucket):
    body = wire.http_chunks([b"data"])
    assert bucket.request("PUT", "key", body=body, headers={"x-amz-content-sha256": wire.UNSIGNED}).status == 200
    assert bucket.get("key") == body


@pytest.mark.parametrize("form", FORMS)
def test_a_part_is_decoded_like_an_object(bucket, form):
    upload = Upload(bucket, "key")
    request, frames = prepare(bucket, form, query={"uploadId": upload.id, "partNumber": 1})
    assert send(bucket, request, frames).headers["etag"] == etag_of(DATA)
    upload.complete([{"PartNumber": 1, "ETag": etag_of(DATA)}])
    assert_same(bucket.get("key"), DATA)


@pytest.mark.parametrize("form", FORMS)
def test_content_md5_is_that_of_the_decoded_bytes(bucket, form):
    assert send(bucket, *prepare(bucket, form, headers={"content-md5": checksum("MD5", b"")})).error[1] == "BadDigest"
    assert send(bucket, *prepare(bucket, form, headers={"content-md5": checksum("MD5", DATA)})).status == 200


def test_a_trailers_name_may_be_in_any_case(bucket):
    trailer, headers = f"X-Amz-Checksum-Crc32:{checksum('CRC32', DATA)}", {"x-amz-trailer": "X-Amz-Checksum-Crc32"}
    assert send(bucket, *prepare(bucket, UNSIGNED_CHUNKS_AND_TRAILER, trailer=trailer, headers=headers)).status == 200
    assert bucket.head("key", ChecksumMode="ENABLED")["ChecksumCRC32"] == checksum("CRC32", DATA)


@pytest.mark.parametrize("form", WITH_TRAILER)
def test_a_connection_that_closes_before_the_trailer_publishes_nothing(guarded, form):
    request, frames = prepare(guarded, form)
    request.set_body(b"".join(frames))
    with guarded.gateway.connect() as connection:
        connection.send(request.head() + b"".join(frames[:-1]))
        connection.socket.shutdown(socket.SHUT_WR)
        assert not connection.read_bytes(1 << 16).startswith(b"HTTP/1.1 2")


def with_other_digit(frame, marker):
    at = frame.index(marker) + len(marker)
    return frame[:at] + (b"1" if frame[at : at + 1] == b"0" else b"0") + frame[at + 1 :]


@pytest.mark.parametrize("form", SIGNED)
@pytest.mark.parametrize("index", [0, 2, 3], ids=["first", "last", "closing"])
def test_each_chunks_signature_is_checked(guarded, form, index):
    request, frames = prepare(guarded, form)
    frames[index] = with_other_digit(frames[index], b"chunk-signature=")
    assert send(guarded, request, frames).error == (403, "SignatureDoesNotMatch")


@pytest.mark.parametrize("form", SIGNED)
def test_signed_chunks_cannot_be_changed_or_swapped(guarded, form):
    request, frames = prepare(guarded, form)
    for changed in ([with_other_digit(frames[0], b"\r\n"), *frames[1:]], [frames[1], frames[0], *frames[2:]]):
        assert send(guarded, request, changed).error == (403, "SignatureDoesNotMatch")


def test_signed_chunks_cannot_go_without_signatures(guarded):
    request, _ = prepare(guarded, SIGNED_CHUNKS)
    assert send(guarded, request, [wire.http_chunks(CHUNKS)]).status in (400, 403)


def test_the_trailers_signature_is_checked(guarded):
    request, (*frames, trailer) = prepare(guarded, SIGNED_CHUNKS_AND_TRAILER)
    wrong = with_other_digit(trailer, b"x-amz-trailer-signature:")
    assert send(guarded, request, [*frames, wrong]).error == (403, "SignatureDoesNotMatch")
    assert send(guarded, request, [*frames, trailer.split(b"x-amz-trailer-sig")[0], b"\r\n"]).status in (400, 403)


@pytest.mark.parametrize("form", WITH_TRAILER)
def test_a_wrong_checksum_in_the_trailer_is_refused(guarded, form):
    trailer = f"x-amz-checksum-crc32:{checksum('CRC32', b'other')}"
    assert send(guarded, *prepare(guarded, form, trailer=trailer)).error == (400, "BadDigest")


@pytest.mark.parametrize(
    "trailer",
    ["", f"x-amz-checksum-sha1:{checksum('SHA1', DATA)}", "no colon", "a:" + "b" * 50000],
    ids=["none", "another", "malformed", "endless"],
)
def test_a_trailer_other_than_the_declared_one_is_refused(guarded, trailer):
    assert send(guarded, *prepare(guarded, UNSIGNED_CHUNKS_AND_TRAILER, trailer=trailer)).status == 400


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("declared", [0, len(DATA) - 1, len(DATA) + 1])
def test_the_decoded_length_must_be_the_declared_one(guarded, form, declared):
    reply = send(guarded, *prepare(guarded, form, headers={"x-amz-decoded-content-length": declared}))
    assert reply.error == (400, "IncompleteBody")


def test_the_decoded_length_must_be_declared(guarded):
    reply = send(guarded, *prepare(guarded, SIGNED_CHUNKS, headers={"x-amz-decoded-content-length": None}))
    assert reply.error == (411, "MissingContentLength")


@pytest.mark.parametrize("form", FORMS)
def test_a_body_without_its_closing_chunk_is_refused(guarded, form):
    request, frames = prepare(guarded, form)
    assert send(guarded, request, frames[:-2]).error == (400, "IncompleteBody")


@pytest.mark.parametrize(
    "first_frame",
    [
        b"zz\r\ndata\r\n",
        b"-4\r\ndata\r\n",
        b"\r\ndata\r\n",
        b"10000000000000004\r\ndata\r\n",
        b"4\r\ndataXX",
        b"0" * 50000,
    ],
    ids=["not hex", "negative", "no size", "overflowing", "no line end", "endless size"],
)
def test_a_malformed_frame_is_refused(guarded, first_frame):
    request, frames = prepare(guarded, UNSIGNED_CHUNKS_AND_TRAILER, [b"data"])
    assert send(guarded, request, [first_frame, *frames[1:]]).status == 400


def test_these_tests_sign_as_awss_documented_example_does():
    """No client that the tests have sends signed chunks, so this is what ties their signer to AWS's."""
    headers = {
        "content-encoding": "aws-chunked",
        "x-amz-content-sha256": SIGNED_CHUNKS_AND_TRAILER,
        "x-amz-decoded-content-length": 66560,
        "x-amz-storage-class": "REDUCED_REDUNDANCY",
        "x-amz-trailer": "x-amz-checksum-crc32c",
    }
    path, time = "/examplebucket/chunkObject.txt", datetime(2013, 5, 24)
    request = wire.Request("https://s3.amazonaws.com", "PUT", path, headers=headers, time=time)
    request.sign("AKIAIOSFODNN7EXAMPLE", "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY")
    assert request.signature == "106e2a8a18243abcf37539882f36619c00e2dfc72633413f02d3b74544bfeb8e"
    frames = request.aws_chunks([b"a" * 65536, b"a" * 1024], "x-amz-checksum-crc32c:sOO8/Q==")
    assert frames[-1].endswith(b":d81f82fc3505edab99d459891051a732e8730629a2e4a59689829ca17fe2e435\r\n\r\n")
