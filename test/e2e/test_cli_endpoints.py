"""The crowfly command with several endpoints."""

import os

import pytest

from harness.command import Command
from harness.gateway import Gateway, make_certificate
from harness.objects import MIB, Bucket, assert_same, random_bytes
from harness.process import PATIENCE_S, wait_until
from harness.relays import relays_to

DATA = random_bytes(80 * MIB)
HALF = len(DATA) // 2


def extensions(relay):
    return b"".join(relay.received).count(b"/extend HTTP/1.1")


@pytest.mark.parametrize("fault", ["refuses", "unavailable", "hangs"])
def test_a_direct_upload_keeps_its_reservation_at_another_gateway(start_gateway, work, fault):
    bucket = Bucket(start_gateway("--lease", "3s"))
    with relays_to(bucket.gateway, 2) as relays:
        crowfly = Command(bucket.gateway, work, CROWFLY_ENDPOINTS=", ".join(relays.urls))
        with crowfly.start("cp", "-", bucket.uri("k"), "--path", "direct") as writer:
            writer.stdin.write(DATA[:HALF])
            writer.stdin.flush()
            (first,) = relays.take_asked()
            (second,) = (relay for relay in relays if relay is not first)
            # Two, so that the second is a renewal, and the writer is waiting for its input.
            wait_until(lambda: extensions(first) >= 2, "the reservation is renewed")
            first.spoil(fault)
            wait_until(lambda: extensions(second) >= 3, "a lease has passed at the other gateway")
            errors = writer.communicate(DATA[HALF:], PATIENCE_S)[1].decode()
        assert writer.returncode == 0, errors
        assert f"using {second.url}, since {first.url} failed" in errors
        assert f"host: {second.host}\r\n".encode() in b"".join(second.received)
    assert_same(bucket.get("k"), DATA)


def test_a_plain_download_over_https_goes_on_at_another_gateway(tls_gateway, work):
    bucket = Bucket(tls_gateway)
    bucket.put("k", DATA)
    with relays_to(tls_gateway, 2) as relays:
        flags = ["--path", "gateway", "--endpoint-url", ",".join(relays.urls)]
        with Command(tls_gateway, work).start("cat", bucket.uri("k"), *flags) as reader:
            start = os.read(reader.stdout.fileno(), 1)
            (first,) = relays.take_asked()
            first.spoil("refuses")
            rest, errors = reader.communicate(None, PATIENCE_S)
        assert reader.returncode == 0, errors
        assert relays.take_asked()
    assert_same(start + rest, DATA)


def test_each_certificate_must_name_its_own_host(own, work):
    gateway = own(Gateway, tls=True)
    make_certificate(gateway.folder, names="DNS:localhost")
    gateway.start()
    with relays_to(gateway, 1) as (relay,):
        named = relay.url.replace("127.0.0.1", "localhost")
        crowfly = Command(gateway, work, CROWFLY_ENDPOINTS=f"{gateway.url},{named}")
        crowfly("ls")
        relay.spoil("refuses")
        assert f"{gateway.url}: its certificate is not trusted" in crowfly.fails("ls")


def test_the_error_names_every_endpoint_and_the_flag_outranks_the_variable(gateway, work):
    with relays_to(gateway, 2) as relays:
        relays[0].spoil("refuses")
        relays[1].spoil("unavailable")
        crowfly = Command(gateway, work, CROWFLY_ENDPOINTS=",".join(relays.urls))
        errors = crowfly.fails("ls")
        assert f"{relays[0].url}: " in errors
        assert f"{relays[1].url}: answered 503" in errors
        crowfly("ls", "--endpoint-url", gateway.url)


def test_the_doctor_checks_each_endpoint(start_gateway, work):
    keys = {"CROWFLY_ROOT_ACCESS_KEY": "A" * 20, "CROWFLY_ROOT_SECRET_KEY": "s" * 40}
    gateway, stranger = start_gateway(variables=keys), start_gateway(variables=keys)
    crowfly = Command(gateway, work)
    with relays_to(gateway, 1) as (relay,):
        relay.spoil("refuses")
        findings = crowfly.json("admin", "doctor", "--endpoint-url", f"{gateway.url},{relay.url}")
    assert [found["level"] for found in findings if relay.url in found.get("finding", "")] == ["warning"]
    report = crowfly("admin", "doctor", "--endpoint-url", f"{gateway.url},{stranger.url}", status=1)
    assert "serves another cluster" in report
