"""Devices that are added, and replaced, while the gateway serves."""

import signal

import pytest

from harness.objects import KIB, MIB, Bucket, assert_same, random_bytes
from harness.process import wait_until


def add(pool, target, *flags):
    [added] = pool.crowfly.json("admin", "add", f"{target.url}?jbof={target.jbof}", *flags)
    pool.targets[added["device"]] = target
    return added["device"]


def wait_until_filled(pool, number):
    wait_until(lambda: not pool.device(number).get("filling"), "it has its share")


@pytest.mark.parametrize(
    ("redundancy", "size"), [("none", 300 * KIB), ("none", 5 * MIB), ("copies:2", 300 * KIB), ("ec:2+1", 2 * MIB)]
)
def test_a_new_device_gets_its_share_of_what_is_stored(start_pool, start_target, redundancy, size):
    pool = start_pool("abcd", "--redundancy", redundancy)
    for number in range(10 if size > 2 * MIB else 60):
        pool.stored[f"{number}"] = random_bytes(size, seed=number)
        pool.bucket.put(f"{number}", pool.stored[f"{number}"])
    wait_until_filled(pool, add(pool, start_target(size="128MiB", jbof="e")))
    live = [device["live_bytes"] for device in pool.gateway.status()["devices"]]
    assert live == pytest.approx([sum(live) / 5] * 5, rel=0.15)
    if redundancy != "none":
        pool.kill(1)
    pool.assert_sound()


def test_a_client_that_is_running_uses_a_new_device_and_a_restart_remembers_it(start_pool, start_target):
    pool = start_pool("a")
    data = random_bytes(40 * MIB)
    with pool.crowfly.start("cp", "-", pool.bucket.uri("stream"), "--path", "direct") as writer:
        writer.stdin.write(data)
        assert add(pool, start_target(size="256MiB", jbof="b")) == 2
        assert writer.communicate(data)[1] == b""
    pool.stored["stream"] = data * 2
    assert pool.gateway.status()["redundancy"] == "copies:2"
    wait_until(lambda: all("parity" in segment for segment in pool.segments()), "what it held is protected")
    pool.gateway.restart()
    assert pool.device(2)["jbof"] == "b"
    pool.kill(1)
    pool.assert_sound()


def test_a_device_is_added_beside_the_embedded_one(start_gateway, start_target):
    gateway = start_gateway("--embedded-size", "64MiB")
    bucket, target = Bucket(gateway), start_target(size="64MiB")
    body = f'{{"paths": ["{target.url}"]}}'.encode()
    assert gateway.request("POST", "/_crowfly/v1/add-device", body=body).json() == {"device": 2}
    gateway.restart()
    bucket.put("key", random_bytes(3 * MIB))
    target.kill()
    assert_same(bucket.get("key"), random_bytes(3 * MIB))


def test_a_drive_is_replaced_at_the_same_url_without_a_restart(start_pool):
    pool = start_pool("abc").fill()
    target = pool.targets[2]
    target.kill()
    target.file.unlink()
    target.start()
    assert "pass --replace 2" in pool.crowfly.fails("admin", "add", target.url)
    assert add(pool, target, "--replace", "2") == 4
    wait_until(lambda: pool.device(2)["free_bytes"] == 126 * MIB, "the old one's shards are made again")
    pool.crowfly("admin", "forget", "2")
    pool.gateway.restart()
    assert pool.devices_in_use() == {1, 3, 4}
    pool.kill(1)
    pool.assert_sound()


def test_a_lost_writers_space_on_a_new_device_comes_back(start_pool, start_target):
    pool = start_pool("a", "--redundancy", "none")
    add(pool, start_target(jbof="b"))
    with pool.crowfly.start("cp", "-", pool.bucket.uri("stream"), "--path", "direct") as writer:
        writer.stdin.write(bytes(20 * MIB))
        wait_until(lambda: pool.device(2)["reserved_bytes"] > 0, "it has space there")
        writer.send_signal(signal.SIGKILL)
    wait_until(
        lambda: pool.gateway.released_bytes() >= 20 * MIB and pool.gateway.space("quarantined") == 0, "it is free"
    )


def test_what_should_not_be_added_is_refused_and_left_as_it_was(start_pool, start_target, start_gateway, tmp_path):
    pool = start_pool("a")
    used, foreign, blank, other_blank, down = (start_target(size="8MiB") for _ in range(5))
    with used.file.open("r+b") as file:
        file.write(b"a partition table")
    start_gateway("--target", foreign.url).stop()
    down.stop()
    before = [target.file.read_bytes() for target in (used, foreign)]
    for arguments, why in [
        ([used.url], "is not blank"),
        ([foreign.url], "belongs to another cluster"),
        ([blank.url, used.url], "is not blank"),
        ([blank.url, other_blank.url], "are different devices"),
        ([pool.targets[1].url.replace("127.0.0.1", "localhost"), "--overwrite"], "is device 1 already"),
        ([blank.url, "--replace", "9"], "no device 9"),
        ([down.url], "refused"),
        ([tmp_path.as_uri()], "only at a start"),
        (["http://127.0.0.1"], "nvme+tcp"),
    ]:
        assert why in pool.crowfly.fails("admin", "add", *arguments)
    assert [target.file.read_bytes() for target in (used, foreign)] == before
    assert len(pool.gateway.status()["devices"]) == 1
    pool.crowfly("admin", "add", used.url, "--overwrite")
    pool.crowfly("admin", "add", blank.url, blank.url.replace("127.0.0.1", "localhost"))
    assert [len(device["paths"]) for device in pool.gateway.status()["devices"]] == [1, 1, 2]


def test_a_device_that_missed_writes_is_filled_on_request(start_pool):
    pool = start_pool("abc", "--redundancy", "copies:2")
    pool.kill(3)
    pool.fill(sizes=[number * 10 * KIB for number in range(20, 30)])
    pool.revive(3)
    pool.crowfly("admin", "fill", "3")
    wait_until_filled(pool, 3)
    assert pool.device(3)["live_bytes"] == pytest.approx(pool.gateway.space("live") / 3, rel=0.15)


def test_status_gives_each_devices_serial_and_media_errors(start_pool):
    pool = start_pool("ab")
    pool.put("key", 100)
    with pool.targets[pool.segments()[0]["shards"][0]["device"]].file.open("r+b") as file:
        file.truncate(MIB)
        assert pool.bucket.get("key") == pool.stored["key"]
    wait_until(lambda: sum(pool.device(n).get("media_errors", 0) > 0 for n in (1, 2)) == 1, "one has an error")
    serials = {pool.device(number)["serial"] for number in (1, 2)}
    shown = pool.crowfly("admin", "status")
    assert len(serials) == 2 and all(serial in shown for serial in serials) and "Crowfly software target" in shown
