from harness.direct import DirectClient
from harness.objects import MIB, Upload, checksum, etag_of, random_bytes, refused
from harness.versions import versioned_bucket

ALL = ["ETag", "Checksum", "ObjectParts", "StorageClass", "ObjectSize"]


def attributes(bucket, wanted=ALL, **more):
    reply = bucket.get_object_attributes(Key="key", ObjectAttributes=wanted, **more)
    return {name: reply[name] for name in ALL if name in reply}


def test_only_what_was_asked_for_is_given(gateway):
    bucket = versioned_bucket(gateway)
    old = bucket.put("key", b"old", ChecksumAlgorithm="SHA1")["VersionId"]
    DirectClient(bucket).put("key", b"direct")
    assert attributes(bucket, VersionId=old) == {
        "ETag": etag_of(b"old").strip('"'),
        "Checksum": {"ChecksumSHA1": checksum("SHA1", b"old"), "ChecksumType": "FULL_OBJECT"},
        "StorageClass": "STANDARD",
        "ObjectSize": 3,
    }
    assert attributes(bucket, ["Checksum"]) == {
        "Checksum": {"ChecksumCRC32C": checksum("CRC32C", b"direct"), "ChecksumType": "FULL_OBJECT"}
    }
    with refused(400, "InvalidArgument"):
        attributes(bucket, ["ETag", "Colour"])
    bucket.delete_object(Key="key")
    with refused(404, "NoSuchKey"):
        attributes(bucket)


def test_parts_come_in_pages(bucket):
    data = {2: random_bytes(5 * MIB), 3: random_bytes(5 * MIB + 1), 7: b"end"}
    upload = Upload(bucket, "key", ChecksumAlgorithm="SHA256")
    upload.complete([upload.put(number, part) for number, part in data.items()])
    first = attributes(bucket, MaxParts=2)["ObjectParts"]
    rest = attributes(bucket, PartNumberMarker=first["NextPartNumberMarker"])["ObjectParts"]
    assert (first["TotalPartsCount"], first["IsTruncated"], rest["IsTruncated"]) == (3, True, False)
    assert first["Parts"] + rest["Parts"] == [
        {"PartNumber": number, "Size": len(part), "ChecksumSHA256": checksum("SHA256", part)}
        for number, part in data.items()
    ]


def test_a_copy_with_another_algorithm_does_not_show_its_sources_parts_checksums(bucket):
    bucket.put_parts("source", [b"data"], ChecksumAlgorithm="SHA256")
    bucket.copy_object(Key="key", CopySource=f"{bucket.name}/source", ChecksumAlgorithm="CRC32")
    assert attributes(bucket)["ObjectParts"]["Parts"] == [{"PartNumber": 1, "Size": 4}]
    assert "ChecksumSHA256" not in bucket.head("key", PartNumber=1, ChecksumMode="ENABLED")


def test_an_object_has_no_annotations(bucket):
    bucket.put("key", b"")
    assert bucket.request("GET", "key", query={"annotation": ""}).text("AnnotationCount") == "0"
    assert bucket.request("GET", "absent", query={"annotation": ""}).error == (404, "NoSuchKey")
