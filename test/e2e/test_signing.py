from datetime import UTC, datetime, timedelta
from unittest import mock
from urllib.parse import urlsplit

import pytest
from botocore.auth import AUTH_TYPE_MAPS, S3SigV4QueryAuth

from harness import wire
from harness.objects import checksum

VERSIONS = {"SigV2": {}, "SigV4": {"signature_version": "s3v4"}}


def ago(**span):
    return datetime.now(UTC) - timedelta(**span)


def presign(bucket, version, operation, key="key", expires_s=600, **parameters):
    s3 = bucket.gateway.new_s3(**VERSIONS[version])
    url = s3.generate_presigned_url(operation, {"Bucket": bucket.name, "Key": key, **parameters}, expires_s)
    assert ("X-Amz-Signature=" if version == "SigV4" else "AWSAccessKeyId=") in url
    return url


def fetch(gateway, method, url, body=b"", **headers):
    parts = urlsplit(url)
    lines = [f"{method} {parts.path}?{parts.query} HTTP/1.1", f"Host: {parts.netloc}", f"Content-Length: {len(body)}"]
    lines += [f"{name.replace('_', '-')}: {value}" for name, value in headers.items()]
    with gateway.connect() as connection:
        connection.send("\r\n".join([*lines, "", ""]).encode() + body)
        return connection.read_reply(method)


def test_only_the_root_key_is_let_in(gateway, bucket):
    def put():
        return wire.Request(gateway.url, "PUT", f"/{bucket.name}/key", body=b"data")

    assert gateway.send(put()).error == (403, "AccessDenied")
    assert gateway.send(put().sign("AKIDNOBODY", gateway.secret_key)).error == (403, "InvalidAccessKeyId")
    reply = gateway.send(put().sign(gateway.access_key, "wrong"))
    assert reply.error == (403, "SignatureDoesNotMatch")
    assert gateway.secret_key.encode() not in reply.body
    assert bucket.keys() == []


@pytest.mark.parametrize(
    "route", ["devices", "status", "batch", "list", "renew", "hold", "reserve", "extend", "commit", "release"]
)
def test_the_gateways_own_routes_need_a_key(gateway, route):
    request = wire.Request(gateway.url, "GET" if route in ("devices", "status") else "POST", f"/_crowfly/v1/{route}")
    assert gateway.send(request).error == (403, "AccessDenied")


def test_health_needs_no_key(either_gateway):
    reply = either_gateway.send(wire.Request(either_gateway.url, "GET", "/_crowfly/health"))
    assert (reply.status, reply.headers["server"]) == (200, "Crowfly")


CHANGES = {
    "method": lambda request: setattr(request, "method", "DELETE"),
    "path": lambda request: setattr(request, "path", request.path + "2"),
    "query": lambda request: request.query.update({"x-id": "PutObject"}),
    "header": lambda request: request.headers.update({"x-amz-meta-a": "2"}),
    "port": lambda request: request.headers.update({"host": "127.0.0.1"}),
    "payload digest": lambda request: request.headers.update({"x-amz-content-sha256": wire.UNSIGNED}),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_request_changed_after_signing_is_refused(gateway, bucket, change):
    request = bucket.signed("PUT", "key", body=b"data", headers={"x-amz-meta-a": "1"})
    CHANGES[change](request)
    assert gateway.send(request).error == (403, "SignatureDoesNotMatch")
    assert bucket.keys() == []


@pytest.mark.parametrize("header", ["x-amz-meta-added", "x-amz-copy-source"])
def test_an_amz_header_that_was_not_signed_is_refused(gateway, bucket, header):
    bucket.put("secret", b"data")
    request = bucket.signed("PUT", "key")
    request.headers[header] = f"{bucket.name}/secret"
    assert gateway.send(request).error == (403, "AccessDenied")
    for version in VERSIONS:
        url = presign(bucket, version, "put_object")
        assert fetch(gateway, "PUT", url, **{header: f"{bucket.name}/secret"}).status == 403
    assert bucket.keys() == ["secret"]


@pytest.mark.parametrize(("minutes", "status"), [(-16, 403), (-14, 200), (14, 200), (16, 403)])
def test_clocks_may_differ_by_a_quarter_of_an_hour(bucket, minutes, status):
    reply = bucket.request("GET", time=ago(minutes=minutes))
    assert reply.error == (status, "RequestTimeTooSkewed" if status == 403 else None)


@pytest.mark.parametrize(
    "details",
    [
        {"region": "mars-north-1"},
        {"headers": {"host": "storage.test:8443"}},
        {"headers": {"x-amz-content-sha256": wire.UNSIGNED}},
        {"headers": {"x-amz-meta-spaces": "a   b"}},
    ],
    ids=str,
)
def test_a_request_is_verified_as_it_was_sent(bucket, details):
    assert bucket.request("PUT", "key", body=b"data", **details).status == 200
    assert bucket.get("key") == b"data"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Credential=", "Credentials="),
        ("/s3/", "/ec2/"),
        ("aws4_request", "aws5"),
        (", Signature", ", X"),
        ("/20", "/19"),
    ],
)
def test_a_malformed_authorization_header_is_refused(gateway, bucket, old, new):
    request = bucket.signed("GET")
    request.headers["authorization"] = request.headers["authorization"].replace(old, new)
    assert gateway.send(request).error == (400, "AuthorizationHeaderMalformed")


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("key", ["key", "a b+%41//é?"])
def test_a_presigned_url_writes_and_reads(gateway, bucket, version, key):
    assert fetch(gateway, "PUT", presign(bucket, version, "put_object", key), b"data").status == 200
    assert bucket.keys() == [key]
    url = presign(bucket, version, "get_object", key, ResponseContentType="text/x a+b")
    reply = fetch(gateway, "GET", url, range="bytes=1-")
    assert (reply.body, reply.headers["content-type"]) == (b"ata", "text/x a+b")


@pytest.mark.parametrize("version", VERSIONS)
def test_a_presigned_url_does_only_what_was_signed(gateway, bucket, version):
    bucket.put("key", b"data")
    bucket.put("other", b"data")
    url = presign(bucket, version, "get_object")
    for method, changed in [("DELETE", url), ("GET", url.replace("/key?", "/other?")), ("GET", url + "&tagging")]:
        assert fetch(gateway, method, changed).error == (403, "SignatureDoesNotMatch")
    assert fetch(gateway, "GET", url.replace("Expires=", "Expires=1")).status in (400, 403)
    assert bucket.keys() == ["key", "other"]


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize(("expires_s", "error"), [(3500, (403, "AccessDenied")), (3900, (200, None))])
def test_a_presigned_url_lasts_as_long_as_it_says(gateway, bucket, version, expires_s, error):
    bucket.put("key", b"data")
    then = ago(hours=1)
    with (
        mock.patch("botocore.crt.auth.get_current_datetime", lambda **_: then),
        mock.patch("time.time", then.timestamp),
    ):
        url = presign(bucket, version, "get_object", expires_s=expires_s)
    assert fetch(gateway, "GET", url).error == error


def test_a_presigned_url_lasts_at_most_a_week(gateway, bucket):
    url = presign(bucket, "SigV4", "get_object", expires_s=7 * 86400 + 1)
    assert fetch(gateway, "GET", url).error == (400, "AuthorizationQueryParametersError")


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("expires_s", [-1, -1000, -8 * 86400])
def test_a_presigned_url_with_a_negative_life_has_expired(gateway, bucket, version, expires_s):
    # The CRT's signer will not make one.
    with mock.patch.dict(AUTH_TYPE_MAPS, {"s3v4-query": S3SigV4QueryAuth}):
        url = presign(bucket, version, "put_object", expires_s=expires_s)
    assert fetch(gateway, "PUT", url, b"data").error == (403, "AccessDenied")
    assert bucket.keys() == []


def presign_with_query(bucket, query):
    s3 = bucket.gateway.new_s3(**VERSIONS["SigV4"])
    s3.meta.events.register("before-sign.s3", lambda request, **_: request.params.update(query))
    return s3.generate_presigned_url("put_object", {"Bucket": bucket.name, "Key": "key"})


def test_metadata_in_a_presigned_query_is_stored(gateway, bucket):
    for url in (
        presign_with_query(bucket, {"x-amz-meta-colour": "deep blue"}),
        presign(bucket, "SigV2", "put_object", Metadata={"colour": "deep blue"}),
    ):
        bucket.delete_object(Key="key")
        assert "x-amz-meta-colour=" in url and fetch(gateway, "PUT", url, b"data").status == 200
        assert bucket.head("key")["Metadata"] == {"colour": "deep blue"}


def test_the_checksum_of_an_empty_body_in_a_presigned_query_does_not_refuse_a_real_one(gateway, bucket):
    """AWS's JavaScript SDK signs URLs so."""
    query = {"x-amz-checksum-crc32": checksum("CRC32", b""), "x-amz-sdk-checksum-algorithm": "CRC32"}
    assert fetch(gateway, "PUT", presign_with_query(bucket, query), b"data").status == 200
    assert bucket.get("key", ChecksumMode="ENABLED") == b"data"


def test_a_hash_that_the_signer_chose_binds_even_if_it_is_of_nothing(gateway, bucket):
    url = presign_with_query(bucket, {"x-amz-checksum-sha256": checksum("SHA256", b"")})
    assert fetch(gateway, "PUT", url, b"data").error == (400, "BadDigest")
    assert fetch(gateway, "PUT", url, b"").status == 200
