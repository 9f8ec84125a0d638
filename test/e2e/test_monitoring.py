"""What an operator sees: metrics, alerts, the dashboard, probes and logs."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from harness.objects import MIB, Bucket
from harness.process import ROOT, wait_until
from harness.target import target_flags

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "crowfly"
ALERTS = ROOT / "monitoring/alerts.yml"
DASHBOARD = json.loads((ROOT / "monitoring/dashboard.json").read_text())
QUERIES = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]


def promtool(*arguments, feed=""):
    command = [CACHE / "prometheus/usr/bin/promtool", *arguments]
    done = subprocess.run(command, input=feed, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_promtool_accepts_the_rules_and_they_fire_when_they_should():
    promtool("check", "rules", "--lint=all", "--lint-fatal", ALERTS)
    promtool("test", "rules", Path(__file__).with_name("alerts_test.yml"))


def test_promtool_accepts_the_dashboards_queries(tmp_path):
    rules = [{"record": f"q{n}", "expr": query.replace("$__rate_interval", "1m")} for n, query in enumerate(QUERIES)]
    (tmp_path / "rules.yml").write_text(json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "rules.yml")


def test_every_metric_and_label_in_use_exists_and_is_in_the_manual(start_gateway, start_target, start_mount):
    gateway = start_gateway(*target_flags([start_target()]), tls=True)
    wait_until(lambda: "crowfly_device_worn_ratio" in gateway.scrape(), "the SMART log is read")
    text = gateway.scrape()
    with_sidecar = text + start_mount(Bucket(gateway), "--listen", "127.0.0.1:0").scrape()
    promtool("check", "metrics", feed=with_sidecar)
    samples = re.findall(r"^(crowfly_\w+)(.*)", with_sidecar, re.MULTILINE)
    used = re.findall(
        r"(crowfly_\w+)(\{[^}]*\})?", ALERTS.read_text() + " ".join(QUERIES) + str(DASHBOARD["templating"])
    )
    assert len(used) > 40
    for name, selector in used:
        wanted = set(re.findall(r"(\w+)[=!]", selector)) - {"instance"}
        assert any(have == name and wanted <= set(re.findall(r"(\w+)=", rest)) for have, rest in samples), name
    manual = (ROOT / "docs/operating/monitoring.md").read_text()
    assert [name for name in re.findall(r"^# TYPE (\w+)", text, re.MULTILINE) if f"`{name}`" not in manual] == []


def test_metrics_follow_bytes_space_and_devices(start_pool):
    pool = start_pool("abc", "--repair-after", "1h")
    gateway = pool.gateway
    pool.put("direct", 3 * MIB, "direct")
    pool.crowfly.run("cat", pool.bucket.uri("direct"), "--path", "direct")
    direct = [gateway.metric("crowfly_gateway_direct_bytes_total", direction=way) for way in ("in", "out")]
    assert (direct, gateway.payload_bytes()) == ([3 * MIB, 3 * MIB], 0)
    assert gateway.metric("crowfly_device_space_bytes", state="live") == gateway.space("live") > 3 * MIB
    assert gateway.metric("crowfly_device_space_bytes") == 3 * 126 * MIB
    assert gateway.metric("crowfly_gateway_request_seconds_count", operation="Commit") == 1
    assert 0 < gateway.metric("crowfly_gateway_request_seconds_sum", operation="Commit") < 60
    assert pool.crowfly("admin", "status").startswith("health      ok\nspace       1% used; ")

    pool.kill(2)
    wait_until(lambda: gateway.metric("crowfly_device_up", jbof="b") == 0, "it shows as down")
    assert gateway.metric("crowfly_device_up") == 2
    pool.scrub()
    assert gateway.metric("crowfly_repair_verified_bytes_total") > 0


def test_a_gateway_without_devices_is_alive_but_not_ready(start_pool):
    pool = start_pool("ab")
    gateway = pool.gateway
    pool.kill(1)
    pool.bucket.delete_bucket()  # Which only device 2 records.
    assert gateway.probe("ready") == (200, "ready\n")
    pool.kill(2)
    wait_until(lambda: gateway.probe("ready") == (503, "not ready: no device can be reached\n"), "it is not ready")
    assert [gateway.request("GET", f"/_crowfly/{probe}").status for probe in ("health", "ready")] == [200, 503]
    assert gateway.metric("crowfly_gateway_ready") == 0
    pool.revive(1)
    assert gateway.probe("ready") == (503, "not ready: too few devices can be reached\n")
    pool.revive(2)
    wait_until(lambda: gateway.probe("ready")[0] == 200, "it is ready again")


@pytest.mark.parametrize("form", ["text", "json"])
def test_the_log_has_request_ids_a_line_for_each_entry_and_no_secret(start_gateway, form):
    gateway = start_gateway("--log-level", "debug", "--log-format", form)
    bucket, key = Bucket(gateway), 'a "key"\nwith a line'
    request_id = bucket.put(key, b"data")["ResponseMetadata"]["RequestId"]
    url = gateway.new_s3(signature_version="s3v4").generate_presigned_url(
        "get_object", {"Bucket": bucket.name, "Key": key}
    )
    with gateway.connect() as connection:
        connection.send(f"GET {url.removeprefix(gateway.url)} HTTP/1.1\r\nHost: elsewhere\r\n\r\n".encode())
        wait_until(lambda: " 403" in gateway.log(), "the refusal is logged")
    gateway.stop()
    log = gateway.log()
    for secret in (gateway.secret_key, url.rpartition("=")[2], (gateway.data / "master-key").read_text().strip()):
        assert secret not in log
    if form == "text":
        assert all(re.match(r"\d{4}-\S+Z (debug|info|warning) ", line) for line in log.splitlines())
        assert f"{request_id} PutObject /{bucket.name}/a%20%22key%22%0Awith%20a%20line 200" in log
    else:
        [entry] = [entry for entry in map(json.loads, log.splitlines()) if entry.get("request_id") == request_id]
        assert (entry["operation"], entry["path"], entry["status"]) == ("PutObject", f"/{bucket.name}/{key}", 200)
