import json
import socket
import struct
from urllib.parse import urlsplit

import pytest

from harness.command import Command
from harness.direct import DirectClient
from harness.objects import MIB, Bucket, random_bytes
from harness.pool import PATHS, devices_of
from harness.process import PATIENCE_S, wait_until
from harness.target import target_flags
from harness.tenants import admin, call, new_key, new_tenant, principal, seen_by, set_policy, statement


def devices_under(gateway, bucket, key):
    reply = seen_by(gateway, bucket).request("GET", key, headers={"x-crowfly-layout": "1"})
    pieces = json.loads(reply.headers["x-crowfly-layout"])["pieces"]
    return {device for piece in pieces for segment in piece["segments"] for device in devices_of(segment)}


def devices_in(server, *jbofs):
    devices = server.request("GET", "/_crowfly/v1/devices").json()["devices"]
    return {device["id"] for device in devices if device["jbof"] in jbofs or not jbofs}


def admits(url, host_nqn):
    """Whether an NVMe/TCP target accepts that host's Connect."""
    parts = urlsplit(url)
    command = struct.pack("<BBHB19xQI3xBHHH18x", 0x7F, 0x40, 1, 1, 0, 1024, 1, 0, 0, 31)
    names = struct.pack(
        "<16sH238x256s256s256x", bytes(16), 0xFFFF, parts.path.split("/")[1].encode(), host_nqn.encode()
    )
    with socket.create_connection((parts.hostname, parts.port), PATIENCE_S) as link, link.makefile("rb") as replies:
        link.sendall(struct.pack("<BBBBI120x", 0, 0, 128, 0, 128))
        replies.read(128)
        link.sendall(struct.pack("<BBBBI", 4, 0, 72, 72, 72 + len(names)) + command + names)
        return struct.unpack("<22xH", replies.read(24))[0] >> 1 == 0


def test_a_pool_keeps_a_tenants_bytes_and_addresses_apart(start_gateway, start_target, work):
    targets = [start_target(size="64MiB", jbof=jbof) for jbof in "abxyz"]
    gateway = start_gateway(*target_flags(targets), "--lease", "1s", "--repair-after", "0")
    root = Command(gateway, work)
    root("admin", "snapshot")
    pools = root.json("admin", "pool", "create", "apart", "--jbof", "x", "--jbof", "y", "--jbof", "z")
    assert [(pool["name"], pool["jbofs"], pool["scheme"]) for pool in pools] == [
        ("default", ["a", "b"], "copies:2"),
        ("apart", ["x", "y", "z"], "ec:2+1"),
    ]
    shared, apart = devices_in(gateway, *"ab"), devices_in(gateway, *"xyz")
    wait_until(
        lambda: all(one["live_bytes"] == 0 for one in gateway.status()["devices"] if one["id"] in apart),
        "the snapshot leaves",
    )
    inside = new_key(gateway, new_tenant(gateway, new_tenant(gateway, pool="apart")), direct="write")
    outside = new_key(gateway, direct="write")
    assert (devices_in(inside), devices_in(outside)) == (apart, shared)

    data, theirs, ours = random_bytes(3 * MIB), Bucket(inside), Bucket(outside)
    for bucket, devices in ((theirs, apart), (ours, shared)):
        for path in PATHS:
            Command(bucket.gateway, work)("cp", "-", bucket.uri(path), "--path", path, feed=data)
            assert devices_under(gateway, bucket, path) == devices

    set_policy(theirs, statement("Allow", "*", who=principal(outside)))
    guest = Command(outside, work)
    assert "another pool" in guest.fails("cat", theirs.uri("direct"), "--path", "direct")
    assert b"pieces" not in call(outside, "list", bucket=theirs.name).body
    guest("cp", "-", theirs.uri("from-a-guest"), feed=data)
    guest("cp", theirs.uri("direct"), ours.uri("copy"))
    assert (devices_under(gateway, theirs, "from-a-guest"), devices_under(gateway, ours, "copy")) == (apart, shared)
    assert ours.get("copy") == data

    for command, cause in (
        ("pool add default --jbof x", "holds objects"),
        ("pool delete apart", "is in the pool"),
        (f"tenant set {inside.tenant} --pool default", "do not change pools"),
    ):
        assert cause in root.fails("admin", *command.split())
    lost = next(iter(devices_in(gateway, "x")))
    targets[2].kill()
    root("admin", "drain", str(lost))
    wait_until(
        lambda: lost not in set().union(*(devices_under(gateway, theirs, key) for key in theirs.keys())),
        "it is rebuilt",
    )
    assert devices_under(gateway, theirs, "direct") == apart - {lost} and theirs.get("direct") == data
    assert "no problems" in root("admin", "check")


def test_a_jbof_joins_the_pool_that_was_made_for_it(start_gateway, start_target, work):
    gateway = start_gateway(*target_flags([start_target(size="64MiB")]), "--lease", "1s")
    root, old = Command(gateway, work), Bucket(gateway)
    old.put("key", random_bytes(9 * MIB))
    assert "too few devices" in root.run("admin", "pool", "create", "later", "--jbof", "new")[1]
    bucket = Bucket(new_key(gateway, new_tenant(gateway, pool="later")))
    assert bucket.request("PUT", "key", body=b"data").status == 507
    root("admin", "add", start_target(size="64MiB").url + "?jbof=new")
    wait_until(lambda: bucket.request("PUT", "key", body=b"data").status == 200, "it takes writes")
    wait_until(lambda: not any(one.get("filling") for one in gateway.status()["devices"]), "there is nothing to move")
    gateway.restart()
    assert (devices_under(gateway, bucket, "key"), devices_under(gateway, old, "key")) == ({2}, {1})


@pytest.mark.parametrize(
    "change", [{"direct": "none"}, {"expires_in_ms": 0}, None], ids=["lowered", "expired", "deleted"]
)
def test_the_embedded_target_admits_a_key_only_to_its_pool_and_only_while_it_is_good(start_gateway, tmp_path, change):
    for name in "ab":
        with (tmp_path / name).open("wb") as file:
            file.truncate(32 * MIB)
    gateway = start_gateway(*[f"--target=file://{tmp_path}/{name}?jbof={name}" for name in "ab"])
    admin(gateway, "create-pool", name="apart", jbofs=["b"])
    key = new_key(gateway, new_tenant(gateway, pool="apart"), direct="read")
    [own] = DirectClient(Bucket(key)).devices.values()
    [other] = [one for one in DirectClient(Bucket(gateway)).devices.values() if one["id"] != own["id"]]
    assert (admits(own["paths"][0], own["host_nqn"]), admits(other["paths"][0], own["host_nqn"])) == (True, False)
    admin(gateway, "set-key" if change else "delete-key", access_key=key.access_key, **(change or {}))
    assert not admits(own["paths"][0], own["host_nqn"])
