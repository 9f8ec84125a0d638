"""The gateway restarts under clients that are at work."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.command import Command
from harness.objects import MIB, Bucket, assert_same, random_bytes
from harness.process import PATIENCE_S, wait_until

DATA = random_bytes(80 * MIB)
HALF = len(DATA) // 2


@pytest.fixture(params=["embedded", "targets"])
def start_bucket(request, start_gateway, start_cluster):
    return lambda *flags: Bucket(start_gateway(*flags)) if request.param == "embedded" else start_cluster(*flags)[0]


@pytest.mark.parametrize("how", ["stop", "kill"])
@pytest.mark.parametrize("path", ["direct", "gateway"])
def test_a_reader_and_a_writer_wait_for_longer_than_their_leases(start_bucket, work, path, how):
    bucket = start_bucket("--lease", "2s", "--drain-timeout", "3s")
    crowfly = Command(bucket.gateway, work)
    bucket.put("old", DATA)
    with (
        crowfly.start("cat", bucket.uri("old"), "--path", path) as reader,
        crowfly.start("cp", "-", bucket.uri("new"), "--path", path) as writer,
    ):
        first = os.read(reader.stdout.fileno(), 1)
        writer.stdin.write(DATA[:HALF])
        writer.stdin.flush()
        getattr(bucket.gateway, how)()
        with ThreadPoolExecutor() as threads:
            writing = threads.submit(writer.communicate, DATA[HALF:], PATIENCE_S)
            reading = threads.submit(reader.communicate, None, PATIENCE_S)
            time.sleep(3)
            bucket.gateway.start()
        rest, errors = reading.result()
        assert (reader.returncode, errors, writer.returncode, writing.result()[1]) == (0, b"", 0, b"")
    assert_same(first + rest, DATA)
    assert_same(bucket.get("new"), DATA)
    assert "no problems" in crowfly("admin", "check")


@pytest.mark.parametrize("path", ["direct", "gateway"])
def test_busy_clients_meet_no_error(start_bucket, work, path):
    bucket = start_bucket("--lease", "2s")
    gateway, crowfly = bucket.gateway, Command(bucket.gateway, work)
    (work / "files").mkdir()
    files = {f"{n}": random_bytes(n % 3 * MIB + n, seed=n) for n in range(150)}
    for name, data in files.items():
        (work / "files" / name).write_bytes(data)
    for source, destination in [("files", bucket.uri("")), (bucket.uri(""), "copies")]:
        with crowfly.start("cp", "-r", source, destination, "--path", path) as copier:
            copier.stdout.readline()
            gateway.stop()
            assert copier.poll() is None
            time.sleep(3)
            gateway.start()
            _, errors = copier.communicate(timeout=PATIENCE_S)
            assert copier.returncode == 0, errors
    assert all((work / "copies" / name).read_bytes() == data for name, data in files.items())


def test_a_stream_whose_bytes_the_embedded_device_lost_meanwhile_is_not_stored(start_gateway, work):
    gateway = start_gateway("--embedded-size", "256MiB")
    bucket = Bucket(gateway)
    with Command(gateway, work).start("cp", "-", bucket.uri("new"), "--path", "direct") as writer:
        writer.stdin.write(DATA[:HALF])
        gateway.kill()
        with gateway.device_file.open("r+b") as device:
            device.seek(device.read().index(DATA[:4096]))
            device.write(bytes(4096))
        gateway.start()
        _, errors = writer.communicate(DATA[HALF:], PATIENCE_S)
    assert writer.returncode == 1 and b"checksum" in errors
    assert bucket.keys() == []


def test_a_long_drain_ends_no_writers_reservation(start_cluster, work):
    bucket, _ = start_cluster("--lease", "1s", "--drain-timeout", "4s")
    gateway, crowfly = bucket.gateway, Command(bucket.gateway, work)
    bucket.put("old", DATA)
    with (
        crowfly.start("cat", bucket.uri("old"), "--path", "gateway") as slow,
        crowfly.start("cp", "-", bucket.uri("new"), "--path", "direct") as writer,
    ):
        slow.stdout.read(1)
        writer.stdin.write(DATA[:HALF])
        gateway.signal(signal.SIGTERM)
        wait_until(lambda: gateway.probe("ready") == (503, "not ready: stopping\n"), "it drains")
        assert gateway.probe("health") == (200, "ok\n")
        assert gateway.wait() == 0
        gateway.start()
        _, errors = writer.communicate(DATA[HALF:], PATIENCE_S)
        assert writer.returncode == 0, errors
    assert_same(bucket.get("new"), DATA)


def test_a_gateway_that_stays_away_is_an_error_after_the_wait(start_cluster, work):
    bucket, _ = start_cluster("--lease", "1s")
    with Command(bucket.gateway, work).start("cp", "-", bucket.uri("new"), "--restart-wait", "2") as writer:
        writer.stdin.write(DATA[:HALF])
        bucket.gateway.kill()
        _, errors = writer.communicate(DATA[HALF:], 30)
    assert writer.returncode == 1 and b"refused" in errors
