import socket
import ssl

import pytest

from harness import wire
from harness.objects import MIB, Bucket, Upload, assert_same, checksum, random_bytes
from harness.process import wait_until

EXPECT = {"expect": "100-continue"}


def test_a_client_that_expects_100_is_asked_for_its_body(either_gateway):
    bucket = Bucket(either_gateway)
    request = bucket.signed("PUT", "key", body=b"data", headers=EXPECT)
    with either_gateway.connect() as connection:
        assert connection.exchange(request.head()).status == 100
        assert connection.exchange(request.body).status == 200
        assert connection.exchange(bucket.signed("GET", "key")).body == b"data"


def test_expecting_100_with_an_empty_body_keeps_the_connection_in_step(bucket):
    with bucket.gateway.connect() as connection:
        reply = connection.exchange(bucket.signed("PUT", "key", headers=EXPECT))
        assert (connection.read_reply() if reply.status == 100 else reply).status == 200
        assert connection.exchange(bucket.signed("GET")).texts("Key") == ["key"]


def test_a_request_that_will_be_refused_is_not_asked_for_its_body(gateway, bucket):
    bucket.put("key", b"old")
    put = {"body": b"data", "headers": EXPECT}
    for request, error in [
        (gateway.signed("PUT", "/no-such-bucket/key", **put), (404, "NoSuchBucket")),
        (bucket.signed("PUT", "key", **put).sign(gateway.access_key, "wrong"), (403, "SignatureDoesNotMatch")),
        (bucket.signed("PUT", "key", query={"partNumber": 1, "uploadId": "x"}, **put), (404, "NoSuchUpload")),
        (bucket.signed("PUT", "key", query={"not-yet-invented": ""}, **put), (501, "NotImplemented")),
        (bucket.signed("PUT", "key", body=b"x", headers=EXPECT | {"if-none-match": "*"}), (412, "PreconditionFailed")),
    ]:
        assert gateway.send(request.head()).error == error


def test_a_client_that_sends_its_whole_body_first_still_gets_the_refusal(either_gateway):
    reply = either_gateway.request("PUT", "/no-such-bucket/key", body=random_bytes(8 * MIB))
    assert reply.error == (404, "NoSuchBucket")


def test_a_refused_body_is_never_read_as_a_request(gateway, bucket):
    bucket.put("key", b"old")
    with gateway.connect() as connection:
        refused = gateway.signed("PUT", "/no-such-bucket/key", body=bytes(bucket.signed("DELETE", "key")))
        reply = connection.exchange(refused)
        assert reply.status == 404
        if reply.headers.get("connection") == "close":
            assert connection.is_closed_by_peer()
        else:
            assert connection.exchange(bucket.signed("GET", "key")).body == b"old"
    assert bucket.get("key") == b"old"


def test_pipelined_requests_are_answered_in_order(either_gateway):
    bucket, data = Bucket(either_gateway), random_bytes(5000)
    requests = [
        bucket.signed("PUT", "key", body=data),
        bucket.signed("HEAD", "key"),
        bucket.signed("HEAD", "missing"),
        bucket.signed("GET", "key", headers={"if-none-match": "*"}),
        bucket.signed("GET", "key"),
        bucket.signed("DELETE", "key"),
        bucket.signed("GET", "key", headers={"connection": "close"}),
    ]
    with either_gateway.connect() as connection:
        connection.send(b"".join(map(bytes, requests)))
        replies = [connection.read_reply(request.method) for request in requests]
        assert connection.is_closed_by_peer()
    assert [reply.status for reply in replies] == [200, 200, 404, 304, 200, 204, 404]
    assert replies[4].body == data
    assert len({reply.headers["x-amz-request-id"] for reply in replies}) == len(replies)
    assert all(reply.headers["server"] == "Crowfly" and reply.headers["date"] for reply in replies)


def test_a_request_may_arrive_a_byte_at_a_time(bucket):
    with bucket.gateway.connect() as connection:
        for byte in bytes(bucket.signed("PUT", "key", body=b"data")):
            connection.send([byte])
        assert connection.read_reply().status == 200
    assert bucket.get("key") == b"data"


def test_http_1_0_gets_its_reply_and_a_close(bucket):
    bucket.put("key", b"data")
    with bucket.gateway.connect() as connection:
        assert connection.exchange(bytes(bucket.signed("GET", "key")).replace(b"HTTP/1.1", b"HTTP/1.0")).body == b"data"
        assert connection.is_closed_by_peer()


@pytest.mark.parametrize("size", [100, 6 * MIB])
def test_a_cut_upload_publishes_nothing_and_keeps_no_space(start_gateway, size):
    gateway = start_gateway("--lease", "1s")
    bucket = Bucket(gateway)
    bucket.put("key", b"old")
    upload = Upload(bucket, "key")
    for query in ({}, {"uploadId": upload.id, "partNumber": 1}):
        headers = {"x-amz-content-sha256": wire.UNSIGNED}
        with gateway.connect() as connection:
            connection.send(
                bytes(bucket.signed("PUT", "key", query=query, body=random_bytes(size), headers=headers))[:-1]
            )
            connection.socket.shutdown(socket.SHUT_WR)
            assert not connection.read_bytes(MIB).startswith(b"HTTP/1.1 200")
    assert bucket.get("key") == b"old"
    assert "Parts" not in bucket.list_parts(**upload.names)
    gateway.restart()
    wait_until(lambda: gateway.space("reserved") + gateway.ever_quarantined() == 0, "the space is free")
    assert gateway.space("live") == 4096


def test_a_reader_that_hangs_up_harms_no_other(either_gateway):
    bucket, data = Bucket(either_gateway), random_bytes(16 * MIB)
    bucket.put("key", data)
    for _ in range(10):
        with either_gateway.connect() as connection:
            connection.send(bucket.signed("GET", "key"))
            assert connection.read_head().status == 200
    assert_same(bucket.get("key"), data)


@pytest.mark.parametrize("framing", [{}, {"transfer-encoding": "chunked"}], ids=["no body", "chunked"])
def test_a_put_must_state_its_length(bucket, framing):
    request = bucket.signed(
        "PUT", "key", headers={"content-length": None, "x-amz-content-sha256": wire.UNSIGNED} | framing
    )
    request.body = wire.http_chunks([b"data"]) if framing else b""
    assert bucket.gateway.send(request).error == (411, "MissingContentLength")
    assert bucket.keys() == []


MALFORMED = {
    "not HTTP": b"\x00\x01\x02\r\n\r\n",
    "no version": b"GET /\r\n\r\n",
    "no colon": b"GET / HTTP/1.1\r\nHost\r\n\r\n",
    "space in a name": b"GET / HTTP/1.1\r\nHost : a\r\n\r\n",
    "negative length": b"PUT /abc/k HTTP/1.1\r\nHost: a\r\nContent-Length: -1\r\n\r\n",
    "overflowing length": b"PUT /abc/k HTTP/1.1\r\nHost: a\r\nContent-Length: 18446744073709551617\r\n\r\n",
    "two lengths": b"PUT /abc/k HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab",
    "length and chunks": b"PUT /abc/k HTTP/1.1\r\nHost: a\r\nContent-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n",
    "bad escape": b"GET /abc/%zz HTTP/1.1\r\nHost: a\r\n\r\n",
    "no slash": b"GET abc HTTP/1.1\r\nHost: a\r\n\r\n",
}


@pytest.mark.parametrize("kind", MALFORMED)
def test_malformed_http_is_refused(gateway, kind):
    status, code = gateway.send(MALFORMED[kind]).error
    assert status == 400 and code


@pytest.mark.parametrize("key", [b"\xff", b"\xc0\xaf", b"\xed\xa0\x80"], ids=["stray", "overlong", "surrogate"])
def test_a_key_must_be_utf8(gateway, bucket, key):
    assert gateway.request("PUT", f"/{bucket.name}/".encode() + key).status == 400
    assert bucket.keys() == []


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"not XML",
        b"<Delete><Object><Key>key</Key></Object>",
        b"<Delete><Object><Key>key</Object></Key></Delete>",
        b"<Other><Object><Key>key</Key></Object></Other>",
        b"<Delete></Delete>",
        b"<CompleteMultipartUpload><Part><PartNumber>x</PartNumber><ETag>a</ETag></Part></CompleteMultipartUpload>",
    ],
)
def test_malformed_xml_is_refused(bucket, body):
    bucket.put("key", b"old")
    details = {"body": body, "headers": {"content-md5": checksum("MD5", body)}}
    errors = [(400, "MalformedXML")] if body else [(400, "MalformedXML"), (400, "MissingRequestBodyError")]
    assert bucket.request("POST", query={"delete": ""}, **details).error in errors
    assert bucket.request("POST", "key", query={"uploadId": Upload(bucket, "key").id}, **details).error in errors
    assert bucket.get("key") == b"old"


def test_xml_entities_are_not_expanded(bucket):
    bucket.put("key", b"old")
    body = b'<!DOCTYPE d [<!ENTITY e "key">]><Delete><Object><Key>&e;</Key></Object></Delete>'
    reply = bucket.request("POST", query={"delete": ""}, body=body, headers={"content-md5": checksum("MD5", body)})
    assert reply.status in (200, 400) and bucket.keys() == ["key"]


@pytest.mark.parametrize("route", ["batch", "list", "renew", "hold", "reserve", "extend", "commit", "release"])
def test_malformed_json_is_refused(gateway, route):
    for body in (b"", b"{", b"[]", b"{}", b"\xff", b'{"bucket": 1, "blob": "xyz"}'):
        assert gateway.request("POST", f"/_crowfly/v1/{route}", body=body).status == 400, body


def test_the_wrong_protocol_for_a_port_harms_no_other_client(gateway, tls_gateway):
    with wire.Connection(tls_gateway.host, tls_gateway.port) as connection:
        connection.send(tls_gateway.signed("GET", "/"))
        assert not connection.read_bytes(MIB).startswith(b"HTTP/1.1 200")
    with pytest.raises((ssl.SSLError, ConnectionError)):
        wire.Connection(gateway.host, gateway.port, ssl.create_default_context())
    assert [server.request("GET", "/").status for server in (gateway, tls_gateway)] == [200, 200]


def test_a_body_longer_than_its_content_length_is_not_taken_for_the_next_request(gateway, bucket):
    request = bucket.signed("PUT", "key", body=b"data", headers={"content-length": 3})
    with gateway.connect() as connection:
        reply = connection.exchange(request)
        assert (reply.error, reply.headers["connection"]) == ((400, "XAmzContentSHA256Mismatch"), "close")
    assert bucket.keys() == []


@pytest.mark.parametrize(("method", "subresource"), [("PUT", "tagging"), ("PUT", "lifecycle"), ("POST", "delete")])
def test_a_configuration_for_a_missing_bucket_is_refused_before_its_body(gateway, method, subresource):
    headers = {"expect": "100-continue", "content-md5": "1B2M2Y8AsgTpgAmY7PhCfg=="}
    request = gateway.signed(method, "/never-made", query={subresource: ""}, headers=headers, body=b"<Unsent/>")
    with gateway.connect() as connection:
        connection.send(request.head())
        assert connection.read_reply().error == (404, "NoSuchBucket")
