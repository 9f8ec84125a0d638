"""What is not built says so, and never falls through to an operation that is."""

import pytest

NOT_IMPLEMENTED = (501, "NotImplemented")
BUCKET_SUBRESOURCES = [
    *["abac", "analytics", "intelligent-tiering", "inventory", "metadataConfiguration", "metadataTable", "metrics"],
    *["session", "not-yet-invented"],
]
ONLY_READ = [
    "accelerate",
    "logging",
    "notification",
    "replication",
    "requestPayment",
    "website",
]
OBJECT_SUBRESOURCES = ["encryption", "renameObject", "restore", "select", "torrent", "not-yet-invented"]
WRITE_HEADERS = {
    "x-amz-storage-class": "GLACIER",
    "x-amz-server-side-encryption": "aws:kms",
    "x-amz-server-side-encryption-context": "e30=",
    "x-amz-website-redirect-location": "/other",
    "x-amz-write-offset-bytes": "3",
    "x-amz-not-yet-invented": "1",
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


@pytest.mark.parametrize("name", ONLY_READ)
def test_a_configuration_that_can_only_be_read(untouched, name):
    assert untouched.request("PUT", query={name: ""}, body=b"<Configuration/>").error == NOT_IMPLEMENTED
    assert untouched.request("DELETE", query={name: ""}).error == NOT_IMPLEMENTED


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
    "header", [{"range": "bytes=0-1"}, {"content-range": "bytes 0-1/3"}, {"x-amz-tagging-directive": "OTHER"}], ids=str
)
def test_a_header_that_a_put_cannot_honour(untouched, header):
    assert untouched.request("PUT", "key", body=b"ne", headers=header).error == NOT_IMPLEMENTED


def test_another_method(untouched):
    assert untouched.request("PATCH", "key", body=b"new").status in (405, 501)


def test_headers_that_ask_for_what_is_so_anyway_are_accepted(bucket):
    bucket.put("key", b"data", ACL="private", StorageClass="STANDARD")
    assert bucket.request("GET", "key", query={"x-id": "GetObject"}, headers={"x-amz-user-agent": "js"}).body == b"data"
