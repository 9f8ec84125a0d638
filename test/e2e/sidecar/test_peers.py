"""Sidecars that share their caches. Each has a loopback address of its own, as a node would."""

import random
import socket
import ssl
import struct
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.command import Command
from harness.local_endpoint import LISTEN, through
from harness.objects import MIB, Bucket, assert_same, random_bytes
from harness.process import suspend, wait_until
from harness.target import target_flags
from harness.tenants import admin, new_key, seen_by

DATA = random_bytes(48 * MIB)
PORT = 19101


class Nodes(list):
    def __init__(self, bucket, work, start_sidecar):
        self.bucket, self.work, self.start_sidecar = bucket, work, start_sidecar
        self.network = f"127.{random.randrange(1, 255)}.{random.randrange(255)}"

    def start(self, *holders, lists_itself=True, more_flags=()):
        addresses = [f"{self.network}.{number + 1}" for number in range(len(holders))]
        for holder, own in zip(holders, addresses, strict=True):
            peers = ",".join(address for address in addresses if lists_itself or address != own)
            flags = ["--peer-listen", f"{own}:{PORT}", "--peer", peers, "--socket", self.work / str(len(self))]
            self.append(self.start_sidecar(holder, *flags, *more_flags))
        return self

    def read(self, *numbers, key="big", expected=DATA):
        def read(number):
            crowfly = Command(self.bucket.gateway, self.work, CROWFLY_SIDECAR_SOCKET=str(number))
            assert_same(crowfly.run("cat", self.bucket.uri(key), "--path", "direct")[0], expected)

        with ThreadPoolExecutor() as pool:
            list(pool.map(read, numbers))

    def total(self, source):
        return sum(node.read_bytes(source) for node in self if node.process)


@pytest.fixture
def nodes(start_cluster, start_sidecar, work):
    bucket, _ = start_cluster()
    bucket.put("big", DATA)
    return Nodes(bucket, work, start_sidecar)


def failures(node):
    return node.metric("crowfly_sidecar_peer_failures_total")


@pytest.mark.parametrize("lists_itself", [True, False])
def test_nodes_that_load_one_object_read_it_from_the_devices_once(nodes, lists_itself):
    nodes.start(*[nodes.bucket.gateway] * 4, lists_itself=lists_itself).read(0, 1, 2, 3)
    assert len(DATA) <= nodes.total("device") <= len(DATA) + MIB
    assert all(node.read_bytes("peer") > len(DATA) / 3 and node.metric("crowfly_sidecar_peers") == 3 for node in nodes)


def test_busy_devices_do_not_make_peers_read_the_parity_as_well(start_gateway, start_target, start_sidecar, work):
    targets = [start_target("--rate", "25MB", size="128MiB", jbof=jbof) for jbof in "abc"]
    bucket = Bucket(start_gateway(*target_flags(targets), "--redundancy", "ec:2+1"))
    bucket.put("big", DATA)
    nodes = Nodes(bucket, work, start_sidecar).start(*[bucket.gateway] * 4)
    nodes.read(0, 1, 2, 3)
    assert nodes.total("device") <= 1.1 * len(DATA)


def test_a_dead_peer_is_passed_over_and_is_used_again_when_it_is_back(nodes):
    nodes.start(*[nodes.bucket.gateway] * 3)
    nodes[2].kill()
    nodes.read(0, 1)
    assert failures(nodes[0]) > 0 and f"{nodes.network}.3:{PORT}" in nodes[0].log()
    nodes[2].start()

    def is_used():
        nodes.bucket.put("next", DATA[: 8 * MIB])
        nodes.read(0, key="next", expected=DATA[: 8 * MIB])
        return nodes[2].read_bytes("device") > 0

    wait_until(is_used, "the peer is used again")


def test_a_silent_peer_costs_only_time(nodes):
    nodes.start(*[nodes.bucket.gateway] * 2)
    suspend(nodes[1].process)
    nodes.read(0)
    assert nodes[0].read_bytes("device") >= len(DATA) and "did not answer" in nodes[0].log()


def test_a_peer_with_spoilt_memory_costs_only_time(nodes):
    nodes.start(*[nodes.bucket.gateway] * 2).read(1)
    nodes[1].spoil_cache()
    nodes.read(0)
    assert nodes[0].read_bytes("peer") > 0 and nodes[1].metric("crowfly_sidecar_discarded_reads_total") > 0


@pytest.mark.parametrize("whose", ["own", "the peer's"])
def test_a_peer_is_left_out_only_for_bad_bytes_that_it_sent(nodes, whose):
    nodes.start(*[nodes.bucket.gateway] * 2, more_flags=LISTEN)
    buckets = [seen_by(through(node), nodes.bucket) for node in nodes]
    spoilt = 0 if whose == "own" else 1
    assert_same(buckets[spoilt].get("big"), DATA)
    time.sleep(1)  # For so long an answer is suspected.
    nodes[spoilt].spoil_cache()
    assert_same(buckets[0].get("big"), DATA)
    assert nodes[0].metric("crowfly_sidecar_discarded_reads_total") >= 8
    if whose == "own":
        assert failures(nodes[0]) == 0
    else:
        wait_until(lambda: "keep failing their checksums" in nodes[0].log(), "the peer is left out")


def test_a_peer_whose_key_is_revoked_is_no_longer_one(start_cluster, start_sidecar, work):
    bucket, _ = start_cluster("--lease", "1s")
    bucket.put("big", DATA)
    tenant = new_key(bucket.gateway, direct="read")
    nodes = Nodes(bucket, work, start_sidecar).start(bucket.gateway, tenant)
    admin(bucket.gateway, "delete-key", access_key=tenant.access_key)
    wait_until(lambda: "cannot get the keys" in nodes[1].log(), "it finds that its key is gone")
    nodes.read(0)
    assert nodes[0].read_bytes("peer") == 0 and "does not have this pool's key" in nodes[0].log()


def test_a_host_without_the_pools_key_gets_nothing(nodes):
    [node] = nodes.start(nodes.bucket.gateway)
    address = (f"{nodes.network}.1", PORT)
    with socket.create_connection(address) as plain:
        plain.sendall(struct.pack("<III16sQQII", 1, 1, 1, bytes(16), 1, 256, 0, 4096))
        with pytest.raises(ConnectionError):
            while True:
                assert len(plain.recv(4096)) < 16  # At most an alert.
                plain.sendall(b"more")
    with socket.create_connection(address) as plain, pytest.raises(ssl.SSLError):
        ssl.create_default_context().wrap_socket(plain, server_hostname="peer")
    wait_until(lambda: node.metric("crowfly_sidecar_refused_connections_total") == 2, "it has counted both")
    assert node.metric("crowfly_sidecar_served_bytes_total") == 0
