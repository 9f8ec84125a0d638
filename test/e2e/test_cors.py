import pytest

from harness.browser import form, submit, visit
from harness.objects import Bucket, refused

ORIGIN = "https://www.app.test"
RULES = [
    {
        "ID": "uploads",
        "AllowedOrigins": ["https://*.app.test", "http://exact.test"],
        "AllowedMethods": ["PUT", "POST"],
        "AllowedHeaders": ["Content-Type", "x-amz-*"],
        "ExposeHeaders": ["ETag", "x-amz-request-id"],
        "MaxAgeSeconds": 600,
    },
    {"AllowedOrigins": ["*"], "AllowedMethods": ["GET"]},
]
FORBIDDEN = (403, "AccessForbidden")


@pytest.fixture
def shared(bucket):
    bucket.put_bucket_cors(CORSConfiguration={"CORSRules": RULES})
    return bucket


def cors_of(reply):
    prefix = "access-control-"
    return {name.removeprefix(prefix): value for name, value in reply.headers.items() if name.startswith(prefix)}


def preflight(bucket, origin, method, headers=None, url=None):
    asked = {"origin": origin, "access-control-request-method": method, "access-control-request-headers": headers}
    return visit(bucket.gateway, "OPTIONS", url or f"{bucket.gateway.url}/{bucket.name}/key", headers=asked)


def test_rules_are_kept_until_they_or_their_bucket_are_deleted(start_gateway):
    bucket = Bucket(start_gateway())
    for delete in (bucket.delete_bucket_cors, lambda: (bucket.delete_bucket(), bucket.create_bucket())):
        bucket.put_bucket_cors(CORSConfiguration={"CORSRules": RULES})
        bucket.gateway.restart()
        assert bucket.get_bucket_cors()["CORSRules"] == RULES
        delete()
        with refused(404, "NoSuchCORSConfiguration"):
            bucket.get_bucket_cors()
        assert preflight(bucket, ORIGIN, "GET").error == FORBIDDEN


def test_a_preflight_is_answered_by_the_first_rule_that_allows_it(shared):
    reply = preflight(shared, ORIGIN, "PUT", "X-Amz-Meta-A,content-type")
    assert (reply.status, reply.body) == (200, b"")
    assert cors_of(reply) == {
        "allow-origin": ORIGIN,
        "allow-methods": "PUT, POST",
        "allow-headers": "x-amz-meta-a, content-type",
        "expose-headers": "ETag, x-amz-request-id",
        "max-age": "600",
        "allow-credentials": "true",
    }
    assert reply.headers["vary"].startswith("Origin")
    assert cors_of(preflight(shared, ORIGIN, "GET")) == {"allow-origin": "*", "allow-methods": "GET"}


@pytest.mark.parametrize(
    ("origin", "method", "headers"),
    [
        ("https://app.test", "PUT", None),
        ("https://www.app.test.other.test", "PUT", None),
        ("http://exact.test:8080", "PUT", None),
        (ORIGIN, "DELETE", None),
        (ORIGIN, "put", None),
        (ORIGIN, "PUT", "content-type, range"),
        (ORIGIN, "GET", "content-type"),
    ],
)
def test_a_preflight_that_no_rule_allows_is_forbidden(shared, origin, method, headers):
    reply = preflight(shared, origin, method, headers)
    assert (reply.error, cors_of(reply)) == (FORBIDDEN, {})


def test_the_ends_of_a_pattern_may_not_overlap(bucket):
    bucket.put_bucket_cors(CORSConfiguration={"CORSRules": [{"AllowedOrigins": ["ab*ba"], "AllowedMethods": ["GET"]}]})
    assert [preflight(bucket, origin, "GET").status for origin in ("aba", "abba")] == [403, 200]


def test_a_preflight_needs_an_origin_and_a_method(shared):
    assert preflight(shared, None, "GET").error == preflight(shared, ORIGIN, None).error == (400, "BadRequest")


def test_a_preflight_does_not_tell_whether_a_bucket_exists(gateway, bucket):
    replies = [preflight(bucket, ORIGIN, "GET", url=f"{gateway.url}/{name}") for name in (bucket.name, "never-made")]
    assert {(reply.error, reply.text("Message")) for reply in replies} == {(FORBIDDEN, replies[0].text("Message"))}


@pytest.mark.parametrize("version", ["s3", "s3v4"])
def test_a_page_uploads_by_a_presigned_url(gateway, shared, version):
    parameters = {"Bucket": shared.name, "Key": "key", "UploadId": "1", "PartNumber": 1}
    s3 = gateway.new_s3(signature_version=version)
    assert preflight(shared, ORIGIN, "PUT", url=s3.generate_presigned_url("upload_part", parameters)).status == 200
    url = s3.generate_presigned_url("put_object", {"Bucket": shared.name, "Key": "key"})
    assert (preflight(shared, ORIGIN, "PUT", url=url).status, shared.keys()) == (200, [])
    reply = visit(gateway, "PUT", url, b"data", {"origin": ORIGIN})
    assert (reply.status, cors_of(reply)["allow-origin"], shared.get("key")) == (200, ORIGIN, b"data")


def test_replies_and_errors_carry_the_headers(gateway, shared):
    shared.put("key", bytes(3 << 20))
    origin, url = {"origin": ORIGIN}, f"{gateway.url}/{shared.name}"
    signed_form = gateway.s3.generate_presigned_post(shared.name, "posted")["fields"]
    replies = [
        shared.request("GET", "key", headers=origin),
        shared.request("GET", "absent", headers=origin),
        shared.request("GET", query={"inventory": ""}, headers=origin),
        visit(gateway, "GET", f"{url}/key", headers=origin),
        submit(gateway, url, form(signed_form, b"data"), origin),
        submit(gateway, url, b"nonsense", origin),
    ]
    found = [(reply.status, cors_of(reply)["allow-origin"]) for reply in replies]
    assert found == [(200, "*"), (404, "*"), (501, "*"), (403, "*"), (204, ORIGIN), (400, ORIGIN)]


def test_a_request_that_no_rule_allows_is_served_without_the_headers(gateway, shared):
    for bucket, headers in [
        (shared, {}),
        (shared, {"origin": "http://other.test"}),
        (Bucket(gateway), {"origin": ORIGIN}),
    ]:
        reply = bucket.request("PUT", "key", body=b"data", headers=headers)
        assert (reply.status, cors_of(reply)) == (200, {})
    assert gateway.request("GET", "/never-made", headers={"origin": ORIGIN}).error == (404, "NoSuchBucket")


def rule(extra="", origin="*", method="GET"):
    return f"<CORSRule><AllowedOrigin>{origin}</AllowedOrigin><AllowedMethod>{method}</AllowedMethod>{extra}</CORSRule>"


@pytest.mark.parametrize(
    ("rules", "code"),
    [
        ("", "MalformedXML"),
        ("<CORSRule>", "MalformedXML"),
        ("<CORSRule><AllowedOrigin>*</AllowedOrigin></CORSRule>", "MalformedXML"),
        (rule() * 101, "MalformedXML"),
        (rule("<Other/>"), "MalformedXML"),
        (rule("<MaxAgeSeconds>soon</MaxAgeSeconds>"), "MalformedXML"),
        (rule(f"<ID>{'x' * 256}</ID>"), "MalformedXML"),
        (rule(method="PATCH"), "InvalidRequest"),
        (rule(origin="*.*"), "InvalidRequest"),
        (rule("<AllowedHeader>**</AllowedHeader>"), "InvalidRequest"),
        (rule("<ExposeHeader>*</ExposeHeader>"), "InvalidRequest"),
        (rule("<ExposeHeader>a&#10;Set-Cookie: b</ExposeHeader>"), "InvalidRequest"),
        (rule(origin="x" * 65536), "MaxMessageLengthExceeded"),
    ],
    ids=lambda value: value[-50:],
)
def test_bad_rules_are_refused_and_the_old_ones_stay(shared, rules, code):
    body = f"<CORSConfiguration>{rules}</CORSConfiguration>".encode()
    assert shared.request("PUT", query={"cors": ""}, body=body).error == (400, code)
    assert shared.get_bucket_cors()["CORSRules"] == RULES


def test_only_the_owner_reads_or_changes_the_rules(gateway, shared):
    for method in ("GET", "PUT", "DELETE"):
        assert visit(gateway, method, f"{gateway.url}/{shared.name}?cors").error == (403, "AccessDenied")
