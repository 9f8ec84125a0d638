from harness.objects import MIB, Bucket, random_bytes
from harness.process import wait_until

REQUESTS = "crowfly_gateway_requests_total"


def test_requests_are_counted_by_operation_and_status(start_gateway):
    gateway = start_gateway()
    bucket = Bucket(gateway)
    bucket.put("key", b"data")
    for key in ("key", "key", "missing"):
        bucket.request("GET", key)
    wait_until(lambda: gateway.metric(REQUESTS) == 5, "all are counted")
    expected = {("CreateBucket", 200): 1, ("PutObject", 200): 1, ("GetObject", 200): 2, ("GetObject", 404): 1}
    assert {(name, code): gateway.metric(REQUESTS, operation=name, status=code) for name, code in expected} == expected
    assert gateway.status()["requests"] in (5, 6)  # It may count itself.


def test_payload_is_the_object_bytes_that_crossed_the_gateway(start_gateway):
    gateway = start_gateway(tls=True)
    bucket = Bucket(gateway)
    bucket.put("key", random_bytes(MIB + 1))
    bucket.put_parts("parts", [b"12345"])
    bucket.get("key")
    bucket.get("key", Range="bytes=0-9")
    bucket.head("key")
    bucket.keys()
    assert (gateway.payload_bytes(direction="in"), gateway.payload_bytes(direction="out")) == (MIB + 6, MIB + 11)
    assert gateway.status()["payload_bytes"] == 2 * MIB + 17


def test_the_status_accounts_for_objects_and_for_every_block(start_cluster):
    bucket, _ = start_cluster()
    for key, size in [("a", 100), ("b", 3 * MIB), ("b", 5000), ("deleted", 1)]:
        bucket.put(key, random_bytes(size))
    bucket.delete_object(Key="deleted")
    status = bucket.gateway.status()
    assert (status["buckets"], status["objects"], status["object_bytes"], status["redundancy"]) == (1, 2, 5100, "none")
    assert (bucket.gateway.space("live"), bucket.gateway.space("retired")) == (3 * 4096, 3 * MIB + 4096)
    states = ("free", "reserved", "live", "retired", "quarantined", "journal")
    assert [sum(device[f"{state}_bytes"] for state in states) for device in status["devices"]] == [126 * MIB] * 3
