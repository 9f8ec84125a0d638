from datetime import UTC, datetime, timedelta

import pytest

from harness.objects import Bucket, refused


def test_a_bucket_is_created_listed_and_deleted(start_gateway):
    s3 = start_gateway().s3
    assert s3.list_buckets()["Buckets"] == []
    for name in ("zebra", "my.data.set", "abc", "a" * 63):
        assert s3.create_bucket(Bucket=name)["Location"] == f"/{name}"
        s3.head_bucket(Bucket=name)
    listed = s3.list_buckets()
    assert [entry["Name"] for entry in listed["Buckets"]] == ["a" * 63, "abc", "my.data.set", "zebra"]
    assert abs(listed["Buckets"][0]["CreationDate"] - datetime.now(UTC)) < timedelta(minutes=5)
    assert listed["Owner"]["ID"]

    assert s3.delete_bucket(Bucket="abc")["ResponseMetadata"]["HTTPStatusCode"] == 204
    with refused(404):
        s3.head_bucket(Bucket="abc")
    assert len(s3.list_buckets()["Buckets"]) == 3


def test_buckets_are_listed_by_prefix_and_in_pages(gateway):
    names = [Bucket(gateway, f"paged-{number}").name for number in range(5)]
    pages = list(gateway.s3.get_paginator("list_buckets").paginate(Prefix="paged-", PaginationConfig={"PageSize": 2}))
    assert [[entry["Name"] for entry in page["Buckets"]] for page in pages] == [names[:2], names[2:4], names[4:]]


@pytest.mark.parametrize("name", ["ab", "a" * 64, "Upper", "under_score", "-abc", "abc-", "a..b", "192.168.5.4", "a b"])
def test_a_name_against_the_rules_is_refused(gateway, name):
    assert gateway.request("PUT", f"/{name}").error == (400, "InvalidBucketName")


def test_creating_a_bucket_again_keeps_its_objects(bucket):
    bucket.put("key", b"kept")
    # AWS answers 200 in us-east-1, and 409 in every other region.
    assert bucket.request("PUT").error in [(200, None), (409, "BucketAlreadyOwnedByYou")]
    assert bucket.get("key") == b"kept"


def test_a_bucket_with_objects_is_not_deleted(bucket):
    bucket.put("key", b"kept")
    with refused(409, "BucketNotEmpty"):
        bucket.delete_bucket()
    assert bucket.get("key") == b"kept"


def test_the_location_is_the_gateways_region(bucket, start_gateway):
    assert bucket.get_bucket_location()["LocationConstraint"] is None
    s3 = start_gateway("--region", "eu-west-2").s3
    s3.create_bucket(Bucket="london", CreateBucketConfiguration={"LocationConstraint": "eu-west-2"})
    assert s3.get_bucket_location(Bucket="london")["LocationConstraint"] == "eu-west-2"
    assert s3.head_bucket(Bucket="london")["BucketRegion"] == "eu-west-2"


def test_a_bucket_reports_the_region_that_it_was_made_with(start_gateway):
    s3 = start_gateway("--region", "eu-west-2").s3
    s3.create_bucket(Bucket="home")
    for name, region in (("away", "ap-south-1"), ("odd", "a\r\nB: c")):
        s3.create_bucket(Bucket=name, CreateBucketConfiguration={"LocationConstraint": region})
    for name, region in (("away", "ap-south-1"), ("home", "eu-west-2"), ("odd", "eu-west-2")):
        assert s3.get_bucket_location(Bucket=name)["LocationConstraint"] == region
        assert s3.head_bucket(Bucket=name)["BucketRegion"] == region
    page = s3.list_buckets(BucketRegion="eu-west-2", MaxBuckets=1)
    assert [(one["Name"], one["BucketRegion"]) for one in page["Buckets"]] == [("home", "eu-west-2")]
    assert page["ContinuationToken"]


@pytest.mark.parametrize(
    ("method", "path", "query"),
    [
        ("GET", "", {}),
        ("GET", "", {"list-type": 2}),
        ("GET", "", {"location": ""}),
        ("GET", "", {"uploads": ""}),
        ("DELETE", "", {}),
        ("GET", "/key", {}),
        ("PUT", "/key", {}),
        ("DELETE", "/key", {}),
        ("POST", "/key", {"uploads": ""}),
    ],
)
def test_a_missing_bucket_is_named_as_such(gateway, method, path, query):
    assert gateway.request(method, f"/no-such-bucket{path}", query=query).error == (404, "NoSuchBucket")


def test_buckets_keep_their_keys_apart(gateway):
    first, second = Bucket(gateway), Bucket(gateway)
    first.put("key", b"first")
    second.put("key", b"second")
    second.delete_object(Key="key")
    assert (first.get("key"), second.keys()) == (b"first", [])
