import select
from contextlib import ExitStack
from pathlib import Path

import pytest

from harness import wire
from harness.objects import KIB, MIB, Bucket, Upload, checksum, random_bytes, refused
from harness.process import wait_until


def test_a_head_may_be_32_kib(bucket):
    def padded_to(size):
        request = bucket.signed("GET")
        request.headers["padding"] = ""
        request.headers["padding"] = "x" * (size - len(request.head()))
        return bucket.gateway.send(request).error

    assert padded_to(32 * KIB) == (200, None)
    assert padded_to(32 * KIB + 1) == (400, "RequestHeaderSectionTooLarge")


@pytest.mark.parametrize("start", [b"GET /", b"GET / HTTP/1.1\r\nHost: "])
def test_an_endless_line_is_refused_before_it_ends(gateway, start):
    assert gateway.send(start + b"x" * 40 * KIB).error == (400, "RequestHeaderSectionTooLarge")


def test_a_key_may_be_1024_bytes(bucket):
    bucket.put("é" * 512, b"")
    with refused(400, "KeyTooLongError"):
        bucket.put("é" * 512 + "x", b"")
    with refused(400, "KeyTooLongError"):
        Upload(bucket, "x" * 1025)


def test_metadata_may_be_2_kib(bucket):
    bucket.put("key", b"old", Metadata={"a": "x" * 1023, "b": "x" * 1023})
    with refused(400, "MetadataTooLarge"):
        bucket.put("key", b"new", Metadata={"a": "x" * 1023, "b": "x" * 1024})
    assert bucket.get("key") == b"old"


def test_a_put_or_part_over_5_gib_is_refused_before_its_body(bucket):
    headers = {"content-length": (5 << 30) + 1, "x-amz-content-sha256": wire.UNSIGNED}
    for query in ({}, {"uploadId": Upload(bucket, "key").id, "partNumber": 1}):
        assert bucket.request("PUT", "key", query=query, headers=headers).error == (400, "EntityTooLarge")


def delete(bucket, inside):
    body = f"<Delete>{inside}</Delete>".encode()
    return bucket.request("POST", query={"delete": ""}, body=body, headers={"content-md5": checksum("MD5", body)})


ONE_KEY = "<Object><Key>key</Key></Object>"


def test_xml_may_be_4_mib(bucket):
    room = 4 * MIB - len(f"<Delete>{ONE_KEY}</Delete>")
    assert delete(bucket, ONE_KEY + " " * room).status == 200
    assert delete(bucket, ONE_KEY + " " * (room + 1)).error == (400, "MaxMessageLengthExceeded")


@pytest.mark.parametrize("depth", [17, 200_000])
def test_xml_may_not_be_over_16_deep(bucket, depth):
    bucket.put("key", b"old")
    assert delete(bucket, ONE_KEY + "<a>" * (depth - 1) + "</a>" * (depth - 1)).error == (400, "MalformedXML")
    assert bucket.keys() == ["key"]


def test_one_request_deletes_at_most_a_thousand_keys(bucket):
    bucket.put("key", b"old")
    assert delete(bucket, ONE_KEY * 1001).error == (400, "MalformedXML")
    assert bucket.keys() == ["key"]


def test_json_may_be_8_mib_and_16_deep(gateway):
    def release(extra="0", size=0):
        body = f'{{"blob": "{"0" * 32}", "in_doubt": [], "extra": {extra}}}'.ljust(size)
        return gateway.request("POST", "/_crowfly/v1/release", body=body.encode()).status

    assert (release(size=8 * MIB), release(size=8 * MIB + 1)) == (204, 400)
    assert [release("[" * depth + "]" * depth) for depth in (15, 16, 200_000)] == [204, 400, 400]


@pytest.mark.parametrize("path", ["/_crowfly/v1/commit", "/{bucket}"])
def test_a_document_that_declares_too_much_is_refused_before_its_body(gateway, bucket, path):
    path = path.format(bucket=bucket.name)
    headers = {"content-length": 1 << 30, "x-amz-content-sha256": wire.UNSIGNED, "content-md5": checksum("MD5", b"")}
    reply = gateway.request("POST", path, query={} if "_" in path else {"delete": ""}, headers=headers)
    assert reply.error == (400, "MaxMessageLengthExceeded")


def drip(connection, data, step, every_s=0.1):
    """Sends slowly, until there is an answer or an end. Returns how much it sent."""
    for sent in range(0, len(data), step):
        if select.select([connection.socket], [], [], every_s)[0]:
            return sent
        connection.send(data[sent : sent + step])
    return len(data)


def has_ended_soon(connection):
    """Soon is well before the default timeouts."""
    connection.socket.settimeout(15)
    return b"HTTP/1.1 200" not in connection.read_bytes(MIB)


@pytest.mark.parametrize("tls", [False, True])
def test_idle_connections_are_closed(start_gateway, tls):
    gateway = start_gateway("--idle-timeout", "1s", "--stall-timeout", "1s", tls=tls)
    with wire.Connection(gateway.host, gateway.port) as silent, gateway.connect() as used:
        assert used.exchange(gateway.signed("GET", "/")).status == 200
        assert has_ended_soon(silent) and has_ended_soon(used)


def test_a_head_that_trickles_is_cut_off(start_gateway):
    gateway = start_gateway("--stall-timeout", "1s")
    with gateway.connect() as connection:
        head = b"GET /" + b"x" * 150
        assert drip(connection, head, 1) < len(head)
        assert has_ended_soon(connection)


@pytest.mark.parametrize("burst", [0, MIB], ids=["from the start", "after a fast start"])
def test_a_body_that_trickles_is_cut_off(start_gateway, burst):
    bucket = Bucket(start_gateway("--stall-timeout", "1s"))
    request = bucket.signed("PUT", "key", body=random_bytes(burst + 1500))
    with bucket.gateway.connect() as connection:
        connection.send(request.head() + request.body[:burst])
        assert drip(connection, request.body[burst:], 10) < 1500
        assert connection.read_reply().error == (400, "RequestTimeout")
    assert bucket.keys() == []


def test_a_slow_body_that_keeps_up_outlasts_every_timeout(start_gateway):
    bucket = Bucket(start_gateway("--stall-timeout", "2s", "--idle-timeout", "2s", "--lease", "1s"))
    request = bucket.signed("PUT", "key", body=random_bytes(2 * MIB + 35 * KIB))
    with bucket.gateway.connect() as connection:
        connection.send(request.head() + request.body[: 2 * MIB])
        drip(connection, request.body[2 * MIB :], KIB)
        assert connection.read_reply().status == 200
    assert checksum("MD5", bucket.get("key")) == checksum("MD5", request.body)


def is_established(connection):
    """As the kernel has the gateway's end, which a reader with a full buffer cannot otherwise see."""
    ends = (f"0100007F:{port:04X}" for _, port in (connection.socket.getpeername(), connection.socket.getsockname()))
    return f"{' '.join(ends)} 01 " in Path("/proc/net/tcp").read_text()


def test_a_reader_that_stops_reading_is_cut_off(start_gateway):
    bucket = Bucket(start_gateway("--stall-timeout", "1s"))
    bucket.put("key", random_bytes(32 * MIB))
    with bucket.gateway.connect() as connection:
        connection.send(bucket.signed("GET", "key"))
        assert connection.read_head().status == 200 and is_established(connection)
        wait_until(lambda: not is_established(connection), "the gateway hangs up", 15)
        assert len(connection.read_bytes(32 * MIB)) < 32 * MIB


def test_connections_past_the_limit_are_told_to_slow_down(start_gateway):
    gateway = start_gateway("--max-connections", "4")
    with ExitStack() as stack:
        admitted = [stack.enter_context(gateway.connect()) for _ in range(4)]
        assert [connection.exchange(gateway.signed("GET", "/")).status for connection in admitted] == [200] * 4
        assert gateway.request("GET", "/").error == (503, "SlowDown")
        assert admitted[0].exchange(gateway.signed("GET", "/")).status == 200
    wait_until(lambda: gateway.request("GET", "/").status == 200, "there is room again")


def test_stalled_uploads_do_not_hold_up_other_clients(start_gateway):
    bucket = Bucket(start_gateway("--threads", "1", "--stall-timeout", "600s"))
    with ExitStack() as stack:
        for number in range(100):
            request = bucket.signed("PUT", f"stalled-{number}", body=bytes(MIB))
            stack.enter_context(bucket.gateway.connect()).send(request.head() + b"x")
        bucket.put("key", b"data")
        assert bucket.get("key") == b"data"


def test_large_documents_share_64_mib_and_small_ones_still_pass(start_gateway):
    bucket = Bucket(start_gateway())
    body = b"<Delete><Object><Key>k</Key></Object></Delete>"

    def deletion(size):
        padded = body.ljust(size)
        return bucket.signed(
            "POST", query={"delete": ""}, body=padded, headers={"content-md5": checksum("MD5", padded)}
        )

    with ExitStack() as held:
        connections = [held.enter_context(bucket.gateway.connect()) for _ in range(17)]
        for connection in connections:
            connection.send(bytes(deletion(4 * MIB))[:-1])
        wait_until(lambda: bucket.gateway.metric("crowfly_gateway_requests_total", status="503"), "one is refused")
        assert bucket.gateway.send(deletion(KIB)).status == 200
    wait_until(lambda: bucket.gateway.send(deletion(4 * MIB)).status == 200, "the memory is free again")
