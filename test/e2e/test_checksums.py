import pytest

from harness.objects import ALGORITHMS, MIB, Bucket, Upload, assert_same, checksum, digest, random_bytes, refused

DATA = random_bytes(200_001)
PARTS = [random_bytes(5 * MIB + 1), random_bytes(1000)]
WHOLE = b"".join(PARTS)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_checksum_is_kept_and_served_on_request(either_gateway, algorithm):
    """boto3 sends it in a header over HTTP, and in a trailer over HTTPS."""
    bucket, field, value = Bucket(either_gateway), f"Checksum{algorithm}", checksum(algorithm, DATA)
    assert bucket.put("key", DATA, ChecksumAlgorithm=algorithm)[field] == value
    reply = bucket.get_object(Key="key", ChecksumMode="ENABLED")
    assert (reply[field], reply["ChecksumType"], reply.get("ContentEncoding")) == (value, "FULL_OBJECT", None)
    assert_same(reply["Body"].read(), DATA)
    assert field not in bucket.head("key")
    assert field not in bucket.get_object(Key="key", ChecksumMode="ENABLED", Range="bytes=0-9")


@pytest.mark.parametrize("algorithm", ["MD5", *ALGORITHMS])
@pytest.mark.parametrize("size", [0, 10, 3 * MIB])
def test_a_wrong_checksum_leaves_the_old_object(bucket, algorithm, size):
    bucket.put("key", b"old")
    header = "content-md5" if algorithm == "MD5" else f"x-amz-checksum-{algorithm.lower()}"
    reply = bucket.request("PUT", "key", body=random_bytes(size), headers={header: checksum(algorithm, b"other")})
    assert reply.error == (400, "BadDigest")
    assert bucket.get("key") == b"old"


@pytest.mark.parametrize(
    ("headers", "code"),
    [
        ({"content-md5": "not base64"}, "InvalidDigest"),
        ({"content-md5": checksum("SHA1", b"new")}, "InvalidDigest"),
        ({"x-amz-checksum-crc32": "not base64"}, "BadDigest"),
        ({"x-amz-checksum-crc32": checksum("SHA1", b"new")}, "BadDigest"),
        ({f"x-amz-checksum-{name}": checksum(name.upper(), b"new") for name in ("crc32", "sha1")}, "InvalidRequest"),
        ({"x-amz-sdk-checksum-algorithm": "CRC32"}, "InvalidRequest"),
        ({"x-amz-content-sha256": digest("SHA256", b"other").hex()}, "XAmzContentSHA256Mismatch"),
        ({"x-amz-content-sha256": "not a digest"}, "InvalidArgument"),
        ({"content-md5": checksum("MD5", b"other"), "x-amz-checksum-crc32": checksum("CRC32", b"new")}, "BadDigest"),
    ],
    ids=str,
)
def test_a_bad_digest_header_is_refused(bucket, headers, code):
    assert bucket.request("PUT", "key", body=b"new", headers=headers).error == (400, code)
    assert bucket.keys() == []


@pytest.mark.parametrize("algorithm", [name for name in ALGORITHMS if name != "CRC64NVME"])
def test_a_composite_checksum_is_that_of_the_parts_checksums(bucket, algorithm):
    field = f"Checksum{algorithm}"
    value = checksum(algorithm, b"".join(digest(algorithm, part) for part in PARTS)) + "-2"
    assert bucket.put_parts("key", PARTS, ChecksumAlgorithm=algorithm)[field] == value
    head = bucket.head("key", ChecksumMode="ENABLED")
    assert (head[field], head["ChecksumType"]) == (value, "COMPOSITE")
    assert_same(bucket.get("key", PartNumber=2, ChecksumMode="ENABLED"), PARTS[1])


@pytest.mark.parametrize(
    "asked",
    [
        {"ChecksumAlgorithm": "CRC64NVME"},
        {"ChecksumAlgorithm": "CRC32", "ChecksumType": "FULL_OBJECT"},
        {"ChecksumAlgorithm": "CRC32C", "ChecksumType": "FULL_OBJECT"},
    ],
    ids=lambda asked: asked["ChecksumAlgorithm"],
)
def test_a_full_object_checksum_is_that_of_all_the_bytes(bucket, asked):
    algorithm = asked["ChecksumAlgorithm"]
    field, upload = f"Checksum{algorithm}", Upload(bucket, "key", **asked)
    parts = [upload.put(number, part) for number, part in enumerate(PARTS, 1)]
    listed = bucket.list_parts(**upload.names)["Parts"]
    assert [part[field] for part in listed] == [checksum(algorithm, part) for part in PARTS]
    with refused(400, "BadDigest"):
        upload.complete(parts, ChecksumType="FULL_OBJECT", **{field: checksum(algorithm, b"other")})
    with refused(400, "InvalidRequest"):
        upload.complete(parts, MpuObjectSize=len(WHOLE) + 1)
    upload.complete(parts, ChecksumType="FULL_OBJECT", MpuObjectSize=len(WHOLE), **{field: checksum(algorithm, WHOLE)})
    reply = bucket.get_object(Key="key", ChecksumMode="ENABLED")
    assert (reply[field], reply["ChecksumType"]) == (checksum(algorithm, WHOLE), "FULL_OBJECT")
    assert_same(reply["Body"].read(), WHOLE)


@pytest.mark.parametrize(("algorithm", "kind"), [("SHA256", "FULL_OBJECT"), ("CRC64NVME", "COMPOSITE")])
def test_an_algorithm_with_a_type_that_it_cannot_have_is_refused(bucket, algorithm, kind):
    with refused(400, "InvalidRequest"):
        Upload(bucket, "key", ChecksumAlgorithm=algorithm, ChecksumType=kind)


def test_a_parts_checksum_must_be_the_uploads(bucket):
    upload = Upload(bucket, "key", ChecksumAlgorithm="SHA256")
    with refused(400, "InvalidRequest"):
        bucket.upload_part(PartNumber=1, Body=b"data", ChecksumAlgorithm="CRC32", **upload.names)
    with refused(400, "BadDigest"):
        bucket.upload_part(PartNumber=1, Body=b"data", ChecksumSHA256=checksum("SHA256", b"other"), **upload.names)
    with refused(400, "InvalidPart"):
        upload.complete([upload.put(1, b"data") | {"ChecksumSHA256": checksum("SHA256", b"other")}])


def test_a_copied_part_gets_the_uploads_checksum(bucket):
    bucket.put("source", DATA)
    upload = Upload(bucket, "key", ChecksumAlgorithm="CRC64NVME")
    source = {"CopySource": f"{bucket.name}/source", "CopySourceRange": "bytes=5-99999"}
    result = bucket.upload_part_copy(PartNumber=1, **source, **upload.names)["CopyPartResult"]
    assert result["ChecksumCRC64NVME"] == checksum("CRC64NVME", DATA[5:100000])
    upload.complete([{"PartNumber": 1, "ETag": result["ETag"]}])
    assert bucket.head("key", ChecksumMode="ENABLED")["ChecksumCRC64NVME"] == result["ChecksumCRC64NVME"]


def test_an_object_sent_with_no_checksum_gets_crc64nvme(bucket):
    assert bucket.request("PUT", "key", body=DATA).status == 200
    assert bucket.head("key", ChecksumMode="ENABLED")["ChecksumCRC64NVME"] == checksum("CRC64NVME", DATA)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_an_empty_object_has_a_checksum(bucket, algorithm):
    bucket.put("key", b"", ChecksumAlgorithm=algorithm)
    assert bucket.head("key", ChecksumMode="ENABLED")[f"Checksum{algorithm}"] == checksum(algorithm, b"")


@pytest.mark.parametrize(("algorithm", "kind"), [("SHA256", "COMPOSITE"), ("CRC64NVME", "FULL_OBJECT")])
def test_each_step_of_an_upload_names_its_checksum(bucket, algorithm, kind):
    created = bucket.create_multipart_upload(Key="other", ChecksumAlgorithm=algorithm)
    upload = Upload(bucket, "key", ChecksumAlgorithm=algorithm)
    parts = [upload.put(1, DATA)]
    for reply in (created, bucket.list_parts(**upload.names), bucket.list_multipart_uploads()["Uploads"][0]):
        assert (reply["ChecksumAlgorithm"], reply["ChecksumType"]) == (algorithm, kind)

    first, repeated = upload.complete(parts), upload.complete(parts)
    field, head = f"Checksum{algorithm}", bucket.head("key", ChecksumMode="ENABLED")
    assert [(reply[field], reply["ChecksumType"]) for reply in (first, repeated)] == [(head[field], kind)] * 2
    (entry,) = bucket.list_objects_v2()["Contents"]
    assert (entry["ChecksumAlgorithm"], entry["ChecksumType"]) == ([algorithm], kind)


def test_the_parts_of_a_full_object_checksum_need_send_none(bucket):
    upload = Upload(bucket, "key", ChecksumAlgorithm="CRC32", ChecksumType="FULL_OBJECT")
    reply = bucket.request("PUT", "key", query={"uploadId": upload.id, "partNumber": 1}, body=DATA)
    assert upload.complete([{"PartNumber": 1, "ETag": reply.headers["etag"]}])["ChecksumCRC32"] == checksum(
        "CRC32", DATA
    )


def test_a_full_object_checksum_leaves_out_the_parts_that_are_not_listed(bucket):
    upload = Upload(bucket, "key", ChecksumAlgorithm="CRC64NVME")
    upload.put(3, b"replaced")
    first, _, last = upload.put(1, PARTS[0]), upload.put(2, b"not listed"), upload.put(3, PARTS[1])
    assert upload.complete([first, last])["ChecksumCRC64NVME"] == checksum("CRC64NVME", WHOLE)


def test_a_composite_checksum_is_checked_at_completion(bucket):
    upload = Upload(bucket, "key", ChecksumAlgorithm="SHA256")
    part, value = upload.put(1, DATA), checksum("SHA256", digest("SHA256", DATA))
    with refused(400, "BadDigest"):
        upload.complete([part], ChecksumSHA256=checksum("SHA256", DATA) + "-1")
    bare = {"PartNumber": 1, "ETag": part["ETag"]}
    assert upload.complete([bare], ChecksumSHA256=f"{value}-1")["ChecksumSHA256"] == f"{value}-1"


def test_a_completion_cannot_change_the_checksums_type(bucket):
    upload = Upload(bucket, "key", ChecksumAlgorithm="CRC32")
    with refused(400, "BadDigest"):
        upload.complete([upload.put(1, DATA)], ChecksumType="FULL_OBJECT", ChecksumCRC32=checksum("CRC32", DATA))
    assert bucket.keys() == []


def test_a_part_of_a_composite_object_is_served_with_its_own_checksum(bucket):
    bucket.put_parts("key", PARTS, ChecksumAlgorithm="SHA256")
    assert bucket.head("key", PartNumber=2, ChecksumMode="ENABLED")["ChecksumSHA256"] == checksum("SHA256", PARTS[1])


def test_a_part_is_never_served_with_the_checksum_of_the_whole(bucket):
    bucket.put_parts("key", PARTS, ChecksumAlgorithm="CRC64NVME")
    reply = bucket.get_object(Key="key", PartNumber=2, ChecksumMode="ENABLED")
    assert reply.get("ChecksumCRC64NVME") in (None, checksum("CRC64NVME", PARTS[1]))
    assert_same(reply["Body"].read(), PARTS[1])


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_delete_objects_takes_any_checksum_in_place_of_content_md5(either_gateway, algorithm):
    bucket = Bucket(either_gateway)
    bucket.put("key", b"data")
    bucket.delete_objects(Delete={"Objects": [{"Key": "key"}]}, ChecksumAlgorithm=algorithm)
    assert bucket.keys() == []


def test_a_sha256_checksum_and_the_signed_hash_are_each_checked(bucket):
    """One pass over the body serves both."""

    def put(signed, checked):
        headers = {
            "x-amz-content-sha256": digest("SHA256", signed).hex(),
            "x-amz-checksum-sha256": checksum("SHA256", checked),
        }
        return bucket.request("PUT", "key", body=DATA, headers=headers)

    assert put(b"other", DATA).error == (400, "XAmzContentSHA256Mismatch")
    assert put(b"", DATA).error == (400, "XAmzContentSHA256Mismatch")
    assert put(DATA, b"other").error == (400, "BadDigest")
    assert bucket.keys() == []
    assert put(DATA, DATA).status == 200


def test_an_algorithm_that_crowfly_lacks_is_refused_and_nothing_is_stored(bucket):
    bucket.put("source", b"data")
    upload, header = Upload(bucket, "key"), "x-amz-checksum-blake3"
    part = upload.put(1, b"data")
    in_trailer = {
        "x-amz-content-sha256": "STREAMING-UNSIGNED-PAYLOAD-TRAILER",
        "x-amz-decoded-content-length": 1,
        "x-amz-trailer": header,
    }
    listed = f"<Part><PartNumber>1</PartNumber><ETag>{part['ETag']}</ETag><ChecksumBLAKE3>AAAA</ChecksumBLAKE3></Part>"
    completion = f"<CompleteMultipartUpload>{listed}</CompleteMultipartUpload>".encode()
    for reply in (
        bucket.request("PUT", "key", body=f"1\r\na\r\n0\r\n{header}:AAAA\r\n\r\n".encode(), headers=in_trailer),
        bucket.request("PUT", "key", query={"uploadId": upload.id, "partNumber": 2}, headers={header: "AAAA"}),
        bucket.request("POST", "key", query={"uploadId": upload.id}, body=completion),
    ):
        assert reply.error == (501, "NotImplemented") and b"blake3" in reply.body.lower()
    with refused(400, "InvalidRequest") as caught:
        bucket.copy_object(Key="key", CopySource=f"{bucket.name}/source", ChecksumAlgorithm="BLAKE3")
    assert "must be one of CRC32 " in str(caught.value)
    assert bucket.keys() == ["source"]
    assert len(bucket.list_parts(**upload.names)["Parts"]) == 1
