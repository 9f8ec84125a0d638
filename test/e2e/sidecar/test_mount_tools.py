"""Programs on a mount, and random file operations, compared with a local folder."""

import os
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from harness.mount import contents, shell
from harness.objects import MIB, random_bytes
from harness.process import wait_until


@pytest.fixture
def source(tmp_path):
    folder = tmp_path / "source"
    (folder / "empty").mkdir(parents=True)
    (folder / "a b/c").mkdir(parents=True)
    for number, size in enumerate([0, 1, 5000, MIB, 3 * MIB + 1, *[300] * 15]):
        (folder / ["", "a b", "a b/c"][number % 3] / f"é{number}").write_bytes(random_bytes(size, number))
    return folder


@pytest.mark.parametrize(
    "copy",
    ['cp -r "$from"/. "$to"', 'cp -a "$from"/. "$to"', 'tar cC "$from" . | tar xC "$to"', 'rsync -a "$from"/ "$to"'],
)
def test_a_tree_is_copied_in_and_out(bucket, start_mount, source, tmp_path, copy):
    first, second = (start_mount(bucket).path for _ in range(2))
    shell(f"from={source} to={first}/tree; mkdir $to; {copy}; {copy}", tmp_path)
    assert contents(first / "tree") == contents(source)
    wait_until(lambda: "tree/é0" in bucket.keys(), "the empty file is committed")
    shell(f"from={second}/tree to=back; mkdir $to; {copy}", tmp_path)
    assert contents(tmp_path / "back") == contents(source)


def test_rsync_finds_nothing_to_do_the_second_time(mount, source):
    assert shell(f"rsync -a {source}/ tree; rsync -ai {source}/ tree", mount) == ""


def test_git_and_sqlite_work(mount):
    script = """
        export HOME=/nonexistent; git init -q -b main .; echo text > file; git add file
        git -c user.name=a -c user.email=a@example.com commit -qm first; git gc -q; git fsck; git status --short
        python3 -c 'import sqlite3; sqlite3.connect("db").executescript("create table t(x); insert into t values (7)")'
        python3 -c 'import sqlite3; print(*sqlite3.connect("db").execute("select x from t"))'
    """
    assert shell(script, mount) == "(7,)\n"


class Folder:
    """Does each step, and says how it went."""

    def __init__(self, root, stack):
        self.root, self.files = root, {}
        stack.callback(lambda: [os.close(file) for file in self.files.values()])

    def do(self, step, slot, path, other, flags, offset, data):
        path, other, file = self.root / path, self.root / other, self.files.get(slot)
        steps = {
            "open": lambda: file is None and self.files.update({slot: os.open(path, os.O_RDWR | flags)}),
            "close": lambda: file and os.close(self.files.pop(slot)),
            "write": lambda: file and os.write(file, data),
            "pwrite": lambda: file and os.pwrite(file, data, offset),
            "pread": lambda: file and hash(os.pread(file, len(data), offset)),
            "resize": lambda: file and os.ftruncate(file, offset),
            "fsync": lambda: file and os.fsync(file),
            "forget": lambda: file and os.posix_fadvise(file, 0, 0, os.POSIX_FADV_DONTNEED),
            "fstat": lambda: file and os.fstat(file).st_size,
            "save": lambda: path.write_bytes(data),
            "load": lambda: hash(path.read_bytes()),
            "truncate": lambda: os.truncate(path, offset),
            "rename": lambda: os.rename(path, other),
            "unlink": path.unlink,
            "mkdir": path.mkdir,
            "rmdir": path.rmdir,
            "list": lambda: sorted(os.listdir(path.parent)),
        }
        try:
            return steps[step]()
        except OSError as error:
            return error.strerror


@pytest.mark.parametrize("seed", range(int(os.environ.get("CROWFLY_MOUNT_SEEDS", 3))))
def test_random_operations_match_a_local_folder(bucket, start_mount, tmp_path, seed):
    choose = random.Random(seed)
    local = tmp_path / "local"
    local.mkdir()
    mount = start_mount(bucket).path
    steps = "open open open close write write write pwrite pread pread resize fsync forget forget fstat save load"
    steps += " truncate rename rename unlink mkdir rmdir list"
    opens = [0, os.O_APPEND, os.O_TRUNC, os.O_CREAT, os.O_CREAT | os.O_TRUNC, os.O_CREAT | os.O_EXCL]
    name = lambda: "/".join(choose.choices(["a", "b", "a.b"], k=choose.choice([1, 1, 2, 2, 3])))  # noqa: E731
    size = lambda: choose.randrange(choose.choice([1, 100, 10_000, 10_000, 3 * MIB]))  # noqa: E731
    with ExitStack() as stack:
        folders = [Folder(root, stack) for root in (local, mount)]
        for number in range(1200):
            step = (choose.choice(steps.split()), choose.randrange(3), name(), name(), choose.choice(opens), size())
            data = choose.randbytes(size()) if step[0] in ("write", "pwrite", "pread", "save") else b""
            expected, found = (folder.do(*step, data) for folder in folders)
            assert found == expected, f"step {number}: {step}"
    assert contents(mount) == contents(local)
    fresh = start_mount(bucket).path
    wait_until(lambda: contents(fresh) == contents(local), "another mount shows the same")


def test_threads_that_fight_over_a_few_names_read_only_whole_files(bucket, mount):
    def fight(seed):
        choose = random.Random(seed)
        for _ in range(int(os.environ.get("CROWFLY_MOUNT_STEPS", 100))):
            path, step = mount / choose.choice("ab"), choose.choice(["replace", "replace", "read", "read", "list"])
            if step == "replace":
                size = choose.choice([1, 2, 200])
                (mount / f"new{seed}").write_bytes(bytes([size]) * size * 6000)
                (mount / f"new{seed}").rename(path)
            elif step == "read":
                data = path.read_bytes()
                assert data == data[:1] * data[0] * 6000
            else:
                assert {"a", "b"} <= set(os.listdir(mount))

    for name in "ab":
        bucket.put(name, b"\1" * 6000)
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(fight, range(6)))
    assert bucket.keys() == ["a", "b"]
