"""A sidecar that may not trace its callers, or cannot see them at all."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness.mount import Mount, put_all

pytestmark = pytest.mark.needs_root

SUDO = ["sudo", "-nE"] * (os.geteuid() != 0)
# These let it mount and reach the test's folder, and show it nothing of other users' processes.
RIGHTS = "+sys_admin,+dac_override"
ANOTHER_USER = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", f"--inh-caps={RIGHTS}"]
ANOTHER_USER += [f"--ambient-caps={RIGHTS}"]
ANOTHER_NAMESPACE = ["unshare", "--pid", "--fork", "--kill-child"]


class ConfinedMount(Mount):
    def __init__(self, folder, bucket, confinement):
        super().__init__(folder, bucket, "--mount-allow-other")
        self.confinement = confinement

    def launch(self, command, environment):
        # LeakSanitizer must trace its own process, and find it in /proc.
        return super().launch([*SUDO, *self.confinement, *command], environment | {"LSAN_OPTIONS": "detect_leaks=0"})

    def signal(self, number):
        pid = self.process.pid
        while children := Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            pid = children[0]
        subprocess.run([*SUDO, "sh", "-c", f"kill -{int(number)} {pid}"], check=True)


def write_and_end(mount, name, ending, threads):
    source = f"""
import ctypes, os, resource, signal, threading, time
from signal import *
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
pthread_sigmask(SIG_BLOCK, [SIGHUP])
os.write(os.open("{name}", os.O_WRONLY | os.O_TRUNC), b"new")
for _ in range({threads}):
    threading.Thread(target=time.sleep, args=[60], daemon=True).start()
{ending}
time.sleep(60)
"""
    return subprocess.run([sys.executable, "-Sc", source], cwd=mount).returncode


def test_another_user_s_killed_writer_is_told_from_one_that_exits(bucket, own):
    mount = own(ConfinedMount, bucket, ANOTHER_USER).start().path
    endings = {
        "os.kill(os.getpid(), SIGKILL)": -signal.SIGKILL,
        "os.kill(os.getpid(), SIGTERM)": -signal.SIGTERM,
        "os.abort()": -signal.SIGABRT,
        "ctypes.string_at(0)": -signal.SIGSEGV,
        "os._exit(0)": 0,
        "os._exit(9)": 9,
        "threading.Thread(target=os._exit, args=[0]).start()": 0,
        "os.kill(os.getpid(), SIGHUP); threading.Thread(target=os._exit, args=[0]).start()": 0,
        "signal(SIGTERM, lambda *_: os._exit(0)); os.kill(os.getpid(), SIGTERM)": 0,
        "threading.Thread(target=os.execv, args=['/bin/true', ['true']]).start()": 0,
    }
    cases = [(ending, threads) for ending in endings for threads in (0, 16, 16)]
    put_all(bucket, {str(name): b"old" for name in range(len(cases))})
    for name, (ending, threads) in enumerate(cases):
        status = write_and_end(mount, name, ending, threads)
        expected = b"old" if endings[ending] < 0 else b"new"
        assert (status, bucket.get(str(name))) == (endings[ending], expected), (ending, threads)


@pytest.fixture
def blind_mount(bucket, own):
    return own(ConfinedMount, bucket, ANOTHER_NAMESPACE).start().path


def test_an_unseen_writer_leaves_what_it_would_on_a_local_disk(bucket, blind_mount):
    for ending in ("os._exit(0)", "os.kill(os.getpid(), SIGKILL)"):
        bucket.put("file", b"old")
        write_and_end(blind_mount, "file", ending, threads=2)
        assert bucket.get("file") == b"new"
    with open(blind_mount / "file", "wb", buffering=0) as file:
        os.close(os.dup(file.fileno()))
        assert bucket.get("file") == b"new"
        file.write(b"half")
        subprocess.run(["true"], pass_fds=[file.fileno()], check=True)
        file.write(b" and half")
    assert bucket.get("file") == b"half and half"


def test_an_unseen_caller_s_open_is_current_during_a_scan(bucket, blind_mount):
    put_all(bucket, {f"{number:02}": b"old" for number in range(90)})
    names = os.listdir(blind_mount)
    for start in (0, 30, 60):
        assert {(blind_mount / name).read_bytes() for name in names[start : start + 29]} == {b"old"}
        bucket.put(names[start + 29], b"new")
        assert (blind_mount / names[start + 29]).read_bytes() == b"new"


def test_unseen_callers_that_open_a_replaced_file_together_all_get_the_new_one(bucket, blind_mount):
    bucket.put("file", b"0")
    with ThreadPoolExecutor(8) as pool:
        for version in range(1, 40):
            with open(blind_mount / "file", "rb"):
                bucket.put("file", b"%d" % version)
                assert set(pool.map(Path.read_bytes, [blind_mount / "file"] * 8)) == {b"%d" % version}
