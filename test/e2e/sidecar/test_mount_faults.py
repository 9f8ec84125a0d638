"""A mount's start and end, and calls while the gateway or a JBOF is away."""

import errno
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from harness.mount import fails, is_mounted
from harness.objects import MIB, Bucket, assert_same, random_bytes
from harness.process import PATIENCE_S, StartRefused, suspend, wait_until


@pytest.mark.parametrize("end", ["kill", "stop"])
def test_a_sidecar_that_ends_leaves_the_old_object_and_starts_again(start_gateway, start_mount, end):
    bucket = Bucket(start_gateway())
    bucket.put("file", b"old")
    sidecar = start_mount(bucket)
    streamed = os.open(sidecar.path / "file", os.O_WRONLY | os.O_TRUNC)
    spooled = os.open(sidecar.path / "new", os.O_WRONLY | os.O_CREAT)
    os.write(streamed, bytes(5 * MIB))
    os.pwrite(spooled, b"far", 5 * MIB)
    getattr(sidecar, end)()
    assert is_mounted(sidecar.path) == (end == "kill")
    for descriptor in (streamed, spooled):
        with fails(errno.ENOTCONN):
            os.close(descriptor)
    assert (bucket.keys(), os.listdir(sidecar.spool)) == (["file"], [])
    assert (sidecar.start().path / "file").read_bytes() == b"old"


def test_calls_fail_while_the_gateway_is_silent_and_work_afterwards(start_gateway, start_mount):
    bucket = Bucket(start_gateway())
    bucket.put("file", b"old")
    sidecar = start_mount(bucket, "--mount-timeout", "2s")
    descriptor = os.open(sidecar.path / "new", os.O_WRONLY | os.O_CREAT)
    os.write(descriptor, b"new")
    suspend(bucket.gateway.process)
    with fails(errno.EIO):
        os.close(descriptor)
    with fails(errno.EIO):
        os.listdir(sidecar.path)
    assert "did not answer within --mount-timeout" in sidecar.log()
    assert sidecar.metric("crowfly_sidecar_mount_errors_total") == 2
    bucket.gateway.signal(signal.SIGCONT)
    assert (sidecar.path / "file").read_bytes() == b"old"


def is_in_a_call(process):
    return "request_wait_answer" in Path(f"/proc/{process.pid}/wchan").read_text()


def test_waiting_calls_give_way_to_signals_outlast_a_restart_and_do_not_hold_up_a_stop(start_gateway, start_mount):
    bucket = Bucket(start_gateway())
    bucket.put("file", b"bytes")
    sidecar = start_mount(bucket, "--mount-timeout", "10min", "--restart-wait", "10min")

    def start(*command):
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, cwd="/")
        wait_until(lambda: is_in_a_call(process), "it waits")
        return process

    bucket.gateway.stop()
    interrupted = start(sys.executable, "-c", f"open('{sidecar.path}/a')")
    interrupted.send_signal(signal.SIGINT)
    assert b"KeyboardInterrupt" in interrupted.communicate(timeout=PATIENCE_S)[1]
    # More than the sidecar has threads.
    crowd = [start("cat", sidecar.path / str(number)) for number in range(20)]
    for process in crowd:
        process.terminate()
    for process in crowd:
        process.communicate(timeout=PATIENCE_S)
    patient = start("cat", sidecar.path / "file")
    bucket.gateway.start()
    assert patient.communicate(timeout=PATIENCE_S)[0] == b"bytes"

    bucket.gateway.stop()
    stranded = start("cat", sidecar.path / "other")
    sidecar.stop()
    stranded.communicate(timeout=PATIENCE_S)
    assert (stranded.returncode, is_mounted(sidecar.path)) == (1, False)


def test_calls_fail_while_a_jbof_is_silent_and_work_afterwards(start_cluster, start_mount):
    bucket, targets = start_cluster(block_sizes=[4096])
    data = random_bytes(4 * MIB)
    bucket.put("file", data)
    mount = start_mount(bucket, "--mount-timeout", "2s").path
    with open(os.open(mount / "file", os.O_RDONLY | os.O_DIRECT), "rb", buffering=0) as file:
        assert file.read(10) == data[:10]
        suspend(targets[0].process)
        with fails(errno.EIO):
            file.read(MIB)
        targets[0].signal(signal.SIGCONT)

        def reads():
            with suppress(OSError):
                return os.pread(file.fileno(), len(data), 0)

        assert_same(wait_until(reads, "it reads again"), data)


def test_only_its_own_user_is_admitted_unless_others_are_allowed(bucket, start_mount):
    def options(sidecar):
        mounts = Path("/proc/self/mounts").read_text().splitlines()
        return next(line.split()[3] for line in mounts if f" {sidecar.path} " in line).split(",")

    # The kernel enforces these.
    assert {f"user_id={os.getuid()}", "nosuid", "nodev"} <= set(found := options(start_mount(bucket)))
    assert "allow_other" not in found
    if os.getuid() == 0:  # Others need a line in /etc/fuse.conf.
        assert "allow_other" in options(start_mount(bucket, "--mount-allow-other"))


def test_what_cannot_be_mounted_is_named_and_leaves_nothing_mounted(gateway, bucket, start_mount, start_sidecar, work):
    taken = start_mount(bucket).path
    (work / "file").touch()
    good = f"--mount={bucket.uri()}={work}"
    refusals = {
        "NoSuchBucket": [f"--mount=s3://no-such-bucket={work}"],
        "make the folder first": [good, f"--mount={bucket.uri()}={work}/../missing"],
        "it is not a folder": [f"--mount={bucket.uri()}={work}/file"],
        "mounted already": [f"--mount={bucket.uri()}={taken}"],
        "folders that are apart": [good, good],
        "give another with --spool-dir": [good, f"--spool-dir={work}/../missing"],
        "is inside a mount": [good, f"--spool-dir={work}/spool"],
        "give s3://BUCKET=FOLDER": [f"--mount={bucket.name}={work}"],
    }
    for words, flags in refusals.items():
        with pytest.raises(StartRefused, match=words):
            start_sidecar(gateway, *flags)
        assert not is_mounted(work)
