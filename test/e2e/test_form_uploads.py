"""POST Object."""

import json
from datetime import timedelta

import pytest

from harness import wire
from harness.browser import (
    BOUNDARY,
    FORM_TYPE,
    form,
    head_of,
    part,
    policy_text,
    signed_policy,
    submit,
    visit,
)
from harness.objects import MIB, Bucket, assert_same, checksum, etag_of, random_bytes
from harness.process import wait_until

VERSIONS = {"SigV2": "s3", "SigV4": "s3v4"}
DENIED = (403, "AccessDenied")
MALFORMED = (400, "MalformedPOSTRequest")


def url_of(bucket):
    return f"{bucket.gateway.url}/{bucket.name}"


def presigned(bucket, version="SigV4", key="key", fields=None, conditions=()):
    """boto3's fields, with a condition for each of `fields`."""
    s3 = bucket.gateway.new_s3(signature_version=VERSIONS[version])
    exact = [{name: value} for name, value in (fields or {}).items()]
    return s3.generate_presigned_post(bucket.name, key, dict(fields or {}), [*exact, *conditions])["fields"]


def post(bucket, fields, data=b"data", **details):
    return submit(bucket.gateway, url_of(bucket), form(fields, data, **details))


def post_in_chunks(bucket, body, piece_bytes):
    head = head_of("POST", url_of(bucket), {"content-type": FORM_TYPE, "transfer-encoding": "chunked"})
    with bucket.gateway.connect() as connection:
        pieces = [body[at : at + piece_bytes] for at in range(0, len(body), piece_bytes)]
        return connection.exchange(head + wire.http_chunks(pieces))


def post_under(bucket, conditions, fields, data=b"data"):
    policy = policy_text([{"bucket": bucket.name}, {"key": "key"}, *conditions])
    return post(bucket, {"key": "key"} | signed_policy(bucket.gateway, policy) | fields, data)


@pytest.fixture
def untouched(bucket):
    bucket.put("key", b"old")
    yield bucket
    assert (bucket.keys(), bucket.get("key")) == (["key"], b"old")


@pytest.mark.parametrize("version", VERSIONS)
def test_a_form_stores_its_file_with_its_headers(either_gateway, version):
    bucket = Bucket(either_gateway)
    fields = {"Content-Type": "text/x", "Cache-Control": "no-cache", "X-Amz-Meta-Colour": "blue", "acl": "private"}
    reply = post(bucket, presigned(bucket, version, "a b/é+", fields))
    assert (reply.status, reply.headers["etag"]) == (204, etag_of(b"data"))
    assert reply.headers["location"] == f"{url_of(bucket)}/a%20b/%C3%A9%2B"
    found = bucket.get_object(Key="a b/é+")
    assert (found["Body"].read(), found["Metadata"]) == (b"data", {"colour": "blue"})
    assert (found["ContentType"], found["CacheControl"]) == ("text/x", "no-cache")


def test_files_of_any_size_take_the_space_that_a_put_would(start_cluster):
    bucket, _ = start_cluster()
    gateway, fields = bucket.gateway, presigned(bucket)
    for size in (0, 1, 4090, 65536, MIB - 1, MIB, MIB + 1, 2 * MIB, 3 * MIB - 20, 33 * MIB + 5):
        data = random_bytes(size, seed=size)
        body = form(fields, data, after=part("submit", "x" * 9000))
        for send in (
            lambda body: submit(gateway, url_of(bucket), body),
            lambda body: post_in_chunks(bucket, body, 70001),
        ):
            assert send(body).status == 204
            assert_same(bucket.get("key"), data)
            assert size <= gateway.space("live") <= size + 16 * 4096
    gateway.restart()
    assert gateway.space("reserved") == gateway.ever_quarantined() == 0
    gateway.assert_extents_partition_devices()


def test_a_file_that_resembles_the_framing_is_kept_whole(bucket):
    data = f"\r\n--{BOUNDARY[:-1]}\r\n\r\n--\r\nx--{BOUNDARY}--\r\n\r".encode()
    assert post_in_chunks(bucket, b"A preamble.\r\n" + form(presigned(bucket), data) + b"An epilogue.", 1).status == 204
    assert bucket.get("key") == data


@pytest.mark.parametrize(
    ("filename", "name"), [("é 1.txt", "é 1.txt"), (r"C:\dir\a.txt", "a.txt"), ("../../b", "b"), ("${filename}", None)]
)
def test_the_files_name_replaces_its_variable(bucket, filename, name):
    fields = presigned(bucket, key="up/${filename}", conditions=[["starts-with", "$x-amz-meta-name", ""]])
    assert post(bucket, fields | {"x-amz-meta-name": "${filename}"}, filename=filename).status == 204
    assert bucket.keys() == [f"up/{name or filename}"]
    assert filename[0] == "é" or bucket.head(bucket.keys()[0])["Metadata"] == {"name": name or filename}


@pytest.mark.parametrize(("asked", "status"), [("200", 200), ("201", 201), ("204", 204), ("404", 204), ("x", 204)])
def test_a_form_chooses_its_status(bucket, asked, status):
    reply = post(bucket, presigned(bucket, key="<a&b>", fields={"success_action_status": asked}))
    assert (reply.status, bool(reply.body)) == (status, status == 201)
    if status == 201:
        found = [reply.text(name) for name in ("Location", "Bucket", "Key", "ETag")]
        assert found == [f"{url_of(bucket)}/%3Ca%26b%3E", bucket.name, "<a&b>", etag_of(b"data")]


@pytest.mark.parametrize("field", ["success_action_redirect", "redirect"])
@pytest.mark.parametrize(
    ("url", "location"),
    [
        ("http://app.test/done", "http://app.test/done?{}"),
        ("https://app.test/?a=1#top", "https://app.test/?a=1&{}#top"),
        ("javascript:alert(1)", None),
        ("http://app.test/\r\nSet-Cookie: a=b", None),
    ],
)
def test_a_form_redirects_to_a_url_that_can_be_read(bucket, field, url, location):
    reply = post(bucket, presigned(bucket, key="a&b", fields={field: url}))
    etag = etag_of(b"data").replace('"', "%22")
    expected = (303, location.format(f"bucket={bucket.name}&key=a%26b&etag={etag}")) if location else None
    assert (reply.status, reply.headers["location"]) == (expected or (204, f"{url_of(bucket)}/a%26b"))


def test_a_form_makes_a_version_with_tags_and_a_lock(gateway):
    bucket = Bucket(gateway)
    lock = {"x-amz-object-lock-mode": "GOVERNANCE", "x-amz-object-lock-retain-until-date": "2100-01-01T00:00:00Z"}
    tagging = "<Tagging><TagSet><Tag><Key>a b</Key><Value>c+d=é</Value></Tag></TagSet></Tagging>"
    fields = presigned(bucket, fields=lock | {"x-amz-object-lock-legal-hold": "ON", "tagging": tagging})
    assert (post(bucket, fields).error, bucket.keys()) == ((400, "InvalidRequest"), [])
    bucket.put_bucket_versioning(VersioningConfiguration={"Status": "Enabled"})
    bucket.put_object_lock_configuration(ObjectLockConfiguration={"ObjectLockEnabled": "Enabled"})
    version = post(bucket, fields).headers["x-amz-version-id"]
    found = bucket.head("key", VersionId=version)
    assert (found["ObjectLockMode"], found["ObjectLockLegalHoldStatus"]) == ("GOVERNANCE", "ON")
    assert bucket.get_object_tagging(Key="key")["TagSet"] == [{"Key": "a b", "Value": "c+d=é"}]


@pytest.mark.parametrize("algorithm", ["CRC32", "CRC32C", "CRC64NVME", "SHA1", "SHA256"])
def test_a_checksum_is_checked_and_kept(bucket, algorithm):
    name, value = f"x-amz-checksum-{algorithm.lower()}", checksum(algorithm, b"data")
    fields = presigned(bucket, fields={"x-amz-checksum-algorithm": algorithm, name: value})
    assert (post(bucket, fields, b"other").error, bucket.keys()) == ((400, "BadDigest"), [])
    assert post(bucket, fields).headers[name] == value
    assert bucket.head("key", ChecksumMode="ENABLED")[f"Checksum{algorithm}"] == value


@pytest.mark.parametrize(
    ("fields", "error"),
    [
        ({"Content-MD5": checksum("MD5", b"other")}, (400, "BadDigest")),
        ({"x-amz-checksum-sha1": "nonsense"}, (400, "BadDigest")),
        ({"acl": "public-read"}, (400, "AccessControlListNotSupported")),
        ({"x-amz-server-side-encryption": "aws:kms"}, (501, "NotImplemented")),
        ({"x-amz-website-redirect-location": "/other"}, (501, "NotImplemented")),
        ({"x-amz-security-token": "token"}, (400, "InvalidToken")),
        ({"x-amz-meta-a": "x" * 3000}, (400, "MetadataTooLarge")),
        ({"x-amz-meta-a b": "x"}, (400, "InvalidArgument")),
        ({"Content-Type": "a\r\nSet-Cookie: b"}, (400, "InvalidArgument")),
        ({"tagging": "<Tagging>"}, (400, "MalformedXML")),
        ({"If-None-Match": "*"}, (412, "PreconditionFailed")),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_field_is_refused_as_the_header_would_be(untouched, fields, error):
    assert post(untouched, presigned(untouched, fields=fields)).error == error


@pytest.mark.parametrize(
    ("condition", "fields", "status"),
    [
        ({"x-amz-meta-a": "1"}, {"X-AMZ-META-A": "1"}, 204),
        ({"x-amz-meta-a": "1"}, {"x-amz-meta-a": "12"}, 403),
        ({"x-amz-meta-a": "1"}, {}, 403),
        ({"x-amz-meta-a": "1"}, {"x-amz-meta-a": "1", "X-Amz-Meta-A": "2"}, 403),
        ({"x-amz-meta-a": "1,2"}, {"x-amz-meta-a": "1", "X-Amz-Meta-A": "2"}, 204),
        (["EQ", "$X-Amz-Meta-A", "v"], {"x-amz-meta-a": "v"}, 204),
        (["eq", "$x-amz-meta-a", "v"], {"x-amz-meta-a": "V"}, 403),
        (["starts-with", "$x-amz-meta-a", "ab"], {"x-amz-meta-a": "abc"}, 204),
        (["starts-with", "$x-amz-meta-a", "ab"], {"x-amz-meta-a": "a"}, 403),
        (["starts-with", "$x-amz-meta-a", ""], {}, 204),
        (["starts-with", "$Content-Type", "image/"], {"Content-Type": "image/png, image/gif"}, 204),
        (["starts-with", "$Content-Type", "image/"], {"Content-Type": "image/png,text/html"}, 403),
        (["starts-with", "$key", ""], {"x-amz-meta-unlisted": "1"}, 403),
        (["starts-with", "$key", ""], {"x-ignore-unlisted": b"\xff"}, 204),
        (["starts-with", "$x-amz-meta-a", ""], {"x-amz-meta-a": b"\xff"}, 400),
        (["starts-with", "$key", ""], {"bucket": "another"}, 403),
        ({"bucket": "another"}, {}, 403),
    ],
    ids=str,
)
def test_each_condition_must_hold_and_each_field_have_one(bucket, condition, fields, status):
    assert post_under(bucket, [condition], fields).status == status
    assert bucket.keys() == (["key"] if status == 204 else [])


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize(
    ("least", "most", "size", "code"),
    [
        (0, 0, 0, None),
        (0, 0, 1, "EntityTooLarge"),
        (5, 10, 4, "EntityTooSmall"),
        (5, 10, 5, None),
        ("5", "10", 10, None),
        (5, 10, 11, "EntityTooLarge"),
        (0, 2 * MIB, 2 * MIB, None),
        (0, 2 * MIB, 2 * MIB + 1, "EntityTooLarge"),
        (2 * MIB, 3 * MIB, 2 * MIB - 1, "EntityTooSmall"),
    ],
)
def test_the_files_size_must_be_in_range(bucket, least, most, size, code, chunked):
    body = form(presigned(bucket, conditions=[["content-length-range", least, most]]), bytes(size))
    reply = post_in_chunks(bucket, body, 50000) if chunked else submit(bucket.gateway, url_of(bucket), body)
    assert (reply.error, bucket.keys()) == (((400, code), []) if code else ((204, None), ["key"]))


@pytest.mark.parametrize(
    ("conditions", "length", "error"),
    [
        ([["content-length-range", 0, 10]], MIB, (400, "EntityTooLarge")),
        ([], 6 << 30, (400, "EntityTooLarge")),
        ([{"x-amz-meta-a": "1"}], MIB, DENIED),
    ],
)
def test_a_refusal_does_not_wait_for_the_file(untouched, conditions, length, error):
    body = form(presigned(untouched, conditions=conditions), bytes(100))[:-50]
    head = head_of("POST", url_of(untouched), {"content-type": FORM_TYPE, "content-length": length})
    with untouched.gateway.connect() as connection:
        assert connection.exchange(head + body).error == error


@pytest.mark.parametrize("version", VERSIONS)
def test_only_the_root_keys_signature_will_do(untouched, version):
    fields = presigned(untouched, version)
    signature, owner = (
        ("x-amz-signature", "x-amz-credential") if version == "SigV4" else ("signature", "AWSAccessKeyId")
    )
    other_policy = presigned(untouched, version, conditions=[["starts-with", "$acl", ""]])["policy"]
    for change, error in [
        ({signature: fields[signature][::-1]}, (403, "SignatureDoesNotMatch")),
        ({"policy": other_policy}, (403, "SignatureDoesNotMatch")),
        ({owner: "X" + fields[owner]}, (403, "InvalidAccessKeyId")),
        ({"key": "other"}, DENIED),
    ]:
        assert post(untouched, fields | change).error == error
    for left_out in fields:
        assert post(untouched, {n: v for n, v in fields.items() if n != left_out}).error == (400, "InvalidArgument")


def test_a_form_without_a_signature_is_refused(untouched):
    assert post(untouched, {"key": "key"}).error == DENIED
    signed = untouched.request("POST", body=form({"key": "key"}, b"new"), headers={"content-type": FORM_TYPE})
    assert signed.error == DENIED


def test_a_policy_is_for_one_bucket_and_a_time(gateway, untouched):
    assert post(untouched, presigned(Bucket(gateway))).error == DENIED
    names = [{"bucket": untouched.name}, {"key": "key"}]
    for text in (policy_text(names, timedelta(seconds=-1)), policy_text(names[1:])):
        assert post(untouched, {"key": "key"} | signed_policy(gateway, text)).error == DENIED
    gone = Bucket(gateway)
    gone.delete_bucket()
    assert post(gone, presigned(gone)).error == (404, "NoSuchBucket")


@pytest.mark.parametrize(
    "text",
    [
        *["", "[]", "{", '{"conditions": []}', '{"expiration": "2100-01-01T00:00:00Z"}', "[" * 5000 + "]" * 5000],
        '{"expiration": "tomorrow", "conditions": []}',
        '{"expiration": "2100-01-01T00:00:00Z", "conditions": [], "other": 1}',
        *[
            json.dumps({"expiration": "2100-01-01T00:00:00Z", "conditions": [condition]})
            for condition in (
                *[{}, {"a": "1", "b": "2"}, {"a": ["1"]}, "text", ["eq", "key", "key"], ["like", "$key", "k"]],
                *[["content-length-range", 0], ["content-length-range", -1, 5], ["content-length-range", 0, 1.5]],
            )
        ],
    ],
    ids=lambda text: text[-40:],
)
def test_a_malformed_policy_is_refused(gateway, untouched, text):
    assert post(untouched, {"key": "key"} | signed_policy(gateway, text)).error == (400, "InvalidPolicyDocument")


def test_a_policy_may_be_written_as_in_awss_examples(gateway, bucket):
    conditions = rf'{{"bucket": "{bucket.name}" }}, ["starts-with", "$key", "\$,]\\$"],'
    text = f'{{ "expiration": "2100-01-01T00:00:00Z",\r\n "conditions": [{conditions}\r\n]\r\n}}'
    assert post(bucket, {"key": r"$,]\$1"} | signed_policy(gateway, text)).status == 204


@pytest.mark.parametrize("key", ["", "k" * 1025, "a\0b"], ids=["empty", "long", "NUL"])
def test_a_key_against_the_rules_is_refused(untouched, key):
    assert post(untouched, presigned(untouched, key="${filename}") | {"key": key}).status == 400


BODIES = {
    "empty": (lambda _: b"", MALFORMED),
    "no last boundary": (lambda fields: form(fields, b"new")[:-4], MALFORMED),
    "cut in the file": (lambda fields: form(fields, bytes(2 * MIB))[:-100], MALFORMED),
    "boundary in the file": (lambda fields: form(fields, f"a\r\n--{BOUNDARY}b".encode()), MALFORMED),
    "no name": (lambda fields: form(fields, b"new").replace(b' name="key"', b""), MALFORMED),
    "open quotation": (lambda fields: form(fields, b"new").replace(b'"key"', b'"key'), MALFORMED),
    "no file": (lambda fields: form(fields, None), (400, "InvalidArgument")),
    "two files": (lambda fields: form(fields, b"new", after=part("file", b"2")), (400, "InvalidArgument")),
    "key after the file": (lambda _: form({}, b"new", after=part("key", "key")), (400, "InvalidArgument")),
    "much before": (
        lambda fields: form({"x-ignore-a": "x" * 20480} | fields, b"new"),
        (400, "MaxPostPreDataLengthExceededError"),
    ),
    "much after": (lambda fields: form(fields, b"new") + bytes(30000), (400, "MaxPostPreDataLengthExceededError")),
}


@pytest.mark.parametrize("fault", BODIES)
def test_a_malformed_form_publishes_nothing(gateway, untouched, fault):
    make, error = BODIES[fault]
    assert submit(gateway, url_of(untouched), make(presigned(untouched))).error == error


def test_a_post_must_be_a_form_with_a_boundary(gateway, untouched):
    body = form(presigned(untouched), b"new")
    assert visit(gateway, "POST", url_of(untouched), body).error == (412, "PreconditionFailed")
    assert submit(gateway, url_of(untouched), body, {"content-type": "multipart/form-data"}).error == MALFORMED


def test_fields_after_the_file_are_ignored_and_the_connection_stays_in_step(bucket):
    body = form(presigned(bucket), b"data", after=part("key", "other") + part("x-amz-meta-a", "1"))
    headers = {
        "content-type": f'Multipart/Form-Data; charset=utf-8; boundary="{BOUNDARY}"',
        "content-length": len(body),
    }
    with bucket.gateway.connect() as connection:
        assert connection.exchange(head_of("POST", url_of(bucket), headers) + body).status == 204
        assert connection.exchange(bucket.signed("GET", "key")).body == b"data"
    assert (bucket.keys(), bucket.head("key")["Metadata"]) == (["key"], {})


def test_a_form_that_is_cut_off_gives_its_space_back(start_gateway):
    bucket = Bucket(start_gateway("--embedded-size", "32MiB"))
    gateway, body = bucket.gateway, form(presigned(bucket), bytes(20 * MIB))
    with gateway.connect() as connection:
        connection.send(head_of("POST", url_of(bucket), {"content-type": FORM_TYPE, "content-length": len(body)}))
        connection.send(body[:-1])
    wait_until(
        lambda: gateway.metric("crowfly_gateway_requests_total", operation="PostObject", status="400") == 1,
        "the refusal",
    )
    assert bucket.keys() == []
    assert submit(gateway, url_of(bucket), body).status == 204


def test_space_placed_for_a_file_that_ends_sooner_is_given_back(start_gateway):
    bucket = Bucket(start_gateway("--embedded-size", "64MiB"))
    fields, data = presigned(bucket, key="${filename}"), random_bytes(2 * MIB + 1)
    for number in range(20):
        assert post_in_chunks(bucket, form(fields, data, filename=number), MIB).status == 204
    for key in bucket.keys():
        assert_same(bucket.get(key), data)
