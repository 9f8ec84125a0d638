"""The local S3 endpoint when gateways, devices and clients fail."""

import resource
import socket
import socketserver
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

from harness import wire
from harness.direct import DirectClient, shards_of
from harness.local_endpoint import LISTEN, direct_bytes, through
from harness.objects import KIB, MIB, Bucket, assert_same, random_bytes
from harness.process import wait_until
from harness.relays import relays_to
from harness.target import target_flags
from harness.tenants import new_key, seen_by

DATA = random_bytes(2 * MIB)
LARGE = random_bytes(24 * MIB)
UNAVAILABLE = (503, "ServiceUnavailable")


@pytest.fixture
def front(start_sidecar):
    """front(bucket) gives a new sidecar, and the bucket through it. It asks the gateway nothing unbidden."""

    def start(bucket, *flags):
        sidecar = start_sidecar(bucket.gateway, *LISTEN, "--socket", "off", *flags)
        return sidecar, seen_by(through(sidecar), bucket)

    return start


@contextmanager
def begun_get(near, key):
    """Gives a connection on which a reply has begun, and most of it has yet to be read from the devices."""
    with near.gateway.connect() as connection:
        connection.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 128 * KIB)
        connection.send(near.signed("GET", key))
        assert connection.read_head().status == 200
        yield connection


@contextmanager
def begun_put(sidecar, near, key, data):
    """Gives a connection on which half of a body has gone to the devices."""
    with near.gateway.connect() as connection:
        before = direct_bytes(sidecar)
        connection.send(near.signed("PUT", key, body=data).head() + data[: len(data) // 2])
        wait_until(lambda: direct_bytes(sidecar) - before == len(data) // 2, "half is written")
        yield connection


@contextmanager
def server_that_answers(reply):
    """Gives the URL of a server that sends these bytes to each request's head, and closes."""

    class Answer(socketserver.StreamRequestHandler):
        def handle(self):
            while self.rfile.readline().strip():
                pass
            self.wfile.write(reply)

    with socketserver.TCPServer(("127.0.0.1", 0), Answer) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


def test_without_a_gateway_the_answer_is_retryable_and_it_recovers(start_gateway, front):
    gateway = start_gateway()
    _, near = front(Bucket(gateway))
    near.put("key", DATA)
    gateway.stop()
    for method, body in [("GET", b""), ("PUT", b"small"), ("PUT", DATA), ("DELETE", b"")]:
        assert near.request(method, "key", body=body).error == UNAVAILABLE
    gateway.start()
    assert_same(near.get("key"), DATA)
    near.put("new", DATA)
    assert gateway.payload_bytes() == 0


def test_a_change_that_got_no_answer_does_not_look_refused(bucket, front):
    with server_that_answers(b"") as url:
        _, near = front(bucket, "--endpoint-url", url)
        assert near.request("GET", "key").error == UNAVAILABLE
        reply = near.request("DELETE", "key")
        assert reply.error == (500, "InternalError") and "may or may not" in reply.text("Message")


def test_a_commit_that_got_no_answer_does_not_look_refused(gateway, bucket, front):
    with relays_to(gateway, 1) as (relay,):
        sidecar, near = front(bucket, "--endpoint-url", relay.url, "--restart-wait", "0")
        with begun_put(sidecar, near, "key", DATA) as connection:
            relay.spoil("hangs")
            connection.send(DATA[len(DATA) // 2 :])
            wait_until(lambda: b"/v1/commit" in b"".join(relay.received), "the commit is sent")
            relay.spoil("refuses")
            reply = connection.read_reply()
    assert reply.error == (500, "InternalError") and "may or may not" in reply.text("Message")


@pytest.mark.parametrize(
    ("framing", "body"),
    [("Transfer-Encoding: chunked\r\n", wire.http_chunks([DATA, b"end"])), ("", DATA + b"end")],
    ids=["chunked", "closed"],
)
def test_a_reply_of_unknown_length_from_a_proxy_is_streamed(bucket, front, framing, body):
    with server_that_answers(f"HTTP/1.1 200 OK\r\n{framing}\r\n".encode() + body) as url:
        assert_same(front(bucket, "--endpoint-url", url)[1].request("GET", "key").body, DATA + b"end")


def test_a_reply_that_breaks_off_is_cut_short(bucket, front):
    with server_that_answers(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nsome") as url:
        assert front(bucket, "--endpoint-url", url)[1].request("GET", "key").is_cut_short


@pytest.mark.parametrize("fault", ["refuses", "unavailable"])
def test_another_gateway_takes_over(gateway, bucket, front, fault):
    bucket.put("key", DATA)
    with relays_to(gateway, 2) as relays:
        _, near = front(bucket, "--endpoint-url", ",".join(relays.urls))
        near.head("key")
        (first,) = relays.take_asked()
        first.spoil(fault)
        before = gateway.payload_bytes()
        assert_same(near.get("key"), DATA)
        near.put("small", b"data")
        assert gateway.payload_bytes() - before == 4


def test_a_client_that_only_writes_leaves_a_gateway_that_is_unavailable(gateway, bucket, front):
    with relays_to(gateway, 2) as relays:
        _, near = front(bucket, "--endpoint-url", ",".join(relays.urls))
        near.request("PUT", "key", body=b"data")
        relays.take_asked()[0].spoil("unavailable")
        assert [near.request("PUT", "key", body=b"data").status for _ in range(2)] == [503, 200]


def test_a_forwarded_body_is_refused_before_it_is_sent(gateway, bucket, front):
    sidecar, _ = front(bucket)
    stranger = seen_by(through(sidecar, new_key(gateway)), bucket)
    for headers in ({}, {"expect": "100-continue"}):
        with stranger.gateway.connect() as connection:
            connection.send(stranger.signed("PUT", "key", body=DATA, headers=headers).head())
            assert connection.read_reply().error == (403, "AccessDenied")


def test_a_read_goes_on_through_the_gateway_when_its_devices_are_out_of_reach(start_gateway, front):
    gateway = start_gateway()
    bucket = Bucket(gateway)
    bucket.put_bucket_versioning(VersioningConfiguration={"Status": "Enabled"})
    bucket.put("key", LARGE)
    sidecar, near = front(bucket)
    with begun_get(near, "key") as connection:
        bucket.put("key", b"a later version")
        gateway.restart()  # Its embedded device moves to another port.
        assert_same(connection.read_bytes(len(LARGE)), LARGE)
    assert 0 < gateway.payload_bytes() < len(LARGE)
    assert sidecar.metric("crowfly_sidecar_s3_fallbacks_total", reason="fault") == 1


def test_damaged_bytes_are_never_sent(start_gateway, front):
    bucket = Bucket(start_gateway())
    direct = DirectClient(bucket)
    _, near = front(bucket)
    for key, data in [("large", LARGE), ("small", b"data")]:
        direct.put(key, data)
        direct.flip_a_bit(shards_of(direct.layout(key))[-1], len(data) // 2)
    reply = near.request("GET", "large")
    assert reply.is_cut_short and LARGE.startswith(reply.body)
    assert near.request("GET", "small").error == bucket.request("GET", "small").error == (500, "InternalError")


def test_a_slow_read_outlasts_its_lease_and_its_object(start_gateway, front):
    gateway = start_gateway("--lease", "1s")
    _, near = front(Bucket(gateway))
    near.put("key", LARGE)
    with begun_get(near, "key") as connection:
        near.put("key", DATA)
        holds = {"name": "crowfly_gateway_requests_total", "operation": "Hold"}
        wait_until(lambda: gateway.metric(**holds) >= 4, "a lease has passed")
        near.put("other", LARGE[::-1])
        assert_same(connection.read_bytes(len(LARGE)), LARGE)
    assert gateway.payload_bytes() == 0


def test_a_write_that_is_cut_off_stores_nothing(start_cluster, front):
    bucket, targets = start_cluster()
    bucket.put("key", b"old")
    sidecar, near = front(bucket)
    reserved = bucket.gateway.space("reserved")
    with begun_put(sidecar, near, "key", LARGE):
        assert bucket.gateway.space("reserved") > reserved
    wait_until(lambda: bucket.gateway.space("reserved", "quarantined") == reserved, "its space is released")

    with begun_put(sidecar, near, "key", LARGE):
        sidecar.kill()
    assert bucket.get("key") == b"old"

    sidecar, near = front(bucket)
    with begun_put(sidecar, near, "key", LARGE) as connection:
        for target in targets:
            target.kill()
        connection.send(LARGE[len(LARGE) // 2 :])
        assert connection.read_reply().error == UNAVAILABLE
    assert bucket.head("key")["ContentLength"] == 3


def test_many_transfers_at_once_all_go_direct(start_gateway, start_target, front):
    targets = [start_target(size="128MiB", jbof=jbof) for jbof in "abc"]
    bucket = Bucket(start_gateway(*target_flags(targets), "--redundancy", "survive:1"))
    _, near = front(bucket)

    def there_and_back(number):
        assert near.request("PUT", f"{number}", body=DATA).status == 200
        assert near.request("GET", f"{number}").body == DATA

    with ThreadPoolExecutor(40) as threads:
        list(threads.map(there_and_back, range(40)))
    assert bucket.gateway.payload_bytes() == 0


@pytest.mark.release_build
def test_a_thousand_stalled_clients_neither_starve_another_nor_pass_the_budget(start_gateway, front):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    gateway = start_gateway("--max-connections", "2000")
    sidecar, near = front(Bucket(gateway))
    near.put("key", LARGE)
    near.get("key")
    before = sidecar.peak_memory()
    unsigned = {"x-amz-content-sha256": wire.UNSIGNED}
    stalls = [
        bytes(near.signed("GET", "key")),
        near.signed("PUT", "large", headers=unsigned | {"content-length": 4 * MIB}).head() + bytes(32 * KIB),
        near.signed("PUT", "small", headers=unsigned | {"content-length": 512 * KIB}).head() + bytes(32 * KIB),
    ]
    with ExitStack() as stack:
        for number in range(1000):
            connection = stack.enter_context(near.gateway.connect())
            connection.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 * KIB)
            connection.send(stalls[number % 3])
        near.put("new", DATA)
        assert_same(near.get("new"), DATA)
        assert sidecar.peak_memory() - before < 56 * MIB
