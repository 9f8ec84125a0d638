"""The crowfly command under signals, pauses and lost devices."""

import os
import signal

import pytest

from harness.command import Command, files_in
from harness.gateway import make_certificate
from harness.objects import MIB, Bucket, assert_same, random_bytes
from harness.process import PATIENCE_S, suspend, wait_until

DATA = random_bytes(40 * MIB)  # More than a download reads ahead.


@pytest.fixture
def bucket(start_gateway):
    return Bucket(start_gateway("--lease", "2s"))


@pytest.fixture
def crowfly(bucket, work):
    return Command(bucket.gateway, work)


def feed(child, data):
    child.stdin.write(data)
    child.stdin.flush()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("path", ["direct", "gateway"])
def test_a_signal_gives_up_an_upload_even_if_its_input_then_ends(crowfly, bucket, path, number):
    with crowfly.start("cp", "-", bucket.uri("k"), "--path", path) as child:
        feed(child, DATA[: 20 * MIB])
        child.send_signal(number)
        if number == signal.SIGINT:
            child.stdin.close()
        assert child.wait(PATIENCE_S) == -number
    assert bucket.keys() == []
    assert "Uploads" not in bucket.list_multipart_uploads()
    if path == "direct":
        assert (bucket.gateway.space("reserved"), bucket.gateway.ever_quarantined()) == (0, 0)


@pytest.mark.parametrize("path", ["direct", "gateway"])
def test_a_signal_removes_a_downloads_temporary_file(crowfly, bucket, work, path):
    bucket.put("k", b"new")
    (work / "file").write_bytes(b"old")
    suspend(bucket.gateway.process)
    with crowfly.start("cp", bucket.uri("k"), "file", "--path", path) as child:
        wait_until(lambda: len(list(work.iterdir())) == 2, "there is a temporary file")
        child.send_signal(signal.SIGINT)
        assert child.wait(PATIENCE_S) == -signal.SIGINT
    assert files_in(work) == {"file": b"old"}


def test_a_signal_ends_a_download_that_waits_on_a_full_pipe(crowfly, bucket):
    bucket.put("k", DATA)
    with crowfly.start("cp", bucket.uri("k"), "-") as child:
        child.stdout.read(1)
        child.send_signal(signal.SIGTERM)
        assert child.wait(PATIENCE_S) == -signal.SIGTERM


def test_a_signal_ends_bench_without_leaving_objects(crowfly, bucket):
    with crowfly.start("bench", "get", bucket.uri(), "--size", "4KiB", "--objects", "1", "--duration", "1h") as child:
        wait_until(bucket.keys, "it has made its object")
        child.send_signal(signal.SIGINT)
        assert child.wait(PATIENCE_S) == -signal.SIGINT
    assert bucket.keys() == []


def test_a_slow_reader_finishes_an_object_that_was_deleted_leases_ago(crowfly, bucket):
    bucket.put("k", DATA)
    with crowfly.start("cat", bucket.uri("k")) as child:
        first = child.stdout.read(1)
        bucket.delete_object(Key="k")
        asked = bucket.gateway.metric("crowfly_gateway_requests_total")
        wait_until(lambda: bucket.gateway.metric("crowfly_gateway_requests_total") >= asked + 7, "two leases are held")
        bucket.put("other", random_bytes(len(DATA), seed=1))
        assert_same(first + child.stdout.read(), DATA)
        assert child.wait(PATIENCE_S) == 0


def test_a_reader_stopped_past_reclaim_fails_without_giving_other_bytes(crowfly, bucket):
    bucket.put("k", DATA)
    with crowfly.start("cat", bucket.uri("k")) as child:
        first = child.stdout.read(1)
        suspend(child)
        bucket.delete_object(Key="k")
        wait_until(lambda: bucket.gateway.space("retired") == 0, "its space is free")
        bucket.put("k", random_bytes(len(DATA), seed=1))
        child.send_signal(signal.SIGCONT)
        output = first + child.stdout.read()
        assert child.wait(PATIENCE_S) == 1
        assert b"replaced or deleted" in child.stderr.read()
    assert_same(output, DATA[: len(output)])


def test_a_download_outlives_a_restart_of_the_gateway(crowfly, bucket):
    bucket.put("k", DATA)
    with crowfly.start("cat", bucket.uri("k"), "--path", "direct") as child:
        first = child.stdout.read(1)
        bucket.gateway.restart()
        assert_same(first + child.stdout.read(), DATA)
        assert child.wait(PATIENCE_S) == 0


def test_a_target_that_dies_under_a_write_leaves_only_its_own_space_in_doubt(start_cluster, work):
    bucket, targets = start_cluster()
    with Command(bucket.gateway, work).start("cp", "-", bucket.uri("k"), "--size", "40MiB") as child:
        feed(child, DATA[: 2 * MIB])
        suspend(targets[0].process)
        feed(child, DATA[: 12 * MIB])
        targets[0].kill()
        assert b"device" in child.communicate(DATA[: 26 * MIB], PATIENCE_S)[1]
    assert (child.returncode, bucket.keys()) == (1, [])
    devices = bucket.gateway.status()["devices"]
    assert [device["paths"] for device in devices if device["quarantined_bytes"]] == [[targets[0].url]]
    assert bucket.gateway.space("reserved") == 0


@pytest.mark.parametrize("path", ["direct", "gateway"])
def test_a_flipped_bit_fails_the_download(crowfly, bucket, work, path):
    bucket.put("k", DATA)
    extent = crowfly.json("layout", bucket.uri("k"))[0]["extents"][-1]
    with bucket.gateway.device_file.open("r+b") as device:
        device.seek(extent["first_block"] * 4096)
        damaged = device.read(1)[0] ^ 1
        device.seek(-1, 1)
        device.write(bytes([damaged]))
    assert "checksum" in crowfly.fails("cp", bucket.uri("k"), "file", "--path", path)
    assert files_in(work) == {}


def test_a_full_pool_is_named_on_both_paths(start_gateway, work):
    bucket = Bucket(start_gateway("--embedded-size", "16MiB"))
    (work / "file").write_bytes(DATA)
    crowfly = Command(bucket.gateway, work)
    for path in ("direct", "gateway"):
        assert "InsufficientStorage" in crowfly.fails("cp", "file", bucket.uri(), "--path", path)
    assert "InsufficientStorage" in crowfly.fails("bench", "put", bucket.uri(), "--path", "gateway")


def test_a_certificate_must_be_trusted_and_name_the_host(start_gateway, work):
    gateway = start_gateway(tls=True)
    by_name = ["--endpoint-url", gateway.url.replace("127.0.0.1", "localhost")]
    assert Command(gateway, work)("ls", *by_name) == ""
    assert "not trusted" in Command(gateway, work, AWS_CA_BUNDLE="").fails("ls")
    assert "absent.pem" in Command(gateway, work).fails("ls", "--ca-bundle", "absent.pem")

    gateway.stop()
    make_certificate(gateway.folder, "DNS:other.test")
    gateway.start()
    assert "IP address mismatch" in Command(gateway, work).fails("ls")
    assert "hostname mismatch" in Command(gateway, work).fails("ls", *by_name)


def test_a_gateway_that_is_down_is_named(crowfly, bucket):
    bucket.gateway.stop()
    errors = crowfly.fails("cp", "-", bucket.uri("k"), feed=b"x")
    assert bucket.gateway.url in errors
    assert "refused" in errors
    assert crowfly.fails("admin", "status").count(bucket.gateway.url) == 1


def test_a_closed_standard_output_is_an_error_and_not_a_socket(crowfly, bucket):
    bucket.put("k", b"data")
    with crowfly.start("cat", bucket.uri("k"), preexec_fn=lambda: os.close(1)) as child:
        assert b"Bad file descriptor" in child.communicate(timeout=PATIENCE_S)[1]
    assert child.returncode == 1


def test_a_stopped_writer_ties_up_what_it_was_writing_and_not_all_that_it_announced(start_gateway, work):
    bucket = Bucket(start_gateway("--lease", "1s", "--embedded-size", "256MiB"))
    crowfly = Command(bucket.gateway, work)
    with crowfly.start("cp", "-", bucket.uri("k"), "--size", "200MiB", "--keep-alive", "600") as child:
        feed(child, DATA[: 4 * MIB])
        suspend(child)
        wait_until(lambda: bucket.gateway.space("quarantined"), "its space is quarantined")
        assert bucket.gateway.space("quarantined") < 33 * MIB
        assert "pool is full" in crowfly.fails("cp", "-", bucket.uri("k"), "--size", "240MiB", feed=DATA[: 2 * MIB])


def test_direct_writes_pass_over_a_target_that_is_down_until_it_is_back(start_cluster, work):
    bucket, targets = start_cluster("--lease", "1s")
    crowfly = Command(bucket.gateway, work)
    (work / "file").write_bytes(DATA[: 6 * MIB])

    def paths_written():
        crowfly("cp", "--path", "direct", "file", bucket.uri("k"))
        return {extent["path"] for extent in crowfly.json("layout", bucket.uri("k"))[0]["extents"]}

    targets[0].kill()
    wait_until(lambda: not bucket.gateway.status()["devices"][0]["reachable"], "the gateway has noticed")
    assert paths_written() == {target.url for target in targets[1:]}
    assert_same(bucket.get("k"), DATA[: 6 * MIB])
    targets[0].start()
    wait_until(lambda: len(paths_written()) == 3, "it is used again")
