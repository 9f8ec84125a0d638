import pytest

from harness.gateway import Gateway
from harness.objects import MIB, Bucket, assert_same, random_bytes
from harness.process import StartRefused, wait_until


def discovery_of(target, jbof=None):
    return f"nvme+tcp://127.0.0.1:{target.port}" + (f"?jbof={jbof}" if jbof else "")


def flags_for(targets):
    return [f"--target={discovery_of(target, jbof)}" for target, jbof in zip(targets, "abc", strict=False)]


def gateway_on(own, *flags):
    return own(Gateway, "--lease", "1s", *flags)


@pytest.mark.parametrize("path", ["", "/", "/nqn.2014-08.org.nvmexpress.discovery"])
def test_a_discovery_address_stands_for_its_namespaces(start_gateway, start_target, path):
    target = start_target()
    gateway = start_gateway("--target", discovery_of(target) + path, "--target", discovery_of(target))
    [device] = gateway.status()["devices"]
    assert (device["paths"], device["jbof"]) == ([target.url], "127.0.0.1")


def test_a_jbof_that_is_down_at_a_start_is_still_known(own, start_target):
    targets = [start_target() for _ in range(3)]
    gateway = gateway_on(own, *flags_for(targets)).start()
    bucket, data = Bucket(gateway), random_bytes(5 * MIB)
    bucket.put("key", data)
    targets[1].kill()
    gateway.restart()
    devices = gateway.status()["devices"]
    assert [(one["jbof"], one["reachable"]) for one in devices] == [("a", True), ("b", False), ("c", True)]
    assert_same(bucket.get("key"), data)
    targets[1].start()
    wait_until(lambda: gateway.status()["devices"][1]["reachable"], "it is back")


def test_a_restore_discovers_too(own, start_target):
    flags = flags_for([start_target(), start_target()])
    old = gateway_on(own, *flags).start()
    bucket = Bucket(old)
    bucket.put("key", b"data")
    assert old.request("POST", "/_crowfly/v1/snapshot", body=b"{}").status == 204
    old.stop()
    new = gateway_on(own, *flags, "--restore", "pool", "--master-key-file", old.data / "master-key").start()
    assert new.s3.get_object(Bucket=bucket.name, Key="key")["Body"].read() == b"data"


def test_what_is_only_discovered_is_never_overwritten(own, start_target):
    target = start_target()
    with target.file.open("r+b") as file:
        file.write(b"somebody's file system")
    with pytest.raises(StartRefused, match="was discovered, and is not blank"):
        gateway_on(own, *flags_for([target]), "--overwrite-devices").start()
    with target.file.open("rb") as file:
        assert file.read(8) == b"somebody"
    gateway_on(own, *flags_for([target]), "--target", target.url, "--overwrite-devices").start()


def test_a_first_start_needs_every_discovery_address(own, start_target):
    targets = [start_target(), start_target()]
    targets[1].stop()
    with pytest.raises(StartRefused, match=f"{targets[1].port}.*refused"):
        gateway_on(own, *flags_for(targets)).start()
