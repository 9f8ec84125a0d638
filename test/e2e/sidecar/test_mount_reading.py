"""Reading through a mount: versions, consistency, read-ahead and scans."""

import errno
import mmap
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness.mount import fails, put_all, requests
from harness.objects import KIB, MIB, Bucket, assert_same, random_bytes
from harness.process import wait_until
from harness.tenants import admin, new_key, seen_by

READ_BYTES = "crowfly_sidecar_mount_bytes_total"


def test_reads_in_any_order_and_by_mapping_go_direct(gateway, bucket, mount):
    data = random_bytes(24 * MIB + 123)
    for name in ("whole", "parts", "mapped", "direct"):
        bucket.put(name, data)
    before = gateway.payload_bytes()
    assert_same((mount / "whole").read_bytes(), data)
    choose = random.Random(1)
    ranges = [(choose.randrange(len(data)), choose.choice([1, 5000, 256 * KIB, 3 * MIB])) for _ in range(60)]
    with open(mount / "parts", "rb") as file, ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda one: os.pread(file.fileno(), one[1], one[0]), ranges)
        assert all(part == data[offset : offset + size] for part, (offset, size) in zip(found, ranges, strict=True))
    with open(mount / "mapped", "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as mapped:
        assert_same(mapped[:], data)
    with open(os.open(mount / "direct", os.O_RDONLY | os.O_DIRECT), "rb", buffering=0) as file:
        assert_same(b"".join(iter(lambda: file.read(700_001), b"")), data)
    assert gateway.payload_bytes() == before


def test_an_open_file_is_one_version_and_the_next_open_is_the_newest(bucket, mount):
    versions = [random_bytes(3 * MIB + seed, seed) for seed in range(3)]
    bucket.put("file", versions[0])
    number = (mount / "file").stat().st_ino
    with open(mount / "file", "rb") as first, mmap.mmap(first.fileno(), 0, prot=mmap.PROT_READ) as mapped:
        assert mapped[:10] == versions[0][:10]
        bucket.put("file", versions[1])
        with open(mount / "file", "rb") as second:
            (mount / "file").write_bytes(versions[2])
            assert_same((mount / "file").read_bytes(), versions[2])
            assert (mount / "file").stat().st_ino == number
            bucket.delete_object(Key="file")
            with fails(errno.ENOENT):
                (mount / "file").read_bytes()
            assert_same(second.read(), versions[1])
        assert_same(mapped[:], versions[0])
        with open(f"/proc/self/fd/{first.fileno()}", "rb") as again:
            assert_same(again.read(), versions[0])


def test_a_file_made_elsewhere_opens_at_once(bucket, mount):
    assert not (mount / "a/b").exists()
    for text in (b"one", b"another", b"", b"two"):
        bucket.put("a/b", text)
        assert (mount / "a/b").read_bytes() == text


def test_opens_never_fail_or_mix_while_a_file_is_replaced(bucket, mount):
    bucket.put("file", b"0" * 1000)
    with ThreadPoolExecutor(4) as pool:
        writing = pool.submit(lambda: [bucket.put("file", bytes([n]) * (1000 + n)) for n in range(1, 60)])

        def read(_):
            while not writing.done():
                assert len(set((mount / "file").read_bytes())) == 1

        list(pool.map(read, range(3)))
    assert (mount / "file").read_bytes() == bytes([59]) * 1059


def test_the_kernel_keeps_a_version_s_pages_between_opens(bucket, start_mount):
    sidecar = start_mount(bucket)
    bucket.put("file", random_bytes(2 * MIB))
    for _ in range(3):
        (sidecar.path / "file").read_bytes()
    assert sidecar.metric(READ_BYTES, direction="read") == 2 * MIB


def test_only_reads_in_order_are_read_ahead_of(start_cluster, start_mount):
    bucket, (target,) = start_cluster(block_sizes=[4096])
    bucket.put("file", bytes(48 * MIB))
    put_all(bucket, {f"small/{number:03}": bytes(110 * KIB) for number in range(150)})
    sidecar = start_mount(bucket)

    def unasked():
        """What has left the device, and not gone to the kernel."""
        served = int(Path(f"/proc/{target.process.pid}/io").read_text().split()[1])
        return served - sidecar.metric(READ_BYTES, direction="read")

    before = unasked()
    with open(sidecar.path / "file", "rb", buffering=0) as file:
        for block in random.Random(1).sample(range(192), 40):
            os.pread(file.fileno(), 256 * KIB, block * 256 * KIB)
        assert unasked() - before < MIB
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        file.read(8 * MIB)
        wait_until(lambda: unasked() - before > 6 * MIB, "it reads ahead")
    before = unasked()
    for name in os.listdir(sidecar.path / "small")[:100]:
        (sidecar.path / "small" / name).read_bytes()
    wait_until(lambda: unasked() - before > MIB, "it reads the next files")


@pytest.mark.parametrize("order", ["listed", "shuffled"])
def test_a_scan_of_small_files_makes_few_requests(start_gateway, start_mount, order):
    bucket = Bucket(start_gateway())
    objects = {f"data/{number:04}": random_bytes(2000 + number) for number in range(1100)}
    put_all(bucket, objects)
    mount = start_mount(bucket).path
    before = requests(bucket.gateway)
    names = os.listdir(mount / "data")
    assert names == [key[5:] for key in objects]
    if order == "shuffled":
        random.Random(1).shuffle(names)
    for name in names:
        assert (mount / "data" / name).read_bytes() == objects[f"data/{name}"]
    # Eight opens begin a scan, and again after each time that a busy machine stalls it.
    assert requests(bucket.gateway) - before < 80
    assert bucket.gateway.payload_bytes(direction="out") == 0


def test_a_scan_sees_what_changed_before_it_or_through_the_mount(bucket, mount):
    objects = {f"{number:02}": b"old" for number in range(60)}
    put_all(bucket, objects)
    names = os.listdir(mount)
    bucket.put("20", b"elsewhere")
    bucket.delete_object(Key="59")
    found = {}
    for name in names[:-1]:
        if name == "40":
            (mount / "42").write_bytes(b"here")
        found[name] = (mount / name).read_bytes()
    del objects["59"]
    assert found == objects | {"20": b"elsewhere", "42": b"here"}
    with fails(errno.ENOENT):
        (mount / "59").read_bytes()
    bucket.put("50", b"second open")
    assert (mount / "50").read_bytes() == b"second open"


def test_a_running_scan_sees_a_change_that_is_a_quarter_of_a_second_old(bucket, mount):
    put_all(bucket, {f"{number:02}": b"old" for number in range(40)})
    *names, last = os.listdir(mount)
    for name in names:
        assert (mount / name).read_bytes() == b"old"
        if name == "12":
            bucket.put(last, b"new")
        time.sleep(0.01)
    assert (mount / last).read_bytes() == b"new"


@pytest.mark.parametrize("direct", ["read", "none"])
def test_nothing_is_served_a_lease_after_the_key_is_revoked(start_gateway, start_mount, direct):
    gateway = start_gateway("--lease", "1s")
    key = new_key(gateway, direct=direct)
    bucket = Bucket(key)
    bucket.put("file", random_bytes(16 * MIB))
    sidecar = start_mount(seen_by(key, bucket))
    with open(os.open(sidecar.path / "file", os.O_RDONLY | os.O_DIRECT), "rb", buffering=0) as file:
        for _ in range(4):
            assert len(file.read(MIB)) == MIB
        admin(gateway, "delete-key", access_key=key.access_key)

        def is_refused():
            # A byte at a time from the blocks that were read ahead, so that they are neither used up nor idle.
            try:
                os.pread(file.fileno(), 1, 4 * MIB)
            except PermissionError:
                return True

        wait_until(is_refused, "the read-ahead is refused", timeout_s=20)
    with fails(errno.EACCES):
        (sidecar.path / "file").read_bytes()


def test_a_key_without_direct_access_reads_and_writes_by_plain_s3(gateway, start_mount):
    bucket = Bucket(new_key(gateway, direct="none"))
    mount = start_mount(bucket).path
    data = random_bytes(10 * MIB)
    with open(mount / "a", "wb") as file:
        file.write(data)
        file.seek(0)
        file.write(b"head")
    with open(mount / "a", "ab") as file:
        file.write(data[: 2 * MIB])
    expected = b"head" + data[4:] + data[: 2 * MIB]
    assert_same(bucket.get("a"), expected)
    with open(os.open(mount / "a", os.O_RDONLY | os.O_DIRECT), "rb", buffering=0) as file:
        (mount / "a").rename(mount / "b")
        assert_same(file.readall(), expected)
