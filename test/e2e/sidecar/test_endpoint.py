"""The local S3 endpoint: what goes direct, and that nothing else changes."""

import hmac
import io
import json
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qs, urlsplit

import pytest

from harness import wire
from harness.command import Command
from harness.direct import DirectClient
from harness.local_endpoint import LISTEN, direct_bytes, through, tls_flags
from harness.objects import KIB, MIB, Bucket, Upload, assert_same, b64, checksum, digest, random_bytes, refused
from harness.process import StartRefused, wait_until
from harness.sidecar import Sidecar
from harness.tenants import admin, anonymous, assume, new_key, seen_by, set_policy, statement

DATA = random_bytes(MIB + 5)
CUSTOMER_KEY = {"SSECustomerAlgorithm": "AES256", "SSECustomerKey": "k" * 32}


@pytest.fixture(scope="module")
def sidecar(gateway, tmp_path_factory):
    sidecar = Sidecar(tmp_path_factory.mktemp("sidecar"), gateway, *LISTEN).start()
    yield sidecar
    sidecar.close()


@pytest.fixture
def near(sidecar, bucket):
    """The bucket, through the sidecar."""
    return seen_by(through(sidecar), bucket)


class Payload:
    """How many bytes of objects have passed through the gateway since it was made."""

    def __init__(self, gateway):
        self.gateway, self.before = gateway, gateway.payload_bytes()

    def __eq__(self, count):
        return self.gateway.payload_bytes() - self.before == count

    def __repr__(self):
        return f"{self.gateway.payload_bytes() - self.before} bytes"


def answer(reply):
    assert len(reply.header_names) == len(reply.headers) and "x-amz-request-id" in reply.headers
    headers = reply.headers | dict.fromkeys(["connection", "date", "x-amz-request-id"])
    body = reply.body.split(b"<RequestId>")[0] if reply.status >= 400 else digest("MD5", reply.body)
    return reply.status, headers, body


def presign(server, operation, version="s3v4", **names):
    return urlsplit(server.new_s3(signature_version=version).generate_presigned_url(operation, names))


def use(server, url, method="GET", body=b"", headers=None):
    headers = {"host": url.netloc, "content-length": len(body)} | (headers or {})
    fields = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return server.send(f"{method} {url.path}?{url.query} HTTP/1.1\r\n{fields}\r\n".encode() + body)


def presigned(server, operation, method, body=b"", **names):
    return use(server, presign(server, operation, **names), method, body)


def test_writes_of_a_mebibyte_and_all_reads_go_direct(gateway, near):
    for size in (0, 1, MIB - 1, MIB, 33 * MIB + 1):
        data, payload = random_bytes(size), Payload(gateway)
        near.put("key", data)
        assert_same(near.get("key"), data)
        assert payload == (size if size < MIB else 0)


def test_a_read_is_answered_as_by_the_gateway(gateway, bucket, near):
    bucket.put_bucket_versioning(VersioningConfiguration={"Status": "Enabled"})
    bucket.put_bucket_cors(CORSConfiguration={"CORSRules": [{"AllowedMethods": ["GET"], "AllowedOrigins": ["*"]}]})
    old = bucket.put("key", b"old", CacheControl="max-age=5", Metadata={"a": "1"})["VersionId"]
    etag = bucket.put_parts("key", [random_bytes(5 * MIB), DATA], ChecksumAlgorithm="CRC32")["ETag"]
    ranges = ["0-", "1-1", "-7", "5242879-5242880", "70000-1700000", "9999999-", "2-1", "0-1,5-6"]
    for details in [
        {},
        *({"headers": {"range": f"bytes={one}"}} for one in ranges),
        *({"headers": {"range": "bytes=1-2", "if-range": one}} for one in (etag, '"other"')),
        *({"headers": {name: one}} for name in ("if-match", "if-none-match") for one in (etag, '"other"')),
        *({"query": {"partNumber": one}, "headers": {"x-amz-checksum-mode": "ENABLED"}} for one in (1, 2, 3)),
        {"query": {"versionId": old}, "headers": {"origin": "https://a.example"}},
        {"query": {"response-cache-control": "private", "response-content-type": "text/csv"}},
        {"query": {"tagging": ""}},
    ]:
        expected, payload = answer(bucket.request("GET", "key", **details)), Payload(gateway)
        assert answer(near.request("GET", "key", **details)) == expected, details
        assert payload == 0, details
    for method, key in [("GET", "absent"), ("HEAD", "absent"), ("HEAD", "key"), ("GET", "")]:
        assert answer(near.request(method, key)) == answer(bucket.request(method, key))


def test_a_write_is_answered_and_stored_as_by_the_gateway(gateway, bucket, near):
    bucket.put_bucket_cors(CORSConfiguration={"CORSRules": [{"AllowedMethods": ["PUT"], "AllowedOrigins": ["*"]}]})
    whole, plain_part, sha_part = (
        {},
        {"uploadId": Upload(bucket, "key").id, "partNumber": 1},
        {"uploadId": Upload(bucket, "key", ChecksumAlgorithm="SHA1").id, "partNumber": 1},
    )

    def outcome(of, **details):
        reply = answer(of.request("PUT", "key", body=DATA, **details))
        stored = of.request("HEAD", "key", headers={"x-amz-checksum-mode": "ENABLED"})
        return reply, answer(stored)[1] | {"last-modified": None}

    for query, headers in [
        (whole, {}),
        (whole, {"x-amz-checksum-sha256": checksum("SHA256", DATA), "content-md5": checksum("MD5", DATA)}),
        (whole, {"x-amz-meta-a": "é", "x-amz-tagging": "a=1", "content-type": "a/b", "origin": "https://a.example"}),
        (plain_part, {}),
        (plain_part, {"x-amz-checksum-crc32": checksum("CRC32", DATA)}),
        (sha_part, {}),
        (whole, {"content-md5": checksum("MD5", b""), "origin": "https://a.example"}),
        (whole, {"x-amz-checksum-crc32c": checksum("CRC32C", b"")}),
        (whole, {"x-amz-content-sha256": wire.sha256_hex(b"")}),
    ]:
        expected, payload = outcome(bucket, query=query, headers=headers), Payload(gateway)
        assert outcome(near, query=query, headers=headers) == expected, (query, headers)
        assert payload == 0
    for query, headers in [(whole, {"if-none-match": "*"}), (sha_part, {"x-amz-checksum-crc32": "AAAAAA=="})]:
        assert outcome(near, query=query, headers=headers) == outcome(bucket, query=query, headers=headers)


def test_an_append_goes_direct_and_keeps_the_objects_checksum(gateway, bucket, near):
    outcomes = []
    for of, passes in [(bucket, len(DATA)), (near, 0)]:
        bucket.put("key", b"start", ChecksumAlgorithm="CRC32")
        payload = Payload(gateway)
        reply = of.request("PUT", "key", body=DATA, headers={"x-amz-write-offset-bytes": 5})
        assert (reply.status, payload) == (200, passes)
        stored = bucket.head("key", ChecksumMode="ENABLED")
        assert reply.headers.pop("etag") == stored["ETag"]  # Each append gets a random one.
        outcomes.append((reply.headers.keys(), reply.headers["x-amz-object-size"], stored["ChecksumCRC32"]))
    assert outcomes[0] == outcomes[1]
    assert_same(near.get("key"), b"start" + DATA)


def test_signed_chunks_are_verified_before_the_commit(gateway, near):
    headers = {"x-amz-content-sha256": wire.SIGNED_CHUNKS, "x-amz-decoded-content-length": len(DATA)}
    request, payload = near.signed("PUT", "key", headers=headers), Payload(gateway)
    body = b"".join(request.aws_chunks([DATA[:MIB], DATA[MIB:]]))
    spoilt = body[:1000] + bytes([body[1000] ^ 1]) + body[1001:]
    assert near.gateway.send(request.set_body(spoilt)).error == (403, "SignatureDoesNotMatch")
    assert near.keys() == []
    assert near.gateway.send(request.set_body(body)).status == 200
    assert_same(near.get("key"), DATA)
    assert payload == 0


def test_a_condition_that_fails_at_the_commit_is_refused_in_the_gateways_words(bucket, near):
    request = near.signed("PUT", "key", body=DATA, headers={"if-none-match": "*", "expect": "100-continue"})
    with near.gateway.connect() as connection:
        connection.send(request.head())
        assert connection.read_reply().status == 100
        bucket.put("key", b"first")
        connection.send(DATA)
        reply = connection.read_reply()
    assert (reply.error, reply.text("Resource")) == ((412, "PreconditionFailed"), f"/{bucket.name}/key")
    assert bucket.get("key") == b"first"


def test_the_gateway_judges_whatever_the_sidecars_key_did_not_sign(gateway, sidecar, bucket, near):
    near.put("key", DATA)
    near.get("key")
    moved, forger = direct_bytes(sidecar), through(sidecar)
    forger.secret_key = "x" * 40
    with_token = through(sidecar)
    with_token.session_token = "token"
    for server in (anonymous(through(sidecar)), through(sidecar, new_key(gateway, direct="write")), forger, with_token):
        assert seen_by(server, bucket).request("GET", "key").status in (400, 403)
        assert seen_by(server, bucket).request("PUT", "new", body=DATA).status in (400, 403)
    assert bucket.keys() == ["key"]

    theirs, payload = Bucket(through(sidecar, new_key(gateway, direct="write"))), Payload(gateway)
    theirs.put("key", DATA)
    assert_same(theirs.get("key"), DATA)
    assert (payload, direct_bytes(sidecar)) == (2 * len(DATA), moved)


def test_a_presigned_url_gains_nothing_from_the_sidecars_signature(gateway, start_sidecar):
    key = new_key(gateway, direct="write")
    near = Bucket(through(start_sidecar(key, *LISTEN)))
    names, payload = {"Bucket": near.name, "Key": "key"}, Payload(gateway)
    assert presigned(near.gateway, "put_object", "PUT", DATA, **names).status == 200
    assert_same(presigned(near.gateway, "get_object", "GET", **names).body, DATA)
    assert payload == 0

    in_query = {"StringEquals": {"s3:authType": "REST-QUERY-STRING"}}
    set_policy(near, statement("Deny", ["GetObject", "PutObject"], f"{near.name}/*", "*", Condition=in_query))
    assert presigned(near.gateway, "put_object", "PUT", DATA, **names).error == (403, "AccessDenied")
    assert presigned(near.gateway, "get_object", "GET", **names).error == (403, "AccessDenied")
    assert_same(near.get("key"), DATA)


@pytest.mark.parametrize("version", ["s3v4", "s3"])
def test_a_presigned_download_goes_direct_and_its_holder_gets_no_layout(gateway, bucket, near, version):
    bucket.put("key", DATA, CacheControl="max-age=5")
    url, other = (presign(near.gateway, "get_object", version, Bucket=bucket.name, Key=key) for key in ("key", "other"))
    for headers in ({}, {"range": "bytes=7-70000"}):
        expected, payload = answer(use(gateway, url, headers=headers)), Payload(gateway)
        assert (answer(use(near.gateway, url, headers=headers)), payload) == (expected, 0)

    def asking(secret, of):
        [signature] = parse_qs(of.query)["X-Amz-Signature" if version == "s3v4" else "Signature"]
        mark = hmac.new(secret.encode(), f"x-crowfly-layout\n{signature}".encode(), "sha256").hexdigest()
        return {"x-crowfly-layout": "1", "x-crowfly-countersignature": mark}

    assert "x-crowfly-layout" in use(gateway, url, headers=asking(gateway.secret_key, url)).headers
    for headers in ({"x-crowfly-layout": "1"}, asking("x" * 40, url), asking(gateway.secret_key, other)):
        for server in (gateway, near.gateway):
            reply = use(server, url, headers=headers)
            assert reply.body == DATA and "x-crowfly-layout" not in reply.headers


def test_a_second_download_comes_from_the_cache(sidecar, near):
    near.put("key", DATA)
    near.get("key")
    before = {source: sidecar.read_bytes(source) for source in ("device", "memory")}
    assert_same(near.get("key"), DATA)
    assert sidecar.read_bytes("device") == before["device"]
    assert sidecar.read_bytes("memory") >= before["memory"] + len(DATA)


def test_an_encrypted_append_goes_direct(start_gateway, start_sidecar):
    gateway, mark = start_gateway("--embedded-size", "64MiB", tls=True), b"must never reach a device. " * 40_000
    bucket = Bucket(gateway)
    near = seen_by(through(start_sidecar(gateway, *LISTEN)), bucket)
    for key, asked, unlocking in [
        ("managed", {"ServerSideEncryption": "AES256"}, {}),
        ("own", CUSTOMER_KEY, CUSTOMER_KEY),
    ]:
        bucket.put(key, b"head", **asked)
        payload = Payload(gateway)
        near.put(key, mark, WriteOffsetBytes=4, **unlocking)
        assert_same(near.get(key, **unlocking), b"head" + mark)
        assert payload == 0
        assert_same(bucket.get(key, **unlocking), b"head" + mark)
    assert mark[:100] not in gateway.device_file.read_bytes()


def test_each_held_key_goes_direct_with_its_own_rights_until_it_is_revoked(gateway, start_sidecar, tmp_path):
    first, second = new_key(gateway, direct="write"), assume(new_key(gateway, direct="write"))
    (tmp_path / "keys").write_text(
        "".join(
            f"[{name}]\naws_access_key_id={key.access_key}\naws_secret_access_key={key.secret_key}\n"
            f"aws_session_token={key.session_token or ''}\n"
            for name, key in [("first", first), ("second", second)]
        )
    )
    variables = {"AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "keys")}
    sidecar = start_sidecar(gateway, *LISTEN, "--profile", "first", "--profile", "second", variables=variables)
    buckets, payload = [Bucket(through(sidecar, key)) for key in (first, second)], Payload(gateway)
    for own, other in (buckets, buckets[::-1]):
        own.put("key", DATA)
        assert_same(own.get("key"), DATA)
        assert seen_by(other.gateway, own).request("GET", "key").error == (403, "AccessDenied")
        assert seen_by(other.gateway, own).request("PUT", "key", body=DATA).error == (403, "AccessDenied")
    assert payload == 0

    admin(gateway, "set-key", access_key=first.access_key, direct="none")
    buckets[0].put("key", DATA)
    reply = buckets[0].request("GET", "key")
    assert (reply.body == DATA, "x-crowfly-declined" in reply.headers, payload) == (True, False, 2 * len(DATA))
    admin(gateway, "delete-key", access_key=first.access_key)
    assert buckets[0].request("GET", "key").error == (403, "InvalidAccessKeyId")
    assert buckets[0].request("PUT", "key", body=DATA).error == (403, "InvalidAccessKeyId")


def test_a_bucket_in_the_host_name_is_not_taken_from_the_path(start_gateway, start_sidecar):
    gateway = start_gateway("--domain", "s3.test")
    near = through(start_sidecar(gateway, *LISTEN))
    named, decoy = Bucket(gateway), Bucket(gateway)
    path, headers = f"/{decoy.name}/key", {"host": f"{named.name}.s3.test"}
    assert near.request("PUT", path, headers=headers, body=DATA).status == 200
    assert (named.keys(), decoy.keys()) == ([path[1:]], [])
    assert_same(near.request("GET", path, headers=headers).body, DATA)
    assert gateway.payload_bytes() == 0
    assert answer(near.request("GET", path, headers=headers)) == answer(gateway.request("GET", path, headers=headers))


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_encrypted_objects_go_direct_to_a_gateway_with_tls(tls_gateway, start_sidecar, scheme):
    sidecar = start_sidecar(tls_gateway, *LISTEN, *(tls_flags(tls_gateway) if scheme == "https" else []))
    bucket = Bucket(tls_gateway)
    near = seen_by(through(sidecar), bucket)
    for asked, unlocking in [({"ServerSideEncryption": "AES256"}, {}), (CUSTOMER_KEY, CUSTOMER_KEY)]:
        expected, payload = bucket.put("key", DATA, **asked), Payload(tls_gateway)
        assert near.put("key", DATA, **asked) | {"ResponseMetadata": 0} == expected | {"ResponseMetadata": 0}
        assert_same(near.get("key", **unlocking), DATA)
        names = {"Key": "parts", "UploadId": Upload(near, "parts", **asked).id}
        etag = near.upload_part(PartNumber=1, Body=io.BytesIO(DATA), **names, **unlocking)["ETag"]
        done = near.complete_multipart_upload(MultipartUpload={"Parts": [{"PartNumber": 1, "ETag": etag}]}, **names)
        assert (etag, done["Location"], payload) == (expected["ETag"], f"{sidecar.url}/{near.name}/parts", 0)
        assert_same(bucket.get("parts", **unlocking), DATA)
    with refused(400, "InvalidRequest"):
        near.get("key")


def test_a_customers_key_is_not_sent_on_to_a_gateway_without_tls(gateway, near):
    asked = gateway.metric("crowfly_gateway_requests_total")
    headers = {"x-amz-server-side-encryption-customer-key": b64(b"k" * 32)}
    assert near.request("PUT", "key", headers=headers, body=DATA).error == (400, "InvalidRequest")
    assert near.request("GET", "key", query=headers).error == (400, "InvalidRequest")
    assert gateway.metric("crowfly_gateway_requests_total") == asked


def test_settings_that_would_loop_or_drop_tls_are_refused(gateway, tls_gateway, start_sidecar):
    with pytest.raises(StartRefused, match="is the sidecar's own"):
        start_sidecar(gateway, "--listen", f"127.0.0.1:{gateway.port}")
    with pytest.raises(StartRefused, match="over plain HTTP"):
        start_sidecar(tls_gateway, "--listen", "0.0.0.0:0")


def test_the_crowfly_command_takes_its_own_direct_path_through_it(gateway, sidecar, near, work):
    (work / "file").write_bytes(DATA)
    crowfly, payload, moved = Command(near.gateway, work), Payload(gateway), direct_bytes(sidecar)
    crowfly("cp", "--path", "direct", "file", near.uri("key"))
    assert_same(crowfly.run("cat", "--path", "direct", near.uri("key"))[0], DATA)
    assert (payload, direct_bytes(sidecar)) == (0, moved)


def test_a_layout_that_is_too_long_to_hold_is_read_in_windows(gateway, bucket, near):
    part, direct = random_bytes(5 * MIB), DirectClient(bucket)
    reservation = direct.reserve("part", 64 * KIB)
    for _ in range(79):
        reservation.extend(bytes=64 * KIB)
    assert direct.call("commit", **reservation.write(part)).status == 200
    upload, numbers = Upload(bucket, "key"), range(1, 25)
    copies = [bucket.upload_part_copy(PartNumber=n, CopySource=f"{bucket.name}/part", **upload.names) for n in numbers]
    upload.complete([{"PartNumber": n, "ETag": copies[n - 1]["CopyPartResult"]["ETag"]} for n in numbers])
    assert len(bucket.request("GET", "key", headers={"x-crowfly-layout": "1"}).body) > 256 * KIB
    payload = Payload(gateway)
    assert_same(near.get("key", Range="bytes=3-"), (part * len(numbers))[3:])
    assert payload == 0


def test_a_rotated_key_is_followed(gateway, start_sidecar, tmp_path):
    parent, file = new_key(gateway, direct="write"), tmp_path / "key.json"

    def issue(life):
        key, expiry = assume(parent), datetime.now(UTC) + life
        document = {"Version": 1, "AccessKeyId": key.access_key, "SecretAccessKey": key.secret_key}
        document |= {"SessionToken": key.session_token, "Expiration": expiry.isoformat()}
        (tmp_path / "next").write_text(json.dumps(document))
        (tmp_path / "next").replace(file)
        return key

    (tmp_path / "config").write_text(f"[profile job]\ncredential_process = /bin/cat {file}\n")
    bucket, old = Bucket(parent), issue(timedelta(seconds=3))
    bucket.put("key", b"data")
    sidecar = start_sidecar(gateway, *LISTEN, "--profile", "job", variables={"AWS_CONFIG_FILE": f"{tmp_path}/config"})

    def is_direct(key):
        payload = Payload(gateway)
        assert seen_by(through(sidecar, key), bucket).request("GET", "key").body == b"data"
        return payload == 0

    new = issue(timedelta(hours=1))
    wait_until(lambda: is_direct(new), "the sidecar has the new key")
    assert not is_direct(old)


def test_the_direct_path_outlives_the_key_that_it_began_with(start_gateway, start_sidecar, tmp_path):
    """The embedded device knows a client by a name that is good only while that key is."""
    gateway, file = start_gateway(), tmp_path / "key.json"
    old, new = (new_key(gateway, direct="write") for _ in range(2))

    def issue(key, life):
        document = {"Version": 1, "AccessKeyId": key.access_key, "SecretAccessKey": key.secret_key}
        file.write_text(json.dumps(document | {"Expiration": (datetime.now(UTC) + life).isoformat()}))

    (tmp_path / "config").write_text(f"[profile job]\ncredential_process = /bin/cat {file}\n")
    issue(old, timedelta(seconds=3))
    sidecar = start_sidecar(gateway, *LISTEN, "--profile", "job", variables={"AWS_CONFIG_FILE": f"{tmp_path}/config"})
    issue(new, timedelta(hours=1))
    near = Bucket(through(sidecar, new))
    near.put("empty", b"")  # Reading it opens no connection, which would outlast the key.
    requests = {"name": "crowfly_sidecar_s3_requests_total", "path": "direct"}
    wait_until(lambda: near.get("empty") == b"" and sidecar.metric(**requests), "the sidecar has the new key")
    admin(gateway, "delete-key", access_key=old.access_key)
    near.put("key", DATA)
    assert_same(near.get("key"), DATA)
    assert gateway.payload_bytes() == 0
