"""A device that was forgotten stays out, whatever the settings say, until it is added again."""

import shutil

import pytest

from harness import catalogs
from harness.command import Command
from harness.objects import MIB, Bucket, random_bytes
from harness.process import wait_until
from harness.recovery import leave_behind
from harness.target import target_flags

SIZE = "32MiB"
DATA = random_bytes(2 * MIB)


def ids(gateway):
    return [device["id"] for device in gateway.status()["devices"]]


def drain(crowfly, gateway, number):
    def is_empty():
        (device,) = (one for one in gateway.status()["devices"] if one["id"] == number)
        return device["free_bytes"] == (device["blocks"] - 512) * 4096

    crowfly("admin", "drain", str(number))
    wait_until(is_empty, "all of it is free")


def forget(crowfly, gateway, number):
    drain(crowfly, gateway, number)
    crowfly("admin", "forget", str(number))


def blank(target):
    target.stop()
    target.file.unlink()
    target.start()


@pytest.fixture
def pool(start_pool):
    return start_pool("abc", size=SIZE)


@pytest.mark.parametrize("is_discovered", [False, True], ids=["named", "discovered"])
def test_it_is_passed_over_whether_on_off_or_blank_until_it_is_added(pool, is_discovered):
    gateway, target = pool.gateway, pool.targets[3]
    if is_discovered:
        gateway.flags = [f"--target=nvme+tcp://127.0.0.1:{one.port}?jbof={one.jbof}" for one in pool.targets.values()]
        gateway.flags += ["--lease", "1s"]
        gateway.restart()
    forget(pool.crowfly, gateway, 3)
    before = target.file.read_bytes()
    assert ids(gateway.restart()) == [1, 2]
    assert f"passing over {target.url}, since device 3 was forgotten" in gateway.log()
    pool.put("key", 2 * MIB)
    assert target.file.read_bytes() == before

    target.stop()
    assert ids(gateway.restart()) == [1, 2]
    target.file.unlink()
    target.start()
    gateway.flags.append("--overwrite-devices")
    assert ids(gateway.restart()) == [1, 2]

    assert pool.crowfly.json("admin", "add", f"{target.url}?jbof=c")[0]["device"] == 4
    assert ids(gateway.restart()) == [1, 2, 4]
    target.stop()
    assert ids(gateway.restart()) == [1, 2, 4]
    pool.assert_sound()


def test_it_is_known_by_its_label_at_another_url(pool):
    forget(pool.crowfly, pool.gateway, 3)
    moved = pool.targets[3]
    moved.stop()
    moved.nqn, moved.port = f"{moved.nqn}-moved", 0
    moved.flags[moved.flags.index("--nqn") + 1] = moved.nqn
    pool.restart_with([pool.targets[1], pool.targets[2], moved.start()])
    assert ids(pool.gateway) == [1, 2]
    pool.crowfly("admin", "add", moved.url)
    assert ids(pool.gateway.restart()) == [1, 2, 4]


def test_another_device_is_found_at_its_url(pool):
    pool.put("key", 2 * MIB)
    forget(pool.crowfly, pool.gateway, 3)
    for server in (pool.gateway, pool.targets[2], pool.targets[3]):
        server.stop()
    pool.targets[2].file.replace(pool.targets[3].file)
    pool.gateway.flags = target_flags([pool.targets[1], pool.targets[3].start()])
    assert pool.gateway.start().status()["devices"][1]["paths"] == [pool.targets[3].url]
    pool.assert_sound()


def test_it_does_not_rejoin_in_the_place_of_its_replacement(pool, tmp_path):
    gateway, target = pool.gateway, pool.targets[3]
    forget(pool.crowfly, gateway, 3)
    shutil.copyfile(target.file, tmp_path / "old")
    blank(target)
    pool.crowfly("admin", "add", f"{target.url}?jbof=c")
    gateway.stop()
    target.stop()
    (tmp_path / "old").replace(target.file)
    target.start()
    gateway.flags += ["--abandon-device", "4"]
    for _ in range(2):
        assert ids(gateway.start()) == [1, 2, 4]
        gateway.stop()


def test_a_dead_one_stops_no_start_once_it_is_abandoned_or_forgotten(pool):
    gateway = pool.gateway
    pool.kill(3)
    pool.restart_with(pool.targets.values(), "--abandon-device", "3")
    pool.restart_with(pool.targets.values())
    forget(pool.crowfly, gateway, 3)
    assert ids(gateway.restart()) == [1, 2]
    pool.targets[3].start()
    assert ids(gateway.restart()) == [1, 2]


def test_the_doctor_does_not_look_for_it(pool):
    forget(pool.crowfly, pool.gateway, 3)
    pool.targets[3].stop()
    assert "device 3" not in pool.crowfly("admin", "doctor")


def test_a_restore_remembers_it_or_else_its_drain(start_gateway, start_target, work, tmp_path):
    keys = {"CROWFLY_ROOT_ACCESS_KEY": "FORGETTEST", "CROWFLY_ROOT_SECRET_KEY": "not-a-secret-of-anything"}
    targets = [start_target(size=SIZE, jbof=jbof) for jbof in "abc"]
    flags = [*target_flags(targets), "--lease", "1s", "--master-key-file", tmp_path / "master-key"]
    gateway = start_gateway(*flags, variables=keys)
    crowfly = Command(gateway, work)

    def restore(source, *more):
        gateway.kill()
        shutil.rmtree(gateway.data)
        catalogs.lose(gateway.data)
        gateway.flags = [*flags, "--restore", source, *more]
        return gateway.start()

    drain(crowfly, gateway, 3)
    crowfly("admin", "backup", "drained.backup")
    leave_behind(gateway)
    crowfly("admin", "forget", "3")
    assert ids(restore("pool")) == [1, 2]
    targets[2].stop()
    assert ids(restore("pool")) == [1, 2]
    assert restore(work / "drained.backup", "--accept-loss").status()["devices"][2]["draining"]


def test_the_embedded_device_is_passed_over_too(start_gateway, start_target, work):
    gateway = start_gateway("--embedded-size", SIZE, "--lease", "1s", "--redundancy", "none")
    bucket, crowfly = Bucket(gateway), Command(gateway, work)
    bucket.put("key", DATA)
    crowfly("admin", "add", start_target(size=SIZE).url)
    forget(crowfly, gateway, 1)
    assert ids(gateway.restart()) == [2]
    gateway.device_file.unlink()
    assert ids(gateway.restart()) == [2]
    assert bucket.get("key") == DATA and not gateway.device_file.exists()


def test_a_file_comes_back_only_when_it_is_blank_and_to_be_overwritten(start_gateway, work, tmp_path):
    def make_blank(file):
        with file.open("wb") as opened:
            opened.truncate(32 * MIB)

    files = [tmp_path / name for name in "ab"]
    for file in files:
        make_blank(file)
    flags = [*(f"--target=file://{file}" for file in files), "--lease", "1s", "--redundancy", "none"]
    gateway = start_gateway(*flags)
    forget(Command(gateway, work), gateway, 2)
    gateway.flags = [*flags, "--overwrite-devices"]
    assert ids(gateway.restart()) == [1]
    make_blank(files[1])
    gateway.flags = flags
    assert ids(gateway.restart()) == [1]
    gateway.flags = [*flags, "--overwrite-devices"]
    assert ids(gateway.restart()) == [1, 3]
