from concurrent.futures import ThreadPoolExecutor
from urllib.parse import unquote_plus

import pytest

from harness.objects import (
    MIB,
    Bucket,
    Upload,
    assert_same,
    checksum,
    etag_of,
    multipart_etag_of,
    random_bytes,
    refused,
)
from harness.process import wait_until

PARTS = [random_bytes(5 * MIB + 3), random_bytes(5 * MIB), b"the last part may be short"]
WHOLE = b"".join(PARTS)


def test_parts_sent_in_any_order_make_one_object(bucket):
    upload = Upload(bucket, "key", Metadata={"a": "1"}, ContentType="text/csv")
    entries = {number: upload.put(number, part) for number, part in [(10000, PARTS[2]), (2, PARTS[0]), (7, PARTS[1])]}
    upload.put(5, b"never listed")
    assert entries[2]["ETag"] == etag_of(PARTS[0])
    assert bucket.keys() == []

    result = upload.complete([entries[2], entries[7], entries[10000]])
    assert (result["Bucket"], result["Key"], result["ETag"]) == (bucket.name, "key", multipart_etag_of(PARTS))
    reply = bucket.get_object(Key="key")
    assert (reply["ETag"], reply["Metadata"], reply["ContentType"]) == (result["ETag"], {"a": "1"}, "text/csv")
    assert_same(reply["Body"].read(), WHOLE)
    assert_same(bucket.get("key", Range=f"bytes={5 * MIB}-{10 * MIB + 5}"), WHOLE[5 * MIB : 10 * MIB + 6])
    assert "Uploads" not in bucket.list_multipart_uploads()


def test_a_part_number_reads_that_part(bucket):
    bucket.put_parts("key", PARTS)
    reply = bucket.request("GET", "key", query={"partNumber": 2})
    assert (reply.status, reply.headers["etag"]) == (206, multipart_etag_of(PARTS))
    assert reply.headers["content-range"] == f"bytes {5 * MIB + 3}-{10 * MIB + 2}/{len(WHOLE)}"
    assert reply.headers["x-amz-mp-parts-count"] == "3"
    assert_same(reply.body, PARTS[1])
    assert bucket.head("key", PartNumber=3)["ContentLength"] == len(PARTS[2])
    with refused(400, "InvalidPart"):
        bucket.get("key", PartNumber=4)
    with refused(400, "InvalidRequest"):
        bucket.get("key", PartNumber=1, Range="bytes=0-1")


def test_a_plain_object_is_its_own_first_part(bucket):
    bucket.put("key", b"data")
    assert bucket.get("key", PartNumber=1) == b"data"
    with refused(400, "InvalidPart"):
        bucket.get("key", PartNumber=2)


@pytest.mark.parametrize("parts", [[b""], [PARTS[1], b""]], ids=["alone", "after another"])
def test_the_last_part_may_be_empty(bucket, parts):
    assert bucket.put_parts("key", parts)["ETag"] == multipart_etag_of(parts)
    assert_same(bucket.get("key"), b"".join(parts))


def test_a_refused_completion_leaves_the_upload_open(bucket):
    upload = Upload(bucket, "key")
    first, replaced = upload.put(1, PARTS[0]), upload.put(2, b"replaced")
    second, third = upload.put(2, b"small"), upload.put(3, b"small too")
    for parts, code in [
        ([second, first], "InvalidPartOrder"),
        ([first, first], "InvalidPartOrder"),
        ([first, replaced], "InvalidPart"),
        ([first, second | {"PartNumber": 4}], "InvalidPart"),
        ([first, second, third], "EntityTooSmall"),
        ([], "MalformedXML"),
    ]:
        with refused(400, code):
            upload.complete(parts)
    assert bucket.keys() == []
    upload.complete([first, second | {"ETag": second["ETag"].strip('"')}])
    assert_same(bucket.get("key"), PARTS[0] + b"small")


@pytest.mark.parametrize("number", [0, 10001, -1, "one", ""])
def test_a_part_number_out_of_range_is_refused(bucket, number):
    query = {"uploadId": Upload(bucket, "key").id, "partNumber": number}
    assert bucket.request("PUT", "key", query=query, body=b"data").error == (400, "InvalidArgument")
    assert bucket.keys() == []


@pytest.mark.parametrize("query", [{"partNumber": 1}, {"uploadId": "x"}], ids=str)
def test_half_of_a_parts_query_does_not_make_it_a_put(bucket, query):
    assert bucket.request("PUT", "key", query=query, body=b"data").status in (400, 404, 405, 501)
    assert bucket.keys() == []


@pytest.mark.parametrize("why", ["aborted", "another key's", "another bucket's", "made up"])
def test_an_upload_that_is_not_open_is_named_as_such(gateway, bucket, why):
    upload = Upload(Bucket(gateway) if why == "another bucket's" else bucket, "key")
    part = upload.put(1, b"data")
    upload.bucket = bucket
    if why == "aborted":
        bucket.abort_multipart_upload(**upload.names)
    upload.names |= {"another key's": {"Key": "other"}, "made up": {"UploadId": "1' OR '1"}}.get(why, {})
    for call in (
        lambda: upload.put(1, b"data"),
        lambda: upload.complete([part]),
        lambda: bucket.list_parts(**upload.names),
        lambda: bucket.abort_multipart_upload(**upload.names),
    ):
        with refused(404, "NoSuchUpload"):
            call()
    assert bucket.keys() == []


def test_completing_again_never_brings_back_a_replaced_object(bucket):
    upload = Upload(bucket, "key")
    body = f"<CompleteMultipartUpload><Part><PartNumber>1</PartNumber><ETag>{upload.put(1, b'old')['ETag']}</ETag>"
    body += "</Part></CompleteMultipartUpload>"
    complete = bucket.signed("POST", "key", query={"uploadId": upload.id}, body=body.encode())
    assert bucket.gateway.send(complete).status == 200
    bucket.put("key", b"new")
    assert bucket.gateway.send(complete).error in [(200, None), (404, "NoSuchUpload")]
    assert bucket.get("key") == b"new"


def test_a_part_sent_again_during_completion_never_mixes_in(bucket):
    def resend(upload):
        return bucket.request("PUT", "key", query={"uploadId": upload.id, "partNumber": 1}, body=b"resent").error

    with ThreadPoolExecutor(1) as pool:
        for _ in range(20):
            bucket.put("key", b"before")
            upload = Upload(bucket, "key")
            part = upload.put(1, b"listed")
            resent = pool.submit(resend, upload)
            try:
                upload.complete([part])
                outcome = ((404, "NoSuchUpload"), b"listed")
            except bucket.gateway.s3.exceptions.ClientError as error:
                assert error.response["Error"]["Code"] == "InvalidPart"
                outcome = ((200, None), b"before")
            assert (resent.result(), bucket.get("key")) == outcome


def test_a_part_still_arriving_at_completion_is_refused(bucket):
    upload = Upload(bucket, "key")
    part = upload.put(1, b"listed")
    late = bucket.signed("PUT", "key", query={"uploadId": upload.id, "partNumber": 1}, body=PARTS[0])
    with bucket.gateway.connect() as connection:
        connection.send(bytes(late)[:-1])
        upload.complete([part])
        assert connection.exchange(late.body[-1:]).error == (404, "NoSuchUpload")
    assert bucket.get("key") == b"listed"


def test_parts_are_copied_from_ranges_of_another_object(bucket):
    bucket.put_parts("source", PARTS)
    bucket.put("small", b"all of it")
    upload, entries = Upload(bucket, "key"), []
    sources = [("source", {"CopySourceRange": f"bytes=70001-{6 * MIB}"}), ("small", {})]
    for number, (key, extent) in enumerate(sources, 1):
        reply = bucket.upload_part_copy(PartNumber=number, CopySource=f"{bucket.name}/{key}", **upload.names, **extent)
        entries.append({"PartNumber": number, "ETag": reply["CopyPartResult"]["ETag"]})
    bucket.delete_object(Key="source")
    upload.complete(entries)
    assert_same(bucket.get("key"), WHOLE[70001 : 6 * MIB + 1] + b"all of it")


MALFORMED_RANGES = ["bytes=0-", "0-5", "bytes=a-b", "bytes=-5", "bytes=5-2", "bytes=0-1,3-4"]


@pytest.mark.parametrize(
    ("asked", "error"),
    [(asked, (400, "InvalidArgument")) for asked in MALFORMED_RANGES]
    + [(asked, (416, "InvalidRange")) for asked in ["bytes=0-10", "bytes=10-10", "bytes=20-30"]],
)
def test_a_copy_range_needs_both_ends_inside_the_source(bucket, asked, error):
    bucket.put("source", b"0123456789")
    names = Upload(bucket, "key").names
    with refused(*error):
        bucket.upload_part_copy(PartNumber=1, CopySource=f"{bucket.name}/source", CopySourceRange=asked, **names)
    assert "Parts" not in bucket.list_parts(**names)


def test_parts_are_listed_in_pages(bucket):
    upload = Upload(bucket, "key")
    for number in (30, 4, 200, 1, 9):
        upload.put(number, b"x" * number)
    paginator = bucket.gateway.s3.get_paginator("list_parts")
    pages = paginator.paginate(Bucket=bucket.name, **upload.names, PaginationConfig={"PageSize": 2})
    assert [[(part["PartNumber"], part["Size"], part["ETag"]) for part in page["Parts"]] for page in pages] == [
        [(number, number, etag_of(b"x" * number)) for number in numbers] for numbers in ([1, 4], [9, 30], [200])
    ]


@pytest.mark.parametrize("page_size", [1, 2, 1000])
def test_uploads_are_listed_by_key_and_then_by_age(bucket, page_size):
    uploads = [(key, Upload(bucket, key).id) for key in ("z", "dir/b", "a b", "dir/a", "a b", "a b")]
    in_order = sorted(uploads, key=lambda upload: upload[0])

    def listed(**asked):
        paginator = bucket.gateway.s3.get_paginator("list_multipart_uploads")
        found = paginator.paginate(Bucket=bucket.name, **asked, PaginationConfig={"PageSize": page_size})
        found = found.build_full_result()
        prefixes = [entry["Prefix"] for entry in found.get("CommonPrefixes", [])]
        return [(entry["Key"], entry["UploadId"]) for entry in found["Uploads"]], prefixes

    assert listed() == (in_order, [])
    assert listed(Prefix="dir/") == (in_order[3:5], [])
    assert listed(Delimiter="/") == (in_order[:3] + in_order[5:], ["dir/"])


def test_parts_that_no_object_uses_give_their_space_back(start_gateway):
    gateway = start_gateway("--lease", "1s")
    bucket = Bucket(gateway)
    aborted, completed = Upload(bucket, "aborted"), Upload(bucket, "completed")
    for upload, number in [(aborted, 1), (completed, 1), (completed, 2)]:
        upload.put(number, random_bytes(MIB))
    bucket.abort_multipart_upload(**aborted.names)
    completed.complete([completed.put(1, b"one block")])
    wait_until(lambda: gateway.space("retired") == 0, "the retired blocks are free")
    assert gateway.space("live") == 4096


def test_two_uploads_of_a_key_keep_their_parts_apart(bucket):
    bucket.put("key", b"old")
    aborted, completed = Upload(bucket, "key", Metadata={"a": "1"}), Upload(bucket, "key")
    part = completed.put(1, b"completed")
    aborted.put(1, b"aborted")
    bucket.abort_multipart_upload(**aborted.names)
    assert bucket.get("key") == b"old"
    bucket.delete_object(Key="key")
    completed.complete([part])
    assert (bucket.get("key"), bucket.head("key")["Metadata"]) == (b"completed", {})


def test_a_part_that_fails_leaves_the_one_before_it(bucket):
    upload = Upload(bucket, "key")
    part = upload.put(1, b"good")
    with refused(400, "BadDigest"):
        bucket.upload_part(PartNumber=1, Body=b"bad", ContentMD5=checksum("MD5", b"other"), **upload.names)
    upload.complete([part])
    assert bucket.get("key") == b"good"


def test_aborting_after_completion_leaves_the_object(bucket):
    upload = Upload(bucket, "key")
    upload.complete([upload.put(1, b"data")])
    assert bucket.request("DELETE", "key", query={"uploadId": upload.id}).error in [(204, None), (404, "NoSuchUpload")]
    assert bucket.get("key") == b"data"


def test_an_empty_upload_id_does_not_make_an_abort_a_delete(bucket):
    bucket.put("key", b"data")
    assert bucket.request("DELETE", "key", query={"uploadId": ""}).status in (400, 404)
    assert bucket.get("key") == b"data"


def test_a_completion_reads_xml_as_each_sdk_writes_it(bucket):
    upload = Upload(bucket, "key")
    digits = upload.put(1, b"data")["ETag"].strip('"')
    body = f"""<?xml version="1.0" encoding="UTF-8"?>
        <CompleteMultipartUpload xmlns="http://s3.amazonaws.com/doc/2006-03-01/">
          <Part><ETag>&#34;{digits}&quot;</ETag><PartNumber>1</PartNumber></Part>
        </CompleteMultipartUpload>"""
    headers = {"content-type": "application/x-www-form-urlencoded"}
    assert (
        bucket.request("POST", "key", query={"uploadId": upload.id}, headers=headers, body=body.encode()).status == 200
    )
    assert (bucket.get("key"), bucket.head("key")["ContentType"]) == (b"data", "binary/octet-stream")


def test_a_key_marker_alone_starts_after_all_of_that_keys_uploads(bucket):
    for key in "aac":
        Upload(bucket, key)
    for marker in "ab":
        assert [entry["Key"] for entry in bucket.list_multipart_uploads(KeyMarker=marker)["Uploads"]] == ["c"]


def test_a_listing_of_uploads_encodes_its_names_on_request(bucket):
    for key in ("é+%41/a+", "é+%41/b"):
        Upload(bucket, key)
    query = {"uploads": "", "prefix": "é+", "key-marker": "é+", "max-uploads": 1, "encoding-type": "url"}
    reply = bucket.request("GET", query=query)
    expected = {"Key": "é+%41/a+", "NextKeyMarker": "é+%41/a+", "KeyMarker": "é+", "Prefix": "é+"}
    assert {name: unquote_plus(reply.text(name)) for name in expected} == expected


@pytest.mark.parametrize("number", [0, -1, 10001, "one"])
def test_a_read_of_a_part_number_out_of_range_is_refused(bucket, number):
    bucket.put("key", b"data")
    assert bucket.request("GET", "key", query={"partNumber": number}).error == (400, "InvalidArgument")


def test_a_copied_part_has_the_md5_of_its_range_and_obeys_its_conditions(bucket):
    bucket.put("source", b"0123456789")
    asked = {"PartNumber": 1, "CopySource": f"{bucket.name}/source", **Upload(bucket, "key").names}
    for first, last in [(0, 0), (9, 9), (0, 9)]:
        reply = bucket.upload_part_copy(CopySourceRange=f"bytes={first}-{last}", **asked)
        assert reply["CopyPartResult"]["ETag"] == etag_of(b"0123456789"[first : last + 1])
    with refused(412, "PreconditionFailed"):
        bucket.upload_part_copy(CopySourceIfMatch=etag_of(b"other"), **asked)


def test_a_part_may_be_copied_from_an_empty_object_or_the_one_it_will_replace(bucket):
    bucket.put("key", PARTS[0])
    bucket.put("empty", b"")
    upload, entries = Upload(bucket, "key"), []
    for number, key in enumerate(["key", "key", "empty"], 1):
        reply = bucket.upload_part_copy(PartNumber=number, CopySource=f"{bucket.name}/{key}", **upload.names)
        entries.append({"PartNumber": number, "ETag": reply["CopyPartResult"]["ETag"]})
    upload.complete(entries)
    assert_same(bucket.get("key"), PARTS[0] * 2)
