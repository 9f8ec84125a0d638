"""Buckets in host names, and regions. No name is looked up: each request goes to the gateway's loopback address."""

import socket
from urllib.parse import urlsplit

import boto3
import pytest
from botocore.config import Config

from harness import wire
from harness.browser import form, submit, visit
from harness.gateway import Gateway
from harness.objects import Bucket
from harness.process import StartRefused

DOMAIN = "s3.crowfly.test"


@pytest.fixture(scope="module")
def named(tmp_path_factory):
    server = Gateway(tmp_path_factory.mktemp("named"), "--domain", "crowfly.test", "--domain", "S3.Crowfly.Test.")
    try:
        yield server.start()
    finally:
        server.close()


@pytest.fixture(params=["s3", "s3v4"])
def virtual(request, named, monkeypatch):
    """A boto3 client that puts the bucket in the host."""
    look_up = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *rest, **named_: look_up("127.0.0.1", *rest, **named_))
    style = {"addressing_style": "virtual"}
    config = Config(proxies={}, retries={"total_max_attempts": 1}, signature_version=request.param, s3=style)
    keys = {"aws_access_key_id": named.access_key, "aws_secret_access_key": named.secret_key}
    return boto3.client("s3", "us-east-1", endpoint_url=f"http://{DOMAIN}:{named.port}", config=config, **keys)


def test_boto3_works_with_the_bucket_in_the_host(named, virtual):
    bucket = Bucket(named)
    name, key = {"Bucket": bucket.name}, {"Bucket": bucket.name, "Key": "dir/a b+é"}
    bucket.delete_bucket()
    virtual.create_bucket(**name)
    upload = key | {"UploadId": virtual.create_multipart_upload(**key)["UploadId"]}
    parts = [{"PartNumber": 1, "ETag": virtual.upload_part(**upload, PartNumber=1, Body=b"data")["ETag"]}]
    location = virtual.complete_multipart_upload(**upload, MultipartUpload={"Parts": parts})["Location"]
    assert location == f"http://{bucket.name}.{DOMAIN}:{named.port}/dir/a%20b%2B%C3%A9"
    virtual.copy_object(**name, Key="copy", CopySource=key)
    assert virtual.get_object(**name, Key="copy")["Body"].read() == b"data"
    assert (
        [entry["Key"] for entry in virtual.list_objects_v2(**name)["Contents"]] == bucket.keys() == ["copy", key["Key"]]
    )
    assert bucket.name in [entry["Name"] for entry in virtual.list_buckets()["Buckets"]]
    virtual.delete_objects(**name, Delete={"Objects": [{"Key": "copy"}, {"Key": key["Key"]}]})
    virtual.delete_bucket(**name)
    assert bucket.request("HEAD").status == 404


def test_presigned_urls_and_forms_are_for_their_host_alone(named, virtual):
    bucket, other = Bucket(named), Bucket(named)
    url = virtual.generate_presigned_url("put_object", {"Bucket": bucket.name, "Key": "a b"})
    post = virtual.generate_presigned_post(bucket.name, "posted")
    assert urlsplit(url).hostname == urlsplit(post["url"]).hostname == f"{bucket.name}.{DOMAIN}"
    for name, statuses in [(bucket.name, (200, 204)), (other.name, (403, 403))]:
        put = visit(named, "PUT", url.replace(bucket.name, name), b"data")
        posted = submit(named, post["url"].replace(bucket.name, name), form(post["fields"], b"data"))
        assert (put.status, posted.status) == statuses
    head = visit(named, "HEAD", virtual.generate_presigned_url("head_bucket", {"Bucket": bucket.name}))
    assert (head.status, bucket.keys(), other.keys()) == (200, ["a b", "posted"], [])


@pytest.mark.parametrize(
    "host", ["{}.s3.crowfly.test", "{}.crowfly.test:8443", "{}.S3.CROWFLY.test.", "{}.crowfly.test.:1"]
)
def test_the_bucket_is_all_that_comes_before_the_longest_domain(named, host):
    bucket = Bucket(named, "my.data.set")
    bucket.put("a/b", host.encode())
    for name in ("my.data.set", "My.Data.Set"):
        assert named.request("GET", "/a/b", headers={"host": host.format(name)}).body == host.encode()


@pytest.mark.parametrize(
    "host",
    [
        DOMAIN,
        "crowfly.test.:80",
        "127.0.0.1:9000",
        "[::1]:9000",
        "a.notcrowfly.test",
        "a.crowfly.test.other",
        ".crowfly.test",
    ],
)
def test_any_other_host_is_path_style(named, host):
    bucket = Bucket(named)
    bucket.put("key", b"data")
    assert bucket.request("GET", "key", headers={"host": host}).body == b"data"
    assert named.request("GET", "/_crowfly/v1/status", headers={"host": host}).status == 200


def test_without_a_domain_every_host_is_path_style(bucket):
    assert bucket.request("PUT", "key", headers={"host": f"{bucket.name}.{DOMAIN}"}).status == 200
    assert bucket.keys() == ["key"]


def test_under_a_buckets_host_every_path_is_a_key(named):
    bucket = Bucket(named)
    host, keys = {"host": f"{bucket.name}.{DOMAIN}"}, ["/a//b", "_crowfly/health", "_crowfly/v1/status"]
    for key in keys:
        assert named.request("PUT", f"/{key}", headers=host, body=b"data").status == 200
        assert named.request("GET", f"/{key}", headers=host).body == b"data"
        assert visit(named, "GET", f"{named.url}/{key}", headers=host).error == (403, "AccessDenied")
    assert bucket.keys() == keys
    assert named.request("GET", "/v1/status", headers={"host": f"_crowfly.{DOMAIN}"}).error == (404, "NoSuchBucket")
    assert named.request("PUT", "/", headers={"host": f"a/b.{DOMAIN}"}).error == (400, "InvalidBucketName")


def test_a_preflight_finds_the_bucket_in_the_host(named):
    bucket = Bucket(named)
    bucket.put_bucket_cors(CORSConfiguration={"CORSRules": [{"AllowedOrigins": ["*"], "AllowedMethods": ["POST"]}]})
    asked = {"origin": "http://app.test", "access-control-request-method": "POST"}
    assert visit(named, "OPTIONS", f"http://{bucket.name}.{DOMAIN}/", headers=asked).status == 200


@pytest.mark.parametrize("source", ["variable", "file"])
def test_domains_are_listed_in_a_variable_or_the_file(start_gateway, tmp_path, source):
    (tmp_path / "gateway.toml").write_text('domain = ["a.test", "localhost"]')
    ways = {
        "variable": {"CROWFLY_DOMAIN": "a.test, localhost"},
        "file": {"CROWFLY_CONFIG": str(tmp_path / "gateway.toml")},
    }
    bucket = Bucket(start_gateway(variables=ways[source]))
    for domain in ("a.test", "localhost"):
        assert (
            bucket.gateway.request("GET", "/", headers={"host": f"{bucket.name}.{domain}"}).text("Name") == bucket.name
        )


@pytest.mark.parametrize("name", ["http://a.test", "a.test:9000", "*.a.test", ".a.test", "a..test", "127.0.0.1", "."])
def test_a_domain_must_be_a_host_name(own, name):
    with pytest.raises(StartRefused) as caught:
        own(Gateway, "--domain", name).start()
    assert f'--domain cannot be "{name}"' in caught.value.message


def test_a_path_style_upload_is_located_by_its_path(either_gateway):
    bucket = Bucket(either_gateway)
    assert bucket.put_parts("a b", [b"data"])["Location"] == f"{either_gateway.url}/{bucket.name}/a%20b"


def test_a_client_can_find_the_region_without_knowing_it_or_a_key(start_gateway):
    gateway = start_gateway("--region", "eu-west-2")
    bucket = Bucket(gateway)
    replies = [
        bucket.request("HEAD", region="us-east-1"),
        bucket.request("GET", region="auto", query={"list-type": 2}),
        gateway.send(wire.Request(gateway.url, "HEAD", f"/{bucket.name}")),
        gateway.request("HEAD", "/never-made"),
        bucket.request("GET", query={"max-keys": "x"}),
    ]
    found = [(reply.status, reply.headers.get("x-amz-bucket-region")) for reply in replies]
    assert found == [(200, "eu-west-2"), (200, None), (403, "eu-west-2"), (404, None), (400, None)]
    assert replies[0].header_names.count("x-amz-bucket-region") == 1
