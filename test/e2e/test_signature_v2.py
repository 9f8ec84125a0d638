"""Signature Version 2 in the Authorization header, and what it leaves unsigned in a URL."""

import base64
import hmac
import time
from email.utils import formatdate
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

import pytest

from harness import wire
from harness.browser import visit
from harness.objects import Bucket, checksum, refused

MISMATCH = (403, "SignatureDoesNotMatch")
DENIED = (403, "AccessDenied")


def sign(gateway, text):
    return base64.b64encode(hmac.digest(gateway.secret_key.encode(), text.encode(), "sha1")).decode()


def signed_headers(gateway, method, resource, headers):
    """As AWS's guide has it: x-amz-date takes the place of Date."""
    date = "" if "x-amz-date" in headers else headers.get("date", "")
    lines = [method, headers.get("content-md5", ""), headers.get("content-type", ""), date]
    lines += [f"{name}:{value}" for name, value in sorted(headers.items()) if name.startswith("x-amz-")]
    signature = sign(gateway, "\n".join([*lines, resource]))
    return headers | {"authorization": f"AWS {gateway.access_key}:{signature}"}


def send(gateway, method, resource, headers, body=b""):
    return visit(gateway, method, gateway.url + resource, body, signed_headers(gateway, method, resource, headers))


def now(**more):
    return {"date": formatdate(usegmt=True)} | {name.replace("_", "-"): value for name, value in more.items()}


def test_boto3_works_with_it(either_gateway):
    bucket, s3 = Bucket(either_gateway), either_gateway.new_s3(signature_version="s3")
    key = {"Bucket": bucket.name, "Key": "a b+%41//é?"}
    s3.put_object(**key, Body=b"data", ContentType="text/x", Metadata={"a": "1  2"})
    found = s3.get_object(**key, ResponseContentType="text/y a+b")
    assert (found["Body"].read(), found["ContentType"], found["Metadata"]) == (b"data", "text/y a+b", {"a": "1  2"})
    assert s3.list_objects_v2(Bucket=bucket.name, Prefix="a ")["KeyCount"] == 1
    assert s3.get_bucket_acl(Bucket=bucket.name)["Owner"] == s3.list_buckets()["Owner"]
    s3.delete_public_access_block(Bucket=bucket.name)
    with refused(404, "NoSuchPublicAccessBlockConfiguration"):
        bucket.get_public_access_block()


@pytest.mark.parametrize(
    ("headers", "error"),
    [
        (now, (200, None)),
        (lambda: {"x-amz-date": formatdate()}, (200, None)),
        (lambda: {"x-amz-date": formatdate(usegmt=True), "date": "Tue, 27 Mar 2007 19:36:42 +0000"}, (200, None)),
        (lambda: now(x_amz_date=formatdate(time.time() - 960)), (403, "RequestTimeTooSkewed")),
        (lambda: {"date": formatdate(time.time() + 960)}, (403, "RequestTimeTooSkewed")),
        (lambda: now(x_amz_date="soon"), DENIED),
        (lambda: now(x_amz_date="Fri, 07 Jul 1950 21:53:04 GMT"), DENIED),
        (dict, DENIED),
    ],
)
def test_a_request_needs_the_time(gateway, bucket, headers, error):
    assert send(gateway, "GET", f"/{bucket.name}/", headers()).error == error


def test_a_request_changed_after_signing_is_refused(gateway, bucket):
    resource = f"/{bucket.name}/key"
    headers = signed_headers(gateway, "PUT", resource, now(content_type="text/x", x_amz_meta_a="1"))
    for suffix, change in [
        *[(suffix, {}) for suffix in ("2", "?acl", "?versionId=null", "?x-amz-meta-b=1")],
        *[("", {name: "2"}) for name in ("content-type", "content-md5", "x-amz-meta-a", "x-amz-meta-b")],
    ]:
        assert visit(gateway, "PUT", gateway.url + resource + suffix, b"data", headers | change).error == MISMATCH
    assert bucket.keys() == []


@pytest.mark.parametrize(
    ("value", "error"),
    [
        *[(value, (400, "InvalidArgument")) for value in ("AWS nocolon", "AWS :abc", "AWS abc:", "AWS", "Bearer a")],
        ("AWS nobody:abc", (403, "InvalidAccessKeyId")),
        ("", DENIED),
    ],
)
def test_a_malformed_header_is_refused(gateway, value, error):
    assert visit(gateway, "GET", gateway.url, headers=now(authorization=value)).error == error


@pytest.mark.parametrize(
    ("header", "code"),
    [
        ({"content_md5": checksum("MD5", b"other")}, "BadDigest"),
        ({"x_amz_content_sha256": wire.sha256_hex(b"other")}, "XAmzContentSHA256Mismatch"),
        ({"x_amz_content_sha256": wire.SIGNED_CHUNKS, "x_amz_decoded_content_length": "4"}, "InvalidRequest"),
    ],
)
def test_what_it_says_of_the_body_is_checked(gateway, bucket, header, code):
    assert send(gateway, "PUT", f"/{bucket.name}/key", now(**header), b"data").error == (400, code)
    assert bucket.keys() == []


def test_the_gateways_own_routes_do_not_take_it(gateway):
    assert send(gateway, "GET", "/_crowfly/v1/devices", now()).error == DENIED


def test_a_url_cannot_be_turned_to_an_operation_that_it_does_not_sign(gateway, bucket):
    s3 = gateway.new_s3(signature_version="s3")
    for method, operation in [("GET", "list_objects"), ("DELETE", "delete_bucket")]:
        url = s3.generate_presigned_url(operation, {"Bucket": bucket.name})
        assert visit(gateway, method, url + "&publicAccessBlock").error == DENIED
    expires, resource = int(time.time()) + 600, f"/{bucket.name}?publicAccessBlock"
    signature = quote(sign(gateway, f"GET\n\n\n{expires}\n{resource}"), safe="")
    url = f"{gateway.url}{resource}&AWSAccessKeyId={gateway.access_key}&Expires={expires}&Signature={signature}"
    assert visit(gateway, "GET", url).text("BlockPublicAcls") == "true"
    assert visit(gateway, "GET", url.replace("publicAccessBlock&", "")).error == MISMATCH


@pytest.mark.parametrize("signed_for", ["delete_public_access_block", "delete_bucket_encryption", "delete_bucket"])
def test_no_url_deletes_a_bucket(gateway, bucket, signed_for):
    parts = urlsplit(gateway.new_s3(signature_version="s3").generate_presigned_url(signed_for, {"Bucket": bucket.name}))
    of_the_signature = urlencode(parse_qsl(parts.query))  # Which drops the subresource, since that has no value.
    assert visit(gateway, "DELETE", parts._replace(query=of_the_signature).geturl()).status == 403
    assert bucket.request("HEAD").status == 200


def test_a_url_changes_a_bucket_only_under_version_4(gateway, bucket):
    for method, operation, name in [
        ("PUT", "create_bucket", f"{bucket.name}-new"),
        ("DELETE", "delete_bucket_cors", bucket.name),
        ("DELETE", "delete_bucket_policy", bucket.name),
        ("DELETE", "delete_bucket", bucket.name),
    ]:
        old, new = (
            gateway.new_s3(signature_version=version).generate_presigned_url(operation, {"Bucket": name})
            for version in ("s3", "s3v4")
        )
        reply = visit(gateway, method, old)
        assert reply.error == DENIED and "AWS4-HMAC-SHA256" in reply.text("Message"), operation
        query = dict(parse_qsl(urlsplit(old).query))
        as_headers = {"authorization": f"AWS {gateway.access_key}:{query['Signature']}", "date": query["Expires"]}
        assert visit(gateway, method, f"{gateway.url}/{name}", headers=as_headers).error == DENIED
        assert visit(gateway, method, new).status in (200, 204), operation


def test_boto3s_urls_read_the_parts_of_a_version_that_they_sign_and_cannot_lock_it(gateway, bucket):
    bucket.put_bucket_versioning(VersioningConfiguration={"Status": "Enabled"})
    bucket.put_object_lock_configuration(ObjectLockConfiguration={"ObjectLockEnabled": "Enabled"})
    lock = {
        "ObjectLockMode": "GOVERNANCE",
        "ObjectLockRetainUntilDate": "2100-01-01",
        "ObjectLockLegalHoldStatus": "OFF",
    }
    key = {"Bucket": bucket.name, "Key": "key"}
    version = key | {"VersionId": bucket.put("key", b"data", Tagging="a=b", **lock)["VersionId"]}
    presign = gateway.new_s3(signature_version="s3").generate_presigned_url
    for operation, more, element, text in [
        ("get_object_tagging", {}, "Value", "b"),
        ("get_object_acl", {}, "Permission", "FULL_CONTROL"),
        ("get_object_attributes", {"ObjectAttributes": ["ObjectSize"]}, "ObjectSize", "4"),
    ]:
        url = presign(operation, version | more)
        assert visit(gateway, "GET", url).text(element) == text
        assert visit(gateway, "GET", url.replace(version["VersionId"], "null")).error == MISMATCH
    for operation in ("get_object_retention", "get_object_legal_hold"):
        assert visit(gateway, "GET", presign(operation, version)).error == DENIED
    assert visit(gateway, "GET", presign("get_object", key) + "&attributes").status == 400
    url = presign("get_object_attributes", key | {"ObjectAttributes": ["ObjectSize"]})
    assert visit(gateway, "GET", url.replace("attributes&", "", 1)).status == 403
    hold = b"<LegalHold><Status>ON</Status></LegalHold>"
    assert visit(gateway, "PUT", presign("put_object", key) + "&legal-hold", hold).error == DENIED
    assert bucket.head("key")["ObjectLockLegalHoldStatus"] == "OFF"


@pytest.mark.parametrize(
    "operation", ["list_objects", "list_objects_v2", "list_object_versions", "list_multipart_uploads", "list_buckets"]
)
def test_a_url_lists_only_under_version_4_which_signs_its_prefix(gateway, bucket, operation):
    arguments = {"Prefix": "mine"} | ({} if operation == "list_buckets" else {"Bucket": bucket.name})
    old, new = (
        gateway.new_s3(signature_version=version).generate_presigned_url(operation, arguments)
        for version in ("s3", "s3v4")
    )
    for url in (old, old.replace("prefix=mine&", "")):
        assert visit(gateway, "GET", url).status == 403
    assert visit(gateway, "GET", new).status == 200


def test_a_url_that_lasts_no_time_has_expired(gateway, bucket):
    url = gateway.new_s3(signature_version="s3").generate_presigned_url("head_bucket", {"Bucket": bucket.name}, 0)
    assert visit(gateway, "HEAD", url).status == 403


def presigned_query(bucket, operation, **arguments):
    url = bucket.gateway.new_s3(signature_version="s3").generate_presigned_url(
        operation, {"Bucket": bucket.name, "Key": "mine"} | arguments
    )
    return dict(parse_qsl(urlsplit(url).query))


def visit_with(bucket, method, key, query):
    url = f"{bucket.gateway.url}/{bucket.name}/{key}?{urlencode(query, quote_via=quote)}"
    return visit(bucket.gateway, method, url, b"", {})


def test_a_file_name_cannot_become_a_urls_expiry_and_path(bucket):
    bucket.put("secret", b"secret")
    name = f"x\n9999999999\n/{bucket.name}/secret"
    query = presigned_query(bucket, "get_object", ResponseContentDisposition=name)
    del query["response-content-disposition"]
    swallowed = f"\n{query['Expires']}\n/{bucket.name}/mine?response-content-disposition=x"
    forged = query | {"Expires": "9999999999", "content-type": swallowed}
    assert visit_with(bucket, "GET", "secret", forged).error == DENIED


def test_one_parameter_cannot_swallow_another(bucket):
    query = presigned_query(bucket, "put_object", Metadata={"a": "1"}, Tagging="k=v")
    assert visit_with(bucket, "PUT", "mine", query).status == 200
    del query["x-amz-tagging"]
    assert visit_with(bucket, "PUT", "mine", query | {"x-amz-meta-a": "1\nx-amz-tagging:k=v"}).error == DENIED

    query = presigned_query(bucket, "get_object", VersionId="null", ResponseContentDisposition="R&D")
    assert visit_with(bucket, "GET", "mine", query).status == 200
    del query["versionId"]
    forged = query | {"response-content-disposition": "R&D&versionId=null"}
    assert visit_with(bucket, "GET", "mine", forged).error == DENIED
