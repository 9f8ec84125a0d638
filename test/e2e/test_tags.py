import uuid
from urllib.parse import urlencode

import pytest

from harness.direct import DirectClient
from harness.objects import refused
from harness.versions import versioned_bucket

TAGS = {"a b": "1+1=2", "empty": "", "é/日本": "x@y.z"}
HEADER = "a+b=1%2B1%3D2&%C3%A9/%E6%97%A5%E6%9C%AC=x@y.z&empty"


def tag_set(tags):
    return {"TagSet": [{"Key": key, "Value": value} for key, value in tags]}


def tags_of(bucket, key, **version):
    return {tag["Key"]: tag["Value"] for tag in bucket.get_object_tagging(Key=key, **version)["TagSet"]}


def test_each_way_of_writing_takes_tags(bucket):
    bucket.put("put", b"data", Tagging=HEADER)
    bucket.put_parts("parts", [b"data"], Tagging=HEADER)
    DirectClient(bucket).put("direct", b"data", **{"x-amz-tagging": HEADER})
    bucket.copy_object(Key="copy", CopySource=f"{bucket.name}/put", MetadataDirective="REPLACE", Tagging="not=used")
    for key in ("put", "parts", "direct", "copy"):
        assert (tags_of(bucket, key), bucket.get_object(Key=key)["TagCount"]) == (TAGS, 3)
    bucket.copy_object(Key="copy", CopySource=f"{bucket.name}/put", TaggingDirective="REPLACE", Tagging="new=1")
    assert tags_of(bucket, "copy") == {"new": "1"}
    bucket.put("put", b"anew")
    assert tags_of(bucket, "put") == {} and "TagCount" not in bucket.get_object(Key="put")


def test_tags_belong_to_a_version_and_change_nothing_else(gateway):
    bucket = versioned_bucket(gateway)
    old, new = (bucket.put("key", data, Tagging="first=1")["VersionId"] for data in (b"old", b"new"))
    before = bucket.list_object_versions()["Versions"]
    assert bucket.put_object_tagging(Key="key", VersionId=old, Tagging=tag_set(TAGS.items()))["VersionId"] == old
    assert tags_of(bucket, "key") == {"first": "1"}
    assert bucket.delete_object_tagging(Key="key")["VersionId"] == new
    assert (tags_of(bucket, "key"), tags_of(bucket, "key", VersionId=old)) == ({}, TAGS)
    assert bucket.list_object_versions()["Versions"] == before
    bucket.delete_object(Key="key", VersionId=new)
    assert tags_of(bucket, "key") == TAGS
    with refused(404, "NoSuchKey"):
        bucket.put_object_tagging(Key="absent", Tagging=tag_set([]))


BAD = {
    "eleven": [(str(number), "") for number in range(11)],
    "twice": [("a", "1"), ("b", "1"), ("a", "2")],
    "long key": [("k" * 129, "")],
    "long in UTF-16": [("k", "\U00020000" * 129)],
    "reserved": [("aws:name", "")],
    "not XML": [("k", "\ufffe")],
    "markup": [("k", "<b>")],
    "line break": [("k", "a\r\nb")],
}


@pytest.mark.parametrize("tags", BAD.values(), ids=BAD)
def test_bad_tags_change_nothing(bucket, tags):
    bucket.put("key", b"old", Tagging="kept=1")
    with refused(400, "InvalidTag"):
        bucket.put_object_tagging(Key="key", Tagging=tag_set(tags))
    with refused(400, "InvalidTag"):
        bucket.put("key", b"new", Tagging=urlencode(tags))
    assert (bucket.get("key"), tags_of(bucket, "key")) == (b"old", {"kept": "1"})


def test_the_longest_tags_are_kept(bucket):
    tags = {f"{number}" + "é" * 127: "日" * 256 for number in range(10)}
    bucket.put("key", b"")
    bucket.put_object_tagging(Key="key", Tagging=tag_set(tags.items()))
    assert tags_of(bucket, "key") == tags


def test_a_bucket_has_up_to_fifty_tags(bucket):
    fifty = tag_set((f"{number:02}", "é") for number in range(50))
    bucket.put_bucket_tagging(Tagging=fifty)
    with refused(400, "InvalidTag"):
        bucket.put_bucket_tagging(Tagging=tag_set((str(number), "") for number in range(51)))
    assert bucket.get_bucket_tagging()["TagSet"] == fifty["TagSet"]
    bucket.delete_bucket_tagging()
    with refused(404, "NoSuchTagSet"):
        bucket.get_bucket_tagging()


def test_a_buckets_tags_come_and_go_with_it(gateway):
    name, tags = f"b-{uuid.uuid4().hex[:12]}", tag_set(TAGS.items())["TagSet"]
    gateway.s3.create_bucket(Bucket=name, CreateBucketConfiguration={"Tags": tags})
    assert gateway.s3.get_bucket_tagging(Bucket=name)["TagSet"] == tags
    gateway.s3.delete_bucket(Bucket=name)
    gateway.s3.create_bucket(Bucket=name)
    with refused(404, "NoSuchTagSet"):
        gateway.s3.get_bucket_tagging(Bucket=name)
