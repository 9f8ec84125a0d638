import re
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from email.header import decode_header, make_header
from email.utils import parsedate_to_datetime

import pytest

from harness.objects import KIB, MIB, Bucket, Upload, assert_same, checksum, etag_of, random_bytes, refused

AWKWARD_KEYS = [
    *["a b", "a+b", "100%", "%41", "A", "é", "e\u0301", "日本", "😀", "a//b", "a/b", "./a", "a", "a/../b", "b", "/a"],
    *["..", "a?b=c&d", "a#b", "a\\b", "<&>\"'", "a\tb", "a\nb", "a\rb", " a ", "~*()!", "'; DROP TABLE objects;--"],
    *["_crowfly/health", "k" * 1024, "é" * 512],
]


@pytest.mark.parametrize("size", [0, 1, 4095, 4096, 4097, 64 * KIB, 64 * KIB + 1, MIB, MIB + 1, 9 * MIB + 7])
def test_an_object_reads_back_as_it_was_written(either_gateway, size):
    bucket, data = Bucket(either_gateway), random_bytes(size)
    assert bucket.put("key", data)["ETag"] == etag_of(data)
    assert_same(bucket.get("key"), data)
    head = bucket.head("key")
    assert (head["ContentLength"], head["ETag"], head["AcceptRanges"]) == (size, etag_of(data), "bytes")


def test_an_object_longer_than_a_shard_reads_back(bucket):
    data = random_bytes(70 * MIB + 3)
    bucket.put("key", data)
    assert_same(bucket.get("key"), data)
    assert_same(bucket.get("key", Range=f"bytes={62 * MIB - 1}-{65 * MIB}"), data[62 * MIB - 1 : 65 * MIB + 1])


def test_each_awkward_key_is_a_key_of_its_own(bucket):
    for key in AWKWARD_KEYS:
        bucket.put(key, key.encode())
    assert bucket.keys() == sorted(AWKWARD_KEYS, key=str.encode)
    for key in AWKWARD_KEYS:
        bucket.copy_object(Key="copy", CopySource={"Bucket": bucket.name, "Key": key})
        assert bucket.get(key) == bucket.get("copy") == key.encode()
    deleted = bucket.delete_objects(Delete={"Objects": [{"Key": key} for key in AWKWARD_KEYS]})["Deleted"]
    assert sorted(entry["Key"] for entry in deleted) == sorted(AWKWARD_KEYS)
    assert bucket.keys() == ["copy"]


def test_a_put_replaces_bytes_and_metadata(bucket):
    bucket.put("key", b"a longer first version", Metadata={"old": "1"}, ContentType="text/plain")
    bucket.put("key", b"second")
    reply = bucket.get_object(Key="key")
    assert (reply["Body"].read(), reply["Metadata"], reply["ContentType"]) == (b"second", {}, "binary/octet-stream")


def test_a_deleted_object_is_gone_and_can_be_deleted_again(bucket):
    bucket.put("key", b"data")
    assert [bucket.request("DELETE", "key").status for _ in range(2)] == [204, 204]
    with refused(404, "NoSuchKey"):
        bucket.get("key")


def test_deleting_a_folder_marker_leaves_what_is_under_it(bucket):
    bucket.put("dir/", b"")
    bucket.put("dir/x", b"x")
    assert bucket.keys() == ["dir/", "dir/x"]
    bucket.delete_object(Key="dir/")
    assert bucket.keys() == ["dir/x"]


def test_delete_objects_reports_missing_keys_as_deleted(bucket):
    for key in "abc":
        bucket.put(key, b"data")
    reply = bucket.delete_objects(Delete={"Objects": [{"Key": "a"}, {"Key": "missing"}]})
    assert sorted(entry["Key"] for entry in reply["Deleted"]) == ["a", "missing"]
    assert "Deleted" not in bucket.delete_objects(Delete={"Objects": [{"Key": "b"}], "Quiet": True})
    assert bucket.keys() == ["c"]


@pytest.mark.parametrize(("header", "algorithm"), [("content-md5", "MD5"), ("x-amz-checksum-crc32", "CRC32")])
def test_delete_objects_takes_either_digest_and_checks_it(bucket, header, algorithm):
    bucket.put("key", b"data")
    body = b"\xef\xbb\xbf<?xml version='1.0'?>\r\n<Delete>\r\n<Object><Key>key</Key></Object>\r\n</Delete>\r\n"

    def delete(digested):
        return bucket.request("POST", query={"delete": ""}, body=body, headers={header: checksum(algorithm, digested)})

    assert delete(b"other").error == (400, "BadDigest")
    assert bucket.keys() == ["key"]
    assert delete(body).texts("Key") == ["key"]
    assert bucket.keys() == []


HEADERS = {
    "CacheControl": "max-age=60",
    "ContentDisposition": 'attachment; filename="a b.txt"',
    "ContentEncoding": "gzip",
    "ContentLanguage": "cy",
    "ContentType": "text/plain; charset=utf-8",
}


def test_headers_and_metadata_are_kept(bucket):
    metadata = {"colour": "deep  blue", "empty": "", "a.b_c": "<&>"}
    bucket.put("key", b"data", Metadata=metadata, Expires=datetime(2040, 1, 2, tzinfo=UTC), **HEADERS)
    for reply in (bucket.head("key"), bucket.get_object(Key="key")):
        assert {name: reply[name] for name in HEADERS} == HEADERS
        assert (reply["Metadata"], reply["ExpiresString"]) == (metadata, "Mon, 02 Jan 2040 00:00:00 GMT")


def test_a_get_can_override_the_stored_headers(bucket):
    bucket.put("key", b"data", ContentType="image/png")
    reply = bucket.get_object(Key="key", **{f"Response{name}": value for name, value in HEADERS.items()})
    assert {name: reply[name] for name in HEADERS} == HEADERS
    assert bucket.head("key")["ContentType"] == "image/png"


def test_an_override_cannot_add_a_header(bucket):
    bucket.put("key", b"data")
    reply = bucket.request("GET", "key", query={"response-content-type": "a\r\nx-added: 1"})
    assert reply.status in (200, 400) and "x-added" not in reply.headers


def test_metadata_names_come_back_in_lower_case(bucket):
    bucket.request("PUT", "key", headers={"X-Amz-Meta-MyKey": "MyValue"})
    reply = bucket.request("HEAD", "key")
    assert "x-amz-meta-mykey" in reply.header_names and reply.headers["x-amz-meta-mykey"] == "MyValue"


def test_metadata_outside_ascii_comes_back_in_rfc_2047_form(bucket):
    assert bucket.request("PUT", "key", headers={"x-amz-meta-place": "Zürich 日本"}).status == 200
    value = bucket.request("HEAD", "key").headers["x-amz-meta-place"]
    assert value.isascii() and str(make_header(decode_header(value))) == "Zürich 日本"


def test_metadata_sent_twice_is_joined_by_a_comma(bucket):
    request = bucket.signed("PUT", "key", headers={"x-amz-meta-colour": "red,blue"})
    assert bucket.gateway.send(bytes(request).replace(b"red,blue", b"red\r\nX-Amz-Meta-Colour: blue")).status == 200
    assert bucket.head("key")["Metadata"] == {"colour": "red,blue"}


def test_metadata_in_rfc_2047_form_is_not_encoded_again_by_a_put_or_a_copy(bucket):
    bucket.put("key", b"", Metadata={"place": "=?UTF-8?B?WsO8cmljaA==?="})
    bucket.copy_object(Key="copy", CopySource=f"{bucket.name}/key")
    for key in ("key", "copy"):
        assert str(make_header(decode_header(bucket.head(key)["Metadata"]["place"]))) == "Zürich"


def test_metadata_never_becomes_a_header_of_its_own_name(bucket):
    metadata = {"content-type": "a/b", "etag": "1", "x-amz-meta-a": "2", "content-length": "9"}
    bucket.put("key", b"data", Metadata=metadata, ContentType="text/csv")
    head = bucket.head("key")
    assert (head["Metadata"], head["ContentType"], head["ETag"]) == (metadata, "text/csv", etag_of(b"data"))


def test_a_body_is_never_decoded_or_parsed_for_its_headers(bucket):
    headers = {"content-encoding": "gzip", "content-type": "application/x-www-form-urlencoded", "expires": "0"}
    assert bucket.request("PUT", "key", body=b"acl=&a=%zz", headers=headers).status == 200
    reply = bucket.request("GET", "key", headers={"accept-encoding": "identity"})
    assert (reply.body, {name: reply.headers.get(name) for name in headers}) == (b"acl=&a=%zz", headers)


def test_a_key_is_not_found_by_its_folder_or_its_marker(bucket):
    bucket.put("implied/x", b"x")
    bucket.put("marked/", b"a marker may have a body")
    bucket.put("plain", b"")
    for key in ("implied", "implied/", "marked", "plain/", "plain/x"):
        assert bucket.request("GET", key).error == (404, "NoSuchKey")
        assert bucket.request("DELETE", key).status == 204
    assert (bucket.keys(), bucket.get("marked/")) == (["implied/x", "marked/", "plain"], b"a marker may have a body")


@pytest.mark.parametrize(
    ("key", "headers", "status"),
    [("missing", {}, 404), ("key", {"if-match": '"0"'}, 412), ("key", {"range": "bytes=4-"}, 416)],
)
def test_an_error_on_head_has_no_body(bucket, key, headers, status):
    bucket.put("key", b"data")
    with bucket.gateway.connect() as connection:
        assert connection.exchange(bucket.signed("HEAD", key, headers=headers)).status == status
        assert connection.exchange(bucket.signed("GET", "key")).body == b"data"


def test_every_date_in_xml_is_iso_8601_in_utc(start_gateway):
    bucket = Bucket(start_gateway(variables={"TZ": "XYZ-9"}))
    bucket.put("source", b"data")
    upload, source = {"uploadId": Upload(bucket, "key").id}, {"x-amz-copy-source": f"{bucket.name}/source"}
    dates = [
        bucket.gateway.request("GET", "/").text("CreationDate"),
        bucket.request("GET").text("LastModified"),
        bucket.request("GET", query={"uploads": ""}).text("Initiated"),
        bucket.request("PUT", "copy", headers=source).text("LastModified"),
        bucket.request("PUT", "key", query=upload | {"partNumber": 1}, headers=source).text("LastModified"),
        bucket.request("GET", "key", query=upload).text("LastModified"),
    ]
    for date in dates:
        assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", date)
        assert abs(datetime.fromisoformat(date) - datetime.now(UTC)) < timedelta(hours=1)


def test_xml_and_headers_give_the_same_instant(bucket):
    bucket.put("key", b"data")
    in_xml, in_header = bucket.request("GET").text("LastModified"), bucket.request("HEAD", "key").headers
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", in_xml)
    assert re.fullmatch(r"\w{3}, \d\d \w{3} \d{4} \d\d:\d\d:\d\d GMT", in_header["last-modified"])
    assert datetime.fromisoformat(in_xml) == parsedate_to_datetime(in_header["last-modified"])


def test_an_object_has_no_tags(bucket):
    bucket.put("key", b"data")
    assert bucket.get_object_tagging(Key="key")["TagSet"] == []
    with refused(404, "NoSuchKey"):
        bucket.get_object_tagging(Key="missing")


SIZE = 2 * MIB + 100


@pytest.fixture(scope="module")
def ranged(gateway):
    bucket = Bucket(gateway)
    bucket.put("key", random_bytes(SIZE))
    bucket.put("empty", b"")
    return bucket


@pytest.mark.parametrize(
    ("asked", "first", "last"),
    [
        ("0-0", 0, 0),
        ("4095-4096", 4095, 4096),
        ("65535-1048577", 65535, 1048577),
        ("5-", 5, SIZE - 1),
        (f"{SIZE - 1}-", SIZE - 1, SIZE - 1),
        ("100-999999999999", 100, SIZE - 1),
        ("-7", SIZE - 7, SIZE - 1),
        (f"-{SIZE + 1}", 0, SIZE - 1),
    ],
)
def test_a_range_gives_exactly_its_bytes(ranged, asked, first, last):
    for method in ("HEAD", "GET"):
        reply = ranged.request(method, "key", headers={"range": f"bytes={asked}"})
        assert (reply.status, reply.headers["content-range"]) == (206, f"bytes {first}-{last}/{SIZE}")
        assert int(reply.headers["content-length"]) == last - first + 1
    assert_same(reply.body, random_bytes(SIZE)[first : last + 1])


@pytest.mark.parametrize(("key", "asked", "size"), [("key", f"{SIZE}-", SIZE), ("key", "-0", SIZE), ("empty", "0-", 0)])
def test_a_range_past_the_end_is_refused_with_the_size(ranged, key, asked, size):
    reply = ranged.request("GET", key, headers={"range": f"bytes={asked}"})
    assert (reply.error, reply.text("ActualObjectSize")) == ((416, "InvalidRange"), str(size))


@pytest.mark.parametrize("asked", ["bytes=5-2", "bytes=a-b", "lines=1-2", "bytes=0-1,5-6", "bytes=-"])
def test_a_range_that_s3_does_not_read_is_ignored(ranged, asked):
    reply = ranged.request("GET", "key", headers={"range": asked})
    assert (reply.status, len(reply.body)) == (200, SIZE)


def test_readers_see_whole_versions_while_a_key_is_replaced(start_gateway):
    bucket = Bucket(start_gateway("--lease", "1s"))
    versions = [random_bytes(MIB + 1000 * number) for number in range(4)]
    bucket.put("key", versions[0])

    def replace_and_read(number):
        bucket.put("key", versions[number % 4])
        reply = bucket.get_object(Key="key")
        return reply["ETag"], etag_of(reply["Body"].read())

    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(replace_and_read, range(60))) <= {(etag_of(data),) * 2 for data in versions}


@pytest.mark.parametrize("key", ["a\x01b", "a\ufffeb"])
def test_a_key_that_xml_cannot_hold_spoils_no_reply_that_only_echoes_it(bucket, key):
    with refused(404, "NoSuchKey"):
        bucket.get(key)
    bucket.put_parts(key, [b"data"])
    assert (bucket.keys(), bucket.get(key)) == ([key], b"data")
