"""What is not built says so, and never falls through to an operation that is."""

import pytest

from harness.process import wait_until

NOT_IMPLEMENTED = (501, "NotImplemented")
BUCKET_SUBRESOURCES = [
    *["abac", "analytics", "intelligent-tiering", "inventory", "metadataConfiguration", "metadataTable", "metrics"],
    *["default-storage-class", "events", "session"],
]
TURNING_ON = {
    "accelerate": "<AccelerateConfiguration><Status>Enabled</Status></AccelerateConfiguration>",
    "logging": "<BucketLoggingStatus><LoggingEnabled/></BucketLoggingStatus>",
    "notification": "<NotificationConfiguration><EventBridgeConfiguration/></NotificationConfiguration>",
    "replication": "<ReplicationConfiguration/>",
    "requestPayment": "<RequestPaymentConfiguration><Payer>Requester</Payer></RequestPaymentConfiguration>",
    "website": "<WebsiteConfiguration/>",
}
OBJECT_SUBRESOURCES = ["encryption", "restore", "select", "torrent"]
WRITE_HEADERS = {
    "x-amz-storage-class": "GLACIER",
    "x-amz-server-side-encryption": "aws:kms",
    "x-amz-server-side-encryption-context": "e30=",
    "x-amz-website-redirect-location": "/other",
    "x-amz-object-lock-event-hold": "ON",
    "x-amz-server-side-encryption-not-yet-invented": "1",
}


@pytest.fixture
def untouched(bucket):
    """A bucket with one object, which the test must leave as they are."""
    bucket.put("key", b"old", Metadata={"a": "1"})
    yield bucket
    assert (bucket.keys(), bucket.get("key"), bucket.head("key")["Metadata"]) == (["key"], b"old", {"a": "1"})
    assert "Uploads" not in bucket.list_multipart_uploads()


@pytest.mark.parametrize("name", BUCKET_SUBRESOURCES)
def test_a_subresource_of_a_bucket(gateway, bucket, name):
    for method in ("GET", "PUT", "POST", "DELETE"):
        assert bucket.request(method, query={name: ""}).error == NOT_IMPLEMENTED, method
    assert bucket.request("HEAD").status == 200
    assert gateway.request("PUT", "/never-made", query={name: ""}).status in (404, 501)
    assert gateway.request("HEAD", "/never-made").status == 404


@pytest.mark.parametrize("name", TURNING_ON)
def test_a_feature_that_cannot_be_turned_on(untouched, name):
    assert untouched.request("PUT", query={name: ""}, body=TURNING_ON[name].encode()).error == NOT_IMPLEMENTED


@pytest.mark.parametrize(
    "query",
    [{"not-yet-invented": ""}, {"Tagging": "1"}, {"version_id": "1"}, {"append": "true"}, {"partNumber": "1"}],
    ids=str,
)
def test_a_write_with_an_unknown_or_misspelt_subresource(gateway, untouched, query):
    for method in ("PUT", "POST", "DELETE"):
        for key in ("key", ""):
            assert untouched.request(method, key, query=query).error == NOT_IMPLEMENTED, (method, key)
    assert gateway.request("PUT", "/never-made", query=query).error == NOT_IMPLEMENTED
    assert gateway.request("HEAD", "/never-made").status == 404


def test_a_write_that_has_lost_what_made_it_another_operation(untouched):
    for method, name in (("PUT", "CopyObject"), ("DELETE", "AbortMultipartUpload"), ("DELETE", "DeleteObjectTagging")):
        assert untouched.request(method, "key", query={"x-id": name}).error == NOT_IMPLEMENTED
    assert untouched.request("DELETE", "key", query={"upload-id": "1"}).error == NOT_IMPLEMENTED
    assert untouched.request("DELETE", query={"id": "1"}).error == NOT_IMPLEMENTED
    for name in ("x-amz-rename-source", "x-amz-copy-source-range"):
        assert untouched.request("PUT", "key", headers={name: "1"}).error == NOT_IMPLEMENTED


def test_a_refusal_is_counted_under_its_own_name(gateway, bucket):
    names = ["PutBucketReplication", "Unknown", "CreateBucket"]

    def counts():
        return [gateway.metric("crowfly_gateway_requests_total", operation=name) for name in names]

    before = counts()
    assert "PutBucketReplication" in bucket.request("PUT", query={"replication": ""}).text("Message")
    assert "not-yet-invented" in bucket.request("PUT", query={"not-yet-invented": ""}).text("Message")
    wait_until(lambda: counts() == [before[0] + 1, before[1] + 1, before[2]], "both are counted")


@pytest.mark.parametrize("name", OBJECT_SUBRESOURCES)
def test_a_subresource_of_an_object(untouched, name):
    for method in ("GET", "PUT", "POST", "DELETE"):
        assert untouched.request(method, "key", query={name: ""}).error == NOT_IMPLEMENTED, method


@pytest.mark.parametrize(
    ("method", "key", "name"),
    [
        ("PUT", "key", "uploads"),
        ("DELETE", "key", "uploads"),
        ("PUT", "key", "delete"),
        ("DELETE", "key", "partNumber"),
    ],
)
def test_a_subresource_that_is_built_for_another_method(untouched, method, key, name):
    assert untouched.request(method, key, query={name: "1"}).status in (400, 405, 501)


@pytest.mark.parametrize("name", WRITE_HEADERS)
def test_a_header_of_a_write(untouched, name):
    header = {name: WRITE_HEADERS[name]}
    copy = {"x-amz-copy-source": f"{untouched.name}/key"}
    assert untouched.request("PUT", "key", body=b"new", headers=header).error == NOT_IMPLEMENTED
    assert untouched.request("PUT", "key", body=b"new", query=header).error == NOT_IMPLEMENTED
    assert untouched.request("PUT", "copy", headers=header | copy).error == NOT_IMPLEMENTED
    assert untouched.request("POST", "key", query={"uploads": ""}, headers=header).error == NOT_IMPLEMENTED


@pytest.mark.parametrize(
    "header", [{"range": "bytes=0-1"}, {"content-range": "bytes 0-1/3"}, {"x-amz-checksum-blake3": "AAAA"}], ids=str
)
def test_a_header_that_a_put_cannot_honour(untouched, header):
    assert untouched.request("PUT", "key", body=b"ne", headers=header).error == NOT_IMPLEMENTED


def test_a_request_for_s3_control_is_not_taken_for_one_on_an_object(untouched):
    reply = untouched.request("PUT", "v20180820/configuration/publicAccessBlock", headers={"x-amz-account-id": "1"})
    assert reply.error == (405, "MethodNotAllowed") and reply.body.count(b"ErrorResponse") == 2


def test_another_method(untouched):
    assert untouched.request("PATCH", "key", body=b"new").status in (405, 501)
