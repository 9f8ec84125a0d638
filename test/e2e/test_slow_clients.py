"""One client with more connections than the gateway allows."""

import re
import resource
import socket
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from harness.objects import MIB, Bucket, random_bytes
from harness.process import wait_until
from harness.tenants import new_key

CONNECTIONS = 2000


@pytest.fixture(autouse=True)
def with_enough_descriptors():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (limits[1], limits[1]))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def peak_mib(gateway):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{gateway.process.pid}/status").read_text())[1]) >> 10


@pytest.mark.release_build
@pytest.mark.parametrize("way", ["silent", "half a head", "half a body", "unread", "idle", "refused"])
def test_slow_connections_leave_memory_bounded_and_others_served(start_gateway, way):
    gateway = start_gateway("--stall-timeout", "600s", "--idle-timeout", "600s")
    slow, other, data = Bucket(new_key(gateway)), Bucket(new_key(gateway)), random_bytes(3 * MIB)
    slow.put("large", bytes(32 * MIB))
    sent = {
        "silent": b"",
        "half a head": b"GET / HTTP/1.1\r\nx-padding: " + b"x" * 30_000,
        "half a body": slow.signed("PUT", "key", body=bytes(8 * MIB)).head() + bytes(60_000),
        "unread": bytes(slow.signed("GET", "large")),
        "idle": bytes(slow.signed("HEAD")),
        "refused": b"GET / HTTP/1.1\r\nhost: a\r\n\r\n",
    }[way]
    with ExitStack() as connections:
        for _ in range(CONNECTIONS):
            connection = connections.enter_context(gateway.connect())
            connection.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            with suppress(ConnectionError):
                connection.send(sent)
        wait_until(lambda: is_answered(other), "the backlog of connections has been taken in")
        for _ in range(5):
            assert other.request("PUT", "key", body=data).status == 200 and other.request("GET", "key").body == data
        assert peak_mib(gateway) < 256


def is_answered(bucket):
    with suppress(ConnectionError, AssertionError):
        return bucket.request("HEAD").status == 200


def test_a_clients_own_stalled_connections_give_way_to_its_new_ones(start_gateway):
    bucket = Bucket(start_gateway("--max-connections", "8", "--threads", "1", "--stall-timeout", "600s"))
    with ExitStack() as connections:
        for _ in range(8):
            connection = connections.enter_context(bucket.gateway.connect())
            connection.send(bucket.signed("PUT", "key", body=bytes(MIB), headers={"expect": "100-continue"}).head())
            assert connection.read_reply().status == 100
        wait_until(lambda: bucket.request("HEAD").status == 200, "one has stalled for long enough")
