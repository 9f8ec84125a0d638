import http.server
import json
import os
import socket
import subprocess
import threading
import time
from email.utils import formatdate

import pytest

from harness.command import Command
from harness.process import program, wait_until
from harness.tenants import admin, new_key


def examine(crowfly, status=0):
    *findings, totals = crowfly.json("admin", "doctor", status=status)
    assert all(("remedy" in one) == (one["level"] != "ok") for one in findings)
    assert totals["problems"] == sum(one["level"] == "problem" for one in findings)
    return findings


def levels(findings, check):
    return [one["level"] for one in findings if one["check"] == check]


def only(findings, check):
    [finding] = [one for one in findings if one["check"] == check]
    return finding


def test_a_sound_node_passes_every_check(crowfly):
    findings = examine(crowfly)
    for check in (
        "clock",
        "gateway",
        "memlock",
        "reach",
        "label",
        "limits",
        "flush",
        "fence",
        "path",
        "sidecar",
        "fuse",
    ):
        assert levels(findings, check) == ["ok"], check
    assert "direct over TCP" in crowfly("admin", "doctor")


def test_a_target_that_is_down_or_has_another_drive_is_named(start_pool):
    pool = start_pool("abc", lease="30s")
    pool.kill(1)
    with pool.targets[2].file.open("r+b") as file:
        for at in (0, pool.targets[2].file.stat().st_size - 4096):
            file.seek(at)
            file.write(bytes(4096))
    wait_until(lambda: not pool.device(2)["reachable"], "the gateway sees that too")
    findings = examine(pool.crowfly, status=1)
    assert levels(findings, "reach") == ["warning", "ok", "ok"]
    assert levels(findings, "label") == ["problem", "ok"]
    assert levels(findings, "path") == ["problem", "problem", "ok"]
    assert "devices 1, 2 down" in pool.crowfly("admin", "status").splitlines()[0]


def test_wrong_keys_and_a_missing_gateway_are_findings(start_gateway, work):
    gateway = start_gateway()
    findings = examine(Command(gateway, work, AWS_SECRET_ACCESS_KEY="another one"), status=1)
    assert "AWS_SECRET_ACCESS_KEY" in next(one["remedy"] for one in findings if one["check"] == "gateway")
    gateway.stop()
    findings = examine(Command(gateway, work), status=1)
    assert levels(findings, "gateway") == ["problem"] and levels(findings, "memlock")


def test_a_key_without_direct_access_is_told_how_to_get_it(crowfly, gateway, work):
    key = new_key(gateway)
    findings = examine(Command(key, work), status=1)
    [remedy] = [one["remedy"] for one in findings if one["check"] == "gateway"]
    assert f"crowfly admin key set --direct write {key.access_key}" in remedy
    assert levels(findings, "rdma") == levels(examine(crowfly), "rdma") and levels(findings, "memlock") == ["ok"]
    crowfly("admin", "key", "set", "--direct", "write", key.access_key)
    assert levels(examine(Command(key, work)), "path") == ["ok"]


@pytest.mark.parametrize(("ahead_s", "level", "word"), [(120, "warning", "behind"), (-3600, "problem", "ahead of")])
def test_a_skewed_clock_is_found(gateway, work, ahead_s, level, word):
    class Skewed(http.server.BaseHTTPRequestHandler):
        def date_time_string(self, timestamp=None):
            return formatdate(time.time() + ahead_s, usegmt=True)

        def do_GET(self):
            self.send_error(403)

    with http.server.HTTPServer(("127.0.0.1", 0), Skewed) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            findings = examine(Command(gateway, work, AWS_ENDPOINT_URL=f"http://127.0.0.1:{server.server_port}"), 1)
        finally:
            server.shutdown()
    assert findings[0]["level"] == level and word in findings[0]["finding"]


def test_a_sidecar_must_accept_each_pool_of_the_key(start_pool, start_sidecar, work):
    gateway = start_pool("ab", "--redundancy", "none", lease="30s").gateway
    admin(gateway, "create-pool", name="other", jbofs=["b"])
    admin(gateway, "create-tenant", name="apart", pool="other")
    near, apart = new_key(gateway, direct="read"), new_key(gateway, "apart", direct="read")
    assert "has no sidecar" in only(examine(Command(near, work)), "sidecar")["finding"]

    sidecar = start_sidecar(new_key(gateway, direct="read"))
    accepted = only(examine(Command(near, work)), "sidecar")
    assert accepted["level"] == "ok" and f"{sidecar.serves['SDK']}, for the pool of device 1" in accepted["finding"]
    assert "direct access to this pool" in only(examine(Command(apart, work)), "sidecar")["remedy"]
    assert sorted(levels(examine(Command(gateway, work)), "sidecar")) == ["ok", "warning"]
    assert levels(examine(Command(apart, work, CROWFLY_SIDECAR_SOCKET="off")), "sidecar") == ["ok"]


def test_a_named_socket_needs_a_sidecar_that_answers(gateway, start_sidecar, work):
    crowfly = Command(gateway, work, CROWFLY_SIDECAR_SOCKET="socket")
    assert "nothing listening at socket" in only(examine(crowfly), "sidecar")["finding"]
    with socket.socket(socket.AF_UNIX) as silent:
        silent.bind(str(work / "socket"))
        silent.listen()
        assert "does not answer" in only(examine(crowfly), "sidecar")["finding"]
    assert levels(examine(crowfly), "sidecar") == ["warning"]
    start_sidecar(gateway, "--socket", work / "socket")
    assert "accepts this key" in only(examine(crowfly), "sidecar")["finding"]


def test_fuse_that_cannot_be_used_is_a_warning_only_where_the_sidecar_is_installed(gateway, work):
    def fuse(*before):
        environment = gateway.client_environment() | {"PATH": str(work)}
        command = [*before, program("crowfly"), "admin", "doctor", "--json"]
        lines = subprocess.run(command, env=environment, capture_output=True, check=True).stdout.splitlines()
        return only(map(json.loads, lines[:-1]), "fuse")

    (work / "fusermount3").symlink_to("/usr/bin/fusermount3")
    confined = ["/usr/bin/setpriv", "--bounding-set=-sys_admin" if os.geteuid() == 0 else "--no-new-privs"]
    unwanted = fuse(*confined)
    assert unwanted["level"] == "ok" and "cannot mount" in unwanted["finding"]
    (work / "crowfly-sidecar").symlink_to(program("crowfly-sidecar"))
    assert fuse(*confined)["level"] == "warning"
    assert "may use FUSE" in fuse()["finding"]
