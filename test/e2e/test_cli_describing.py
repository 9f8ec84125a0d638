"""crowfly stat, du and presign."""

import ssl
import urllib.error
import urllib.request
from urllib.parse import parse_qsl, urlsplit

import pytest
from botocore.auth import S3SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from harness.command import Command
from harness.objects import Bucket, etag_of
from harness.tenants import assume
from harness.versions import set_versioning

KEY = "a b/é+%?#&=.txt"


def test_stat_shows_what_is_stored_with_an_object(crowfly, bucket):
    set_versioning(bucket, "Enabled")
    bucket.put(KEY, b"data", ContentType="text/x", Metadata={"a": "b"}, Tagging="x=1%202")
    first = bucket.head(KEY)["VersionId"]
    bucket.put(KEY, b"longer", ServerSideEncryption="AES256")
    [old], [new] = crowfly.json("stat", bucket.uri(KEY), "--version-id", first), crowfly.json("stat", bucket.uri(KEY))
    expected = {"key": KEY, "size": 4, "etag": etag_of(b"data"), "version_id": first, "content_type": "text/x"}
    expected |= {"metadata": {"a": "b"}, "tags": {"x": "1 2"}, "encryption": "none"}
    assert {name: old[name] for name in expected} == expected
    assert (new["size"], new["encryption"], new["tags"]) == (6, "SSE-S3", {})
    assert ["size", "6", "(6", "B)"] in [line.split() for line in crowfly("stat", bucket.uri(KEY)).splitlines()]
    assert "no such object" in crowfly.fails("stat", bucket.uri("a b"))


def test_du_adds_up_a_folder_and_not_its_neighbours(crowfly, bucket):
    def totals(*arguments):
        return [
            (line["url"].split("/", 3)[3], line["bytes"], line["objects"]) for line in crowfly.json("du", *arguments)
        ]

    assert totals(bucket.uri()) == [("", 0, 0)]
    set_versioning(bucket, "Enabled")
    for key, size in [("p/a", 1000), ("p/a", 1), ("p/d/b", 2), ("p/d/e/c.log", 4), ("pp", 8)]:
        bucket.put(key, bytes(size))
    assert totals(bucket.uri("p")) == [("p", 7, 3)]
    assert totals(bucket.uri("pp")) == [("pp", 8, 1)]
    assert totals(bucket.uri("p"), "--versions") == [("p", 1007, 4)]
    assert totals(bucket.uri("p/"), "--exclude", "*.log") == [("p/", 3, 2)]
    assert totals(bucket.uri(), "--depth", "2") == [("p/", 7, 3), ("p/d/", 6, 2), ("", 15, 4)]
    assert crowfly("du", bucket.uri()).split() == ["15", "B", "4", "objects", bucket.uri()]
    assert "no key" in crowfly.fails("du", bucket.uri("absent"))


def test_a_presigned_url_allows_its_own_request_and_no_other(either_gateway, work):
    bucket, crowfly = Bucket(either_gateway), Command(either_gateway, work)
    trust = ssl.create_default_context(cafile=crowfly.environment.get("AWS_CA_BUNDLE"))
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=trust))

    def send(method, url, body=None):
        with opener.open(urllib.request.Request(url, body, method=method)) as reply:
            return reply.read()

    send("PUT", crowfly("presign", bucket.uri(KEY), "--method", "put").strip(), b"data")
    url = crowfly("presign", bucket.uri(KEY), "--expires-in", "1h30m").strip()
    assert "X-Amz-Expires=5400&" in url and send("GET", url) == b"data"
    temporary = assume(either_gateway)
    signer = Command(temporary, work, AWS_SESSION_TOKEN=temporary.session_token)
    assert send("GET", signer("presign", bucket.uri(KEY)).strip()) == b"data"
    with pytest.raises(urllib.error.HTTPError, match="403") as refusal:
        send("DELETE", url)
    refusal.value.close()
    for life in ("0", "8d", "soon"):
        assert "--expires-in" in crowfly.fails("presign", bucket.uri(KEY), "--expires-in", life, status=2)


def test_a_presigned_url_carries_a_session_token_as_botocore_signs_it(gateway, work):
    crowfly = Command(gateway, work, AWS_SESSION_TOKEN="to/ken+=")
    output, notes = crowfly.run("presign", f"s3://b/{KEY}", "--endpoint-url", "https://127.0.0.1:443")
    url = urlsplit(output.decode().strip())
    query = dict(parse_qsl(url.query))
    assert "temporary" in notes and query["X-Amz-Security-Token"] == "to/ken+="

    signer = S3SigV4QueryAuth(Credentials(gateway.access_key, gateway.secret_key, "to/ken+="), "s3", "us-east-1")
    request = AWSRequest("GET", url._replace(query="").geturl())
    request.context["timestamp"] = query["X-Amz-Date"]
    signer._modify_request_before_signing(request)
    signature = signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
    assert query["X-Amz-Signature"] == signature
