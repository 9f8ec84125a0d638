"""What is made of a target's account of itself: whether it may drop Flush, its wear, and which head it is."""

import shutil
import struct
from contextlib import ExitStack

import pytest

from harness.command import Command
from harness.direct import DirectClient
from harness.fencing import (
    DEAD,
    ProbeRelay,
    heedless_writer,
    held,
    put_in_doubt,
    start_writing,
    wait_until_held,
    wait_until_released,
)
from harness.fronts import Front, identity, spdk
from harness.objects import MIB, Bucket
from harness.process import suspend, wait_until
from harness.target import Target


@pytest.fixture
def behind_front(start_gateway, start_target):
    """behind_front(*flags, identify=...) gives a Front, and a client of a gateway whose one target is behind it."""
    with ExitStack() as stack:

        def start(*flags, **pages):
            front = stack.enter_context(Front(start_target(size="64MiB"), **pages))
            gateway = start_gateway("--target", f"{front.url}?jbof=a", "--lease", "1s", *flags)
            stack.callback(gateway.close)
            return front, DirectClient(Bucket(gateway), [front])

        yield start


def flush_finding(gateway, work, status):
    findings = Command(gateway, work).json("admin", "doctor", status=status)
    (finding,) = (one for one in findings if one.get("check") == "flush")
    return finding


@pytest.mark.parametrize(
    ("fields", "cause", "remedy"),
    [
        (spdk("24.09.1"), "SPDK 24.09.1, which never passes Flush on", "upgrade to 25.09"),
        (spdk("21.01", "An appliance") | {0: bytes(4)}, "SPDK 21.01, which never", "upgrade to 25.09"),
        (spdk("25.09"), "SPDK 25.09, which drops Flush unless", "--enable-flush"),
        (spdk("26.09", "An appliance") | {525: b"\0"}, "SPDK 26.09, which drops Flush unless", "--enable-flush"),
        (spdk("1DA7B02Q", "The drive's own model"), "SPDK, which drops Flush unless", "--enable-flush"),
    ],
    ids=["old", "old-and-renamed", "new", "renamed-without-a-cache", "passthrough"],
)
def test_the_doctor_names_a_target_that_may_drop_flush(behind_front, work, fields, cause, remedy):
    _, direct = behind_front(identify=fields)
    finding = flush_finding(direct.gateway, work, status=1)
    assert finding["level"] == "problem" and cause in finding["finding"]
    assert remedy in finding["remedy"] and "--trust-flush" in finding["remedy"]


def test_the_operators_word_on_flush_holds_for_that_jbof_alone(behind_front, work):
    _, direct = behind_front("--trust-flush", "b", identify=spdk("26.05"))
    gateway = direct.gateway
    assert flush_finding(gateway, work, status=1)["level"] == "problem"
    assert "--trust-flush b names no JBOF" in gateway.log()
    gateway.flags += ["--trust-flush", "a"]
    assert flush_finding(gateway.restart(), work, status=0)["level"] == "ok"
    assert Command(gateway, work)("admin", "status").startswith("health      ok")
    assert direct.device_list()["devices"][0]["trusts_flush"]


def test_linuxs_target_is_not_taken_for_one_that_drops_flush(behind_front, work):
    _, direct = behind_front(identify=identity("Linux", firmware="6.1.0-28") | {72: b"\x06"})
    assert flush_finding(direct.gateway, work, status=0)["level"] == "ok"


@pytest.mark.parametrize(
    ("fields", "worn"),
    [({}, None), ({32: struct.pack("<Q", 1234)}, None), ({1: struct.pack("<H", 310)}, 0), ({5: b"\x07"}, 7)],
    ids=["zeroes", "only-counters", "new-drive", "worn-drive"],
)
def test_a_smart_page_counts_only_if_it_describes_a_drive(behind_front, work, fields, worn):
    _, direct = behind_front(smart={0: bytes(512)} | fields)
    gateway = direct.gateway
    wait_until(lambda: gateway.status()["devices"][0].get("serial"), "the target has been asked")
    (device,) = gateway.status()["devices"]
    assert (device.get("percent_worn", 0) if device.get("has_smart_log") else None) == worn
    assert ("crowfly_device_worn_ratio{" in gateway.scrape()) == (worn is not None)


@pytest.fixture
def second_head(own):
    """second_head(target) serves the same label under the same name, and has none of the first one's controllers."""

    def start(first):
        second = own(Target, size="64MiB")
        second.flags[second.flags.index(second.nqn)] = first.nqn
        shutil.copyfile(first.file, second.file)
        return second.start()

    return start


def test_a_client_on_the_head_that_an_address_left_keeps_its_space_until_that_head_says(
    behind_front, second_head, work
):
    front, direct = behind_front()
    gateway, first = direct.gateway, front.target
    with Command(gateway, work).start("cp", "-", direct.bucket.uri("k"), "--keep-alive", "600") as child:
        start_writing(child, direct)
        suspend(child)
        gateway.stop()  # So that only what the writer recorded can show the move.
        front.target = second_head(first)
        gateway.start()
        wait_until_held(gateway, "than the writer's")
        assert gateway.space("quarantined") >= 4 * MIB and gateway.released_bytes() == 0
    gateway.stop()
    first.file.write_bytes(front.target.file.read_bytes())  # Real heads share their drive.
    front.target = first
    gateway.start()
    wait_until_released(gateway, 4 * MIB)


def test_a_crashed_gateways_arena_is_kept_while_the_address_leads_to_another_head(behind_front, second_head):
    front, direct = behind_front()
    gateway, first = direct.gateway, front.target
    direct.bucket.put("key", b"data")
    reserved = gateway.space("reserved")
    gateway.kill()
    front.target = second_head(first)
    gateway.start()
    wait_until_held(gateway, "than the writer's")
    assert gateway.space("quarantined") == reserved > 0


@pytest.mark.parametrize("field", [{112: b"\x01"}, {356: b"\x02"}], ids=["fru", "domain"])
def test_heads_with_one_serial_are_told_apart_by_what_else_they_show(behind_front, second_head, field):
    front, direct = behind_front(identify=identity("An appliance"))
    with heedless_writer(direct.devices[1]) as writer:
        assert writer.controller["head"] == f"An appliance, serial {'0' * 20}, at 127.0.0.1"
        front.target, front.identify = second_head(front.target), front.identify | field
        put_in_doubt(direct, writer.controller)
        wait_until_held(direct.gateway, "than the writer's")


def test_a_writer_that_reached_a_name_at_another_ip_address_is_kept(behind_front):
    _, direct = behind_front(identify=identity("An appliance", "1"))
    put_in_doubt(direct, DEAD | {"head": "An appliance, serial 1, at 127.0.0.2"})
    put_in_doubt(direct, DEAD | {"head": "An appliance, serial 1, at 127.0.0.1"})
    wait_until(lambda: ["127.0.0.2" in one["reason"] for one in held(direct.gateway)] == [True], "only one is left")


@pytest.mark.parametrize("says_its_head", [True, False])
def test_heads_that_look_alike_are_told_apart_by_the_gateways_own_connection(behind_front, second_head, says_its_head):
    front, direct = behind_front("--trust-address", "a", identify=identity("An appliance"))
    first = front.target
    direct.bucket.put("key", b"data")
    with heedless_writer(direct.devices[1]) as writer:
        front.target = second_head(first)
        put_in_doubt(direct, writer.controller | ({} if says_its_head else {"head": ""}))
        wait_until_held(direct.gateway, "the gateway is still connected to")
        assert direct.gateway.released_bytes() == 0
        first.stop()
    wait_until_released(direct.gateway, MIB)


@pytest.mark.parametrize(
    "fields",
    [
        spdk("25.09"),
        spdk("25.09") | {4: b"SPDK00000000000001  "},
        spdk("1DA7B02Q", "The drive's own model") | {4: b"THE DRIVE'S OWN     "},
        identity("An appliance", ""),
    ],
    ids=["default", "from-the-guide", "passthrough", "blank"],
)
def test_a_head_with_no_serial_of_its_own_is_believed_only_on_the_operators_word(
    behind_front, second_head, work, fields
):
    front, direct = behind_front("--trust-flush", "a", identify=fields)
    gateway, first = direct.gateway, front.target
    with heedless_writer(direct.devices[1]) as writer:
        put_in_doubt(direct, writer.controller)
        gateway.stop()
        front.target = second_head(first)
        gateway.start()
        wait_until_held(gateway, "it has no serial of its own")
        assert gateway.released_bytes() == 0
    assert "--trust-address a" in Command(gateway, work)("admin", "doctor")
    gateway.flags += ["--trust-address", "a"]
    wait_until_released(gateway.restart(), MIB)
    assert "--trust-address" not in Command(gateway, work)("admin", "doctor")


def test_a_writer_that_names_no_head_is_kept(behind_front, second_head):
    front, direct = behind_front()
    gateway = direct.gateway
    with heedless_writer(direct.devices[1]) as writer:
        gateway.stop()
        front.target = second_head(front.target)
        gateway.start()
        put_in_doubt(direct, writer.controller | {"head": ""})
        wait_until_held(gateway, "the writer did not name its head")
        assert gateway.released_bytes() == 0


def test_a_target_that_restarts_with_new_firmware_is_the_same_head(behind_front):
    front, direct = behind_front(identify=identity("Linux", "1", "6.1"))
    with heedless_writer(direct.devices[1]) as writer:
        put_in_doubt(direct, writer.controller)
        wait_until_held(direct.gateway, "still has this controller")
        suspend(writer.process)
        front.target.kill()
        front.identify = identity("Linux", "1", "6.12")
        front.target.start()
        wait_until_released(direct.gateway, MIB)


def test_the_probe_passes_a_target_that_refuses_deep_queues_before_it_looks_for_the_controller(
    start_gateway, start_target
):
    def refuse_deep_queues(_, probe):
        if struct.unpack_from("<H", probe, 8 + 44)[0] >= 2:
            probe.name_no_format()

    with ProbeRelay(start_target(size="16MiB"), refuse_deep_queues) as relay:
        direct = DirectClient(Bucket(start_gateway("--target", relay.url)), [relay])
        put_in_doubt(direct, DEAD)
        wait_until_released(direct.gateway, MIB)
        direct.gateway.stop()
