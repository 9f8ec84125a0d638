"""Space leaves quarantine when its writers' controllers are gone, and no sooner."""

import json
import select
import signal
import socket
import threading
from contextlib import ExitStack

import pytest

from harness.command import Command
from harness.direct import BLOCK, DirectClient, shards_of
from harness.fencing import (
    DATA,
    DEAD,
    ProbeRelay,
    heedless_writer,
    held,
    put_in_doubt,
    start_writing,
    wait_until_held,
    wait_until_released,
)
from harness.objects import MIB, Bucket, assert_same, random_bytes
from harness.process import PATIENCE_S, suspend, wait_until


@pytest.fixture
def embedded(start_gateway):
    return DirectClient(Bucket(start_gateway("--lease", "2s", "--embedded-size", "64MiB")))


@pytest.fixture
def direct(start_cluster):
    return DirectClient(*start_cluster("--lease", "2s", block_sizes=[4096], size="64MiB"))


@pytest.fixture
def behind_relay(start_gateway, start_target):
    """behind_relay(edit) gives a client of a gateway whose one target gets its probes edited."""
    with ExitStack() as stack:

        def start(edit):
            relay = stack.enter_context(ProbeRelay(start_target(size="16MiB"), edit))
            gateway = start_gateway("--target", relay.url)
            stack.callback(gateway.close)
            return DirectClient(Bucket(gateway), [relay])

        yield start


def refill(direct, block):
    """Stores an object over the block."""
    data = random_bytes(16 * MIB, seed=1)
    direct.put("refill", data)
    assert any(0 <= block - shard["first_block"] < shard["blocks"] for shard in shards_of(direct.layout("refill")))
    return data


def test_a_killed_writers_space_comes_back(direct, work):
    gateway, free = direct.gateway, direct.gateway.space("free", "journal")
    with Command(gateway, work).start("cp", "-", direct.bucket.uri("k")) as child:
        start_writing(child, direct)
    wait_until_released(gateway, 4 * MIB)
    assert (gateway.space("free", "journal"), direct.bucket.keys()) == (free, [])
    gateway.assert_extents_partition_devices()


def test_a_stopped_writer_is_listed_and_held_until_it_wakes_and_closes_its_controller(embedded, work):
    direct, gateway, crowfly = embedded, embedded.gateway, Command(embedded.gateway, work)
    with crowfly.start("cp", "-", direct.bucket.uri("a\x1b[2J"), "--keep-alive", "600") as child:
        start_writing(child, direct)
        suspend(child)
        wait_until_held(gateway, "still has this controller")
        (listing,) = crowfly.json("admin", "quarantine")
        (entry,) = listing["entries"]
        assert listing["bytes"] == entry["bytes"] == gateway.space("quarantined") >= 4 * MIB
        assert (entry["writer"], entry["bucket"], entry["key"]) == ("client", direct.bucket.name, "a\x1b[2J")
        assert [(one["path"], one["state"]) for one in entry["controllers"]] == [
            (direct.devices[1]["paths"][0], "connected")
        ]
        text = crowfly("admin", "quarantine")
        for shown in (entry["reservation"], entry["controllers"][0]["host_nqn"], direct.bucket.uri(r"a\x1b[2J")):
            assert shown in text
        wait_until(lambda: gateway.metric("crowfly_gateway_quarantined_bytes") == entry["bytes"], "the gauge has it")
        assert "still had controller" in crowfly.fails("admin", "release", entry["reservation"], "--writer-is-gone")

        child.send_signal(signal.SIGCONT)
        wait_until_released(gateway, entry["bytes"])
        assert b"lease ran out" in child.communicate(DATA, PATIENCE_S)[1]
    assert (child.returncode, direct.bucket.keys(), gateway.space("reserved")) == (1, [], 0)
    assert crowfly("admin", "quarantine") == "Nothing is in quarantine.\n"


def test_a_stopped_writer_that_wakes_after_its_space_was_refilled_harms_nothing(direct, work):
    with Command(direct.gateway, work).start("cp", "-", direct.bucket.uri("k"), "--keep-alive", "4") as child:
        block = start_writing(child, direct)
        suspend(child)
        wait_until_released(direct.gateway, 4 * MIB)
        data = refill(direct, block)
        child.send_signal(signal.SIGCONT)
        child.communicate(DATA, PATIENCE_S)
    assert (child.returncode, direct.bucket.keys()) == (1, ["refill"])
    assert_same(direct.bucket.get("refill"), data)


def test_a_writer_that_heeds_no_lease_reaches_only_its_own_space(direct):
    with heedless_writer(direct.devices[1], keep_alive_s=4) as writer:
        reservation = direct.reserve("key", 20 * MIB)
        reservation.extend(controllers=[writer.controller])
        (shard,) = reservation.shards()
        writer.keep_writing(shard["first_block"])
        assert direct.read_at(shard, 0, BLOCK) == b"\xee" * BLOCK
        wait_until_held(direct.gateway, "still has this controller")
        direct.put("meanwhile", DATA)

        suspend(writer.process)
        wait_until_released(direct.gateway, 20 * MIB)
        data = refill(direct, shard["first_block"])
        writer.process.send_signal(signal.SIGCONT)
        assert writer.process.wait(PATIENCE_S) == 1
    assert_same(direct.bucket.get("refill"), data)
    assert_same(direct.bucket.get("meanwhile"), DATA)


def test_a_killed_gateways_arenas_come_back(start_cluster):
    bucket, _ = start_cluster("--lease", "2s")
    for key in "abc":
        bucket.put(key, DATA[:5000])
    reserved, free = bucket.gateway.space("reserved"), bucket.gateway.space("free", "journal")
    assert reserved > 0
    bucket.gateway.kill()
    bucket.gateway.start()
    wait_until_released(bucket.gateway, reserved)
    assert bucket.gateway.space("free", "journal") == free + reserved
    assert [bucket.get(key) for key in "abc"] == [DATA[:5000]] * 3
    bucket.gateway.assert_extents_partition_devices()


def test_the_embedded_targets_controllers_end_with_their_gateway(embedded):
    direct = embedded
    with heedless_writer(direct.devices[1]) as writer:
        put_in_doubt(direct, writer.controller)
        wait_until_held(direct.gateway, "still has this controller")
        suspend(writer.process)
        direct.gateway.kill()
        direct.gateway.start()
        wait_until_released(direct.gateway, MIB)


def test_a_target_that_is_down_or_has_another_disk_releases_nothing_until_it_is_back(start_cluster):
    bucket, (target,) = start_cluster("--lease", "2s", block_sizes=[4096], size="16MiB")
    direct = DirectClient(bucket, [target])
    with heedless_writer(direct.devices[1]) as writer:
        put_in_doubt(direct, writer.controller)
        target.kill()
    wait_until_held(bucket.gateway, "connection refused")
    disk = target.file.rename(target.folder / "aside")
    target.start()
    wait_until_held(bucket.gateway, "has no Crowfly label")
    target.stop()
    disk.replace(target.file)
    target.start()
    wait_until_released(bucket.gateway, MIB)


def test_a_path_that_only_a_client_named_is_never_connected_to(direct):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        paths = [f"nvme+tcp://127.0.0.1:{listener.getsockname()[1]}/nqn.2026-12.test:target1/1", "no URL"]
        for path in paths:
            put_in_doubt(direct, DEAD | {"path": path})
        put_in_doubt(direct, DEAD)
        wait_until(lambda: direct.gateway.released_bytes(), "the fence has been round")
        assert select.select([listener], [], [], 0)[0] == []
    assert sorted(one["path"] for one in held(direct.gateway) if "not one of" in one["reason"]) == sorted(paths)


def compare_host_ids(relay, probe):
    if probe.host_id not in relay.host_ids:
        probe.name_no_controller()


def test_where_the_self_test_fails_only_an_operator_releases(behind_relay, work):
    direct = behind_relay(compare_host_ids)
    gateway, crowfly = direct.gateway, Command(direct.gateway, work)
    with heedless_writer(direct.devices[1]) as writer:
        first, second = (put_in_doubt(direct, writer.controller).blob for _ in range(2))
        wait_until_held(gateway, "self-test there: the target calls a live controller gone")
    each = gateway.space("quarantined") // 2
    assert each >= MIB and "fails its self-test" in gateway.log()

    assert "--writer-is-gone" in crowfly.fails("admin", "release", first, status=2)
    unsure = json.dumps({"reservation": first, "writer_is_gone": False}).encode()
    assert gateway.request("POST", "/_crowfly/v1/release-quarantine", body=unsure).error == (400, "InvalidArgument")
    assert "32 hex digits" in crowfly.fails("admin", "release", first[1:], "--writer-is-gone")
    assert "on that device" in crowfly.fails("admin", "release", first, "--device", "2", "--writer-is-gone")
    assert gateway.space("quarantined") == 2 * each

    assert crowfly.json("admin", "release", first, "--writer-is-gone") == [
        {"action": "release", "reservation": first, "bytes": each}
    ]
    assert gateway.space("quarantined") == each
    assert f"{first} has nothing in quarantine" in crowfly.fails("admin", "release", first, second, "--writer-is-gone")
    assert (gateway.space("quarantined"), gateway.released_bytes(by="hand")) == (0, 2 * each)
    gateway.assert_extents_partition_devices()


def test_a_target_that_calls_no_controller_gone_fails_the_self_test(behind_relay):
    direct = behind_relay(lambda _, probe: probe.name_no_format())
    put_in_doubt(direct, DEAD)
    wait_until_held(direct.gateway, "self-test there: the target does not call a closed controller gone")


def test_an_answer_that_is_neither_gone_nor_live_is_shown_and_releases_nothing(behind_relay):
    direct = behind_relay(lambda _, probe: probe.host_nqn == DEAD["host_nqn"] and probe.name_no_format())
    put_in_doubt(direct, DEAD)
    wait_until_held(direct.gateway, "answers the probe with Incompatible Format")


def test_an_operator_can_overrule_the_probe_on_one_device(start_cluster, work):
    direct = DirectClient(*start_cluster(block_sizes=[4096, 4096]))
    with heedless_writer(direct.devices[1]) as first, heedless_writer(direct.devices[2]) as second:
        reservation = direct.reserve("key", 4 * MIB)
        reservation.extend(controllers=[first.controller, second.controller])
        reservation.release([1, 2])
        wait_until(lambda: [one["state"] for one in held(direct.gateway)] == ["connected"] * 2, "both are probed")
        flags = ["--device", "2", "--writer-is-gone", "--though-connected"]
        Command(direct.gateway, work)("admin", "release", reservation.blob, *flags)
        assert [device["quarantined_bytes"] > 0 for device in direct.gateway.status()["devices"]] == [True, False]


def test_a_stop_does_not_wait_for_a_probe(behind_relay):
    probed = threading.Event()
    direct = behind_relay(lambda *_: probed.set() or True)
    put_in_doubt(direct, DEAD)
    assert probed.wait(PATIENCE_S)
    direct.gateway.stop()
    assert "timed out" not in direct.gateway.log()
