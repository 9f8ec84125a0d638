import http.server
import threading
import time
from email.utils import formatdate

import pytest

from harness.command import Command
from harness.process import wait_until
from harness.tenants import new_key


def examine(crowfly, status=0):
    *findings, totals = crowfly.json("admin", "doctor", status=status)
    assert all(("remedy" in one) == (one["level"] != "ok") for one in findings)
    assert totals["problems"] == sum(one["level"] == "problem" for one in findings)
    return findings


def levels(findings, check):
    return [one["level"] for one in findings if one["check"] == check]


def test_a_sound_node_passes_every_check(crowfly):
    findings = examine(crowfly)
    for check in ("clock", "gateway", "memlock", "reach", "label", "limits", "flush", "fence", "path"):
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
