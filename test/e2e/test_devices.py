"""Which devices a gateway takes when it starts, and which it refuses."""

import shutil

import pytest

from harness.direct import BLOCK, DirectClient, shards_of
from harness.gateway import Gateway
from harness.objects import KIB, MIB, Bucket, assert_same, etag_of, random_bytes
from harness.process import StartRefused, wait_until
from harness.recovery import leave_behind
from harness.target import Target, target_flags

DATA = random_bytes(6 * MIB + 1)
SMALL = "16MiB"


def refusal(gateway):
    with pytest.raises(StartRefused) as caught:
        gateway.start()
    return caught.value.message


def fingerprint(path):
    return etag_of(path.read_bytes())


def label_epoch(file):
    with file.open("rb") as device:
        return int.from_bytes(device.read(40)[32:], "little")


def test_an_unreachable_target_is_named(own, start_target):
    target = start_target(size=SMALL)
    target.stop()
    gateway = own(Gateway, "--target", target.url)
    assert f"127.0.0.1:{target.port}" in refusal(gateway)
    target.start()
    Bucket(gateway.start()).put("key", b"data")


@pytest.mark.parametrize(("right", "wrong"), [("test:target", "test:other"), ("1/1", "1/2")], ids=["NQN", "NSID"])
def test_a_subsystem_or_namespace_that_is_not_there_is_named(own, start_target, right, wrong):
    url = start_target(size=SMALL).url.replace(right, wrong)
    assert url.split("/")[3] in refusal(own(Gateway, "--target", url))


@pytest.mark.parametrize("offset", [0, 1024, 64 * KIB, 16 * MIB - 512], ids=["MBR", "ext4", "btrfs", "GPT backup"])
def test_a_device_with_other_data_is_taken_only_when_told(own, start_target, offset):
    blank, used = start_target(size=SMALL), start_target(size=SMALL)
    with used.file.open("r+b") as device:
        device.seek(offset)
        device.write(b"someone's file system")
    before = [fingerprint(target.file) for target in (blank, used)]
    gateway = own(Gateway, *target_flags([blank, used]))
    message = refusal(gateway)
    assert used.nqn in message and "--overwrite-devices" in message
    assert [fingerprint(target.file) for target in (blank, used)] == before
    gateway.flags.append("--overwrite-devices")
    assert len(gateway.start().status()["devices"]) == 2


def test_another_clusters_device_is_left_alone(own, start_cluster):
    bucket, targets = start_cluster(size=SMALL)
    bucket.put("key", DATA)
    bucket.gateway.stop()
    before = fingerprint(targets[0].file)
    message = refusal(own(Gateway, "--target", targets[0].url))
    assert targets[0].nqn in message and "cluster" in message
    assert fingerprint(targets[0].file) == before
    bucket.gateway.start()
    assert_same(bucket.get("key"), DATA)


@pytest.mark.parametrize("instead", ["nothing", "a blank device"])
def test_a_device_of_the_catalog_must_be_among_the_targets(start_cluster, start_target, instead):
    bucket, targets = start_cluster(size=SMALL)
    bucket.put("key", DATA)
    gateway = bucket.gateway
    gateway.stop()
    gateway.flags = target_flags(targets[:2] + ([] if instead == "nothing" else [start_target(size=SMALL)]))
    assert "--target" in refusal(gateway)
    gateway.flags = target_flags(reversed(targets))
    assert len(gateway.start().status()["devices"]) == 3
    assert_same(bucket.get("key"), DATA)


def test_a_lost_embedded_device_is_not_replaced_by_a_blank_one(start_gateway):
    gateway = start_gateway()
    bucket = Bucket(gateway)
    bucket.put("key", b"data")
    gateway.stop()
    elsewhere = gateway.device_file.rename(gateway.folder / "elsewhere.img")
    assert "device" in refusal(gateway)
    elsewhere.replace(gateway.device_file)
    gateway.start()
    assert bucket.get("key") == b"data"


def test_devices_are_known_by_label_and_can_be_added(own, start_gateway, start_target):
    first = start_target(size=SMALL)
    bucket = Bucket(start_gateway("--target", first.url))
    bucket.put("old", DATA)
    gateway = bucket.gateway
    gateway.stop()
    first.stop()

    moved = own(Target, size=SMALL)
    first.file.rename(moved.file)
    gateway.flags = target_flags([start_target(size=SMALL), moved.start()])
    gateway.flags += ["--target", moved.url.replace("127.0.0.1", "localhost"), "--redundancy", "none"]
    direct = DirectClient(Bucket(gateway.start()))
    assert sorted(len(device["paths"]) for device in direct.devices.values()) == [1, 2]
    direct.bucket.put("new", DATA)
    assert len({shard["device"] for shard in shards_of(direct.layout("new"))}) == 2
    assert_same(bucket.get("old"), DATA)


def test_files_are_devices_too(start_gateway, tmp_path):
    flags = []
    for name in ("a.img", "b.img"):
        with (tmp_path / name).open("wb") as device:
            device.truncate(16 * MIB)
        flags += ["--target", f"file://{tmp_path / name}"]
    bucket = Bucket(start_gateway(*flags))
    bucket.put("key", DATA)
    devices = bucket.gateway.restart().status()["devices"]
    assert [device["live_bytes"] > 0 and device["paths"][0].startswith("nvme+tcp://") for device in devices] == [
        True
    ] * 2
    assert_same(bucket.get("key"), DATA)


@pytest.mark.sqlite_only
def test_a_catalog_older_than_the_labels_is_refused(start_cluster):
    bucket, targets = start_cluster(size=SMALL)
    gateway = bucket.gateway
    gateway.stop()
    old = shutil.copytree(gateway.data, gateway.folder / "old")
    gateway.start()
    bucket.put("key", DATA)
    leave_behind(gateway)
    gateway.stop()

    before, current, gateway.data = [fingerprint(target.file) for target in targets], gateway.data, old
    for _ in range(3):  # Trying must not raise its epoch until it passes.
        assert "catalog" in refusal(gateway)
    assert [fingerprint(target.file) for target in targets] == before
    gateway.data = current
    gateway.start()
    assert_same(bucket.get("key"), DATA)


@pytest.mark.parametrize("block", [0, -1], ids=["first", "last"])
def test_one_label_is_enough(start_gateway, block):
    gateway = start_gateway("--embedded-size", SMALL)
    bucket = Bucket(gateway)
    bucket.put("key", b"data")
    gateway.stop()
    with gateway.device_file.open("r+b") as device:
        device.seek(block * BLOCK % (16 * MIB))
        device.write(bytes(BLOCK))
    gateway.start()
    assert bucket.get("key") == b"data"


def test_a_second_gateway_on_the_same_folder_is_refused(own, start_gateway):
    first = start_gateway()
    bucket, epoch = Bucket(first), first.status()["epoch"]
    assert str(first.data) in refusal(own(Gateway, data=first.data))
    bucket.put("key", b"data")
    assert (bucket.get("key"), first.status()["epoch"]) == (b"data", epoch)


@pytest.mark.parametrize("end", ["stop", "kill"])
@pytest.mark.sqlite_only
def test_without_a_journal_a_copy_of_the_catalog_is_refused_once_it_has_missed_a_write(start_gateway, end):
    gateway = start_gateway("--lease", "1h" if end == "stop" else "1s", "--embedded-size", SMALL)
    bucket = Bucket(gateway)
    old = shutil.copytree(gateway.data, gateway.folder / "old")
    bucket.put("key", DATA)
    if end == "kill":
        wait_until(lambda: label_epoch(gateway.device_file) > gateway.status()["epoch"], "the epoch has risen")
    getattr(gateway, end)()
    shutil.copy(gateway.device_file, old)
    current, gateway.data = gateway.data, old
    assert "stale" in refusal(gateway)
    gateway.data = current
    gateway.start()
    assert_same(bucket.get("key"), DATA)


@pytest.mark.sqlite_only
def test_a_gateway_stops_when_another_takes_its_devices(own, start_cluster):
    bucket, targets = start_cluster("--lease", "1s", size=SMALL)
    first = bucket.gateway
    own(Gateway, *target_flags(targets), data=shutil.copytree(first.data, first.folder / "copy")).start()
    assert first.wait() == 1
    assert "another gateway" in first.log()


def test_an_old_copy_of_a_device_is_refused_unless_its_loss_is_accepted(start_gateway):
    gateway = start_gateway("--embedded-size", SMALL)
    bucket = Bucket(gateway)
    bucket.put("early", b"data")
    old = gateway.device_file.read_bytes()
    bucket.put("late", DATA)
    gateway.stop()
    gateway.device_file.write_bytes(old)
    assert "old copy of device 1" in refusal(gateway)
    now, fence = gateway.device_file.read_bytes(), 255 * BLOCK
    assert (now[:fence], now[fence + BLOCK :]) == (old[:fence], old[fence + BLOCK :])
    gateway.flags.append("--overwrite-devices")
    gateway.start()
    assert (bucket.get("early"), bucket.request("GET", "late").status) == (b"data", 500)
