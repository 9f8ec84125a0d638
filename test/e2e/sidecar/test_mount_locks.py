"""flock and fcntl locks among the processes on one mount."""

import errno
import fcntl
import os
import random
import signal
import sqlite3
import struct
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from harness.mount import fails, put_all, shell
from harness.process import PATIENCE_S, wait_until

FLOCK = "hhqqi"
LOCKER = f"""
import os, signal, struct, sys
from fcntl import *
files = dict()
def lock(slot, command, kind, start=0, length=0):
    return struct.unpack("{FLOCK}", fcntl(files[slot], command, struct.pack("{FLOCK}", kind, 0, start, length, 0)))
def reopen(slot, name, flags):
    if slot in files:
        os.close(files[slot])
    files[slot] = os.open(name, flags)
def interrupt(*_):
    raise OSError(0, "interrupted")
signal.signal(signal.SIGUSR1, interrupt)
for line in sys.stdin:
    try:
        print(repr(eval(line)), flush=True)
    except OSError as error:
        print(repr(error.strerror), flush=True)
"""
BUSY = os.strerror(errno.EAGAIN)


class Locker:
    """A process that evaluates what it is told to, with `files` by slot."""

    def __init__(self, folder):
        command = [sys.executable, "-Sc", LOCKER]
        self.process = subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def begin(self, expression):
        print(expression, file=self.process.stdin, flush=True)

    def result(self):
        return eval(self.process.stdout.readline())

    def do(self, expression):
        self.begin(expression)
        return self.result()

    def wait_for_lock(self, arguments):
        self.begin(f"print(0, flush=True) or lock({arguments})[0]")
        self.result()
        stat = Path(f"/proc/{self.process.pid}/stat")
        wait_until(lambda: stat.read_text().rpartition(")")[2].split()[0] == "S", "it waits")

    def close(self):
        with self.process:
            self.process.kill()


@pytest.fixture
def start_locker():
    lockers = []
    yield lambda folder: lockers.append(Locker(folder)) or lockers[-1]
    for locker in lockers:
        locker.close()


def test_flock_holds_while_its_file_is_rewritten_and_its_waiters_take_no_threads(bucket, mount):
    bucket.put("count", b"0")
    shell("for i in $(seq 24); do flock count sh -c 'echo $(($(cat count) + 1)) > count' & done; wait", mount)
    assert bucket.get("count") == b"24\n"
    assert shell(
        "flock -s count sh -c 'flock -sn count echo shared; flock -w 0.1 count true || echo $?'", mount
    ).split() == ["shared", "1"]


@pytest.mark.parametrize("kind", ["F", "F_OFD"])
def test_a_lock_holds_across_versions_until_its_holder_closes_or_dies(bucket, mount, start_locker, kind):
    bucket.put("file", b"old")
    reader, writer, late = (start_locker(mount) for _ in range(3))
    reader.do(f"reopen(0, 'file', os.O_RDONLY), lock(0, {kind}_SETLK, F_RDLCK, 10, 5)")
    writer.do("reopen(0, 'file', os.O_RDWR)")
    assert writer.do("lock(0, F_GETLK, F_WRLCK)") == (fcntl.F_RDLCK, 0, 10, 5, reader.process.pid)
    assert writer.do(f"lock(0, {kind}_SETLK, F_WRLCK, 14, 1)") == BUSY
    writer.wait_for_lock(f"0, {kind}_SETLKW, F_WRLCK")
    writer.process.send_signal(signal.SIGUSR1)
    assert writer.result() == "interrupted"
    writer.wait_for_lock(f"0, {kind}_SETLKW, F_WRLCK")
    reader.do("os.close(files[0])")
    assert writer.result() == fcntl.F_WRLCK
    bucket.put("file", b"another client's")
    assert late.do(f"reopen(0, 'file', os.O_RDWR), lock(0, {kind}_SETLK, F_RDLCK)") == BUSY
    late.wait_for_lock(f"0, {kind}_SETLKW, F_RDLCK")
    writer.close()
    assert late.result() == fcntl.F_RDLCK


def test_a_wait_that_would_never_end_is_refused(bucket, mount, start_locker):
    bucket.put("file", b"")
    lockers = [start_locker(mount) for _ in range(2)]
    for byte, locker in enumerate(lockers):
        locker.do(f"reopen(0, 'file', os.O_RDWR), lock(0, F_SETLK, F_WRLCK, {byte}, 1)")
    for locker in lockers:
        locker.begin("lock(0, F_SETLKW, F_WRLCK, 0, 2)[0]")
        locker.begin("os.close(files[0])")
    assert {locker.result() for locker in lockers} == {fcntl.F_WRLCK, os.strerror(errno.EDEADLK)}


def test_a_scan_s_close_ends_its_locks(bucket, mount, start_locker):
    put_all(bucket, {f"{number:02}": b"data" for number in range(30)})
    other = start_locker(mount)
    names = os.listdir(mount)
    with open(mount / names[-1], "rb") as held:
        fcntl.lockf(held, fcntl.LOCK_SH)
        for name in os.listdir(mount):
            with open(mount / name, "rb") as file:
                if name != names[-1]:
                    fcntl.lockf(file, fcntl.LOCK_SH)
        for name in names:
            found = other.do(f"reopen(0, '{name}', os.O_RDWR) or lock(0, F_GETLK, F_WRLCK)[0]")
            assert found == fcntl.F_UNLCK, name


def test_locks_beyond_the_limit_are_refused_until_some_end(bucket, mount):
    put_all(bucket, {str(number): b"" for number in range(21)})
    files = [open(mount / str(number), "rb") for number in range(21)]  # noqa: SIM115
    try:
        for number in range(10_000):
            fcntl.lockf(files[number % 20], fcntl.LOCK_SH, 3, number)
        with fails(errno.ENOLCK):
            fcntl.lockf(files[20], fcntl.LOCK_SH)
        with fails(errno.ENOLCK):
            fcntl.lockf(files[0], fcntl.LOCK_UN, 1, 1)
        fcntl.lockf(files[0], fcntl.LOCK_UN, 3, 0)
        fcntl.lockf(files[20], fcntl.LOCK_SH)
    finally:
        for file in files:
            file.close()


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_sqlite_in_two_processes_loses_no_update_and_heeds_a_reader(bucket, start_mount, journal):
    mount = start_mount(bucket).path
    with closing(sqlite3.connect(mount / "db")) as db:
        db.executescript(f"pragma journal_mode={journal}; create table t(x); insert into t values (0)")
    source = f"""
import sqlite3
db = sqlite3.connect("db", timeout={PATIENCE_S}, isolation_level=None)
for _ in range(15):
    db.execute("begin immediate")
    [(count,)] = db.execute("select x from t")
    db.execute("update t set x = ?", [count + 1])
    db.execute("commit")
db.close()
"""
    writers = [subprocess.Popen([sys.executable, "-c", source], cwd=mount) for _ in range(2)]
    assert [writer.wait() for writer in writers] == [0, 0]
    with closing(sqlite3.connect(f"file:{mount}/db?mode=ro", uri=True, isolation_level=None)) as db:
        db.execute("begin")
        assert db.execute("select x from t").fetchall() == [(30,)]
        source = "import sqlite3; sqlite3.connect('db', timeout=0).executescript('update t set x = 31')"
        done = subprocess.run([sys.executable, "-c", source], cwd=mount, capture_output=True)
        assert (b"database is locked" in done.stderr) == (journal == "delete")
    with closing(sqlite3.connect(start_mount(bucket).path / "db")) as db:
        assert db.execute("pragma integrity_check").fetchall() == [("ok",)]


@pytest.mark.parametrize("seed", range(int(os.environ.get("CROWFLY_MOUNT_SEEDS", 2))))
def test_random_locks_match_a_local_folder(mount, start_locker, tmp_path, seed):
    choose = random.Random(seed)
    local = tmp_path / "local"
    local.mkdir()
    for folder in (local, mount):
        (folder / "file").write_bytes(b"data")
    # A writer that comes after readers has another version than they.
    pairs = [[start_locker(folder) for folder in (local, mount)] for _ in range(3)]
    for pair in pairs:
        for locker in pair:
            locker.do("[reopen(slot, 'file', os.O_RDONLY) for slot in (0, 1)]")
    for number in range(600):
        slot, family = choose.randrange(2), choose.choice(["F", "F", "F_OFD"])
        kind = choose.choice(["F_RDLCK", "F_WRLCK", "F_UNLCK"])
        span = f"{choose.randrange(24)}, {choose.choice([0, 1, 1, 2, 3, 5, 9])}"
        steps = {
            f"lock({slot}, {family}_SETLK, {kind}, {span})": 20,
            # Which of several conflicts is reported is not specified.
            f"[lock({slot}, {family}_GETLK, kind, byte, 1)[0] for kind in (F_RDLCK, F_WRLCK) for byte in ({span})]": 8,
            f"flock(files[{slot}], LOCK_NB | LOCK_{choose.choice(['SH', 'EX', 'UN'])})": 5,
            f"reopen({slot}, 'file', os.O_{choose.choice(['RDONLY', 'RDWR', 'RDWR'])})": 2,
            f"os.close(os.dup(files[{slot}]))": 0.1,
        }
        [step] = choose.choices(list(steps), list(steps.values()))
        expected, found = (locker.do(step) for locker in choose.choice(pairs))
        assert found == expected, f"step {number}: {step}"


def test_a_lock_is_reported_as_it_has_been_joined_and_split(bucket, mount):
    bucket.put("file", b"")
    with open(mount / "file", "r+b") as holder, open(mount / "file", "r+b") as asker:

        def conflict(start):
            asked = struct.pack(FLOCK, fcntl.F_WRLCK, 0, start, 1, 0)
            return struct.unpack(FLOCK, fcntl.fcntl(asker, fcntl.F_OFD_GETLK, asked))[2:4]

        for length, start in [(5, 0), (0, 10), (5, 5)]:
            fcntl.lockf(holder, fcntl.LOCK_EX, length, start)
        assert conflict(7) == (0, 0)
        fcntl.lockf(holder, fcntl.LOCK_SH, 2, 6)
        assert [conflict(start) for start in (5, 6, 8)] == [(0, 6), (6, 2), (8, 0)]
