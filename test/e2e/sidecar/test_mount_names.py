"""A mount's folders, renames and attributes, and keys that are no paths."""

import ctypes
import errno
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack, nullcontext

import pytest

from harness.mount import contents, fails, put_all, shell
from harness.objects import MIB, Bucket, assert_same, random_bytes
from harness.process import wait_until
from harness.tenants import admin

RENAME_NOREPLACE, RENAME_EXCHANGE, AT_FDCWD = 1, 2, -100


def rename_with(flags, old, new):
    if ctypes.CDLL(None, use_errno=True).renameat2(AT_FDCWD, bytes(old), AT_FDCWD, bytes(new), flags):
        raise OSError(ctypes.get_errno(), "renameat2")


def test_a_rename_moves_no_bytes_and_open_readers_go_on(gateway, bucket, mount):
    data = random_bytes(2 * MIB)
    bucket.put("a", data)
    bucket.put("b", b"replaced")
    moved = lambda: gateway.payload_bytes() + gateway.metric("crowfly_gateway_direct_bytes_total")  # noqa: E731
    with open(mount / "a", "rb") as source, open(mount / "b", "rb") as target:
        with fails(errno.EEXIST):
            rename_with(RENAME_NOREPLACE, mount / "a", mount / "b")
        with fails(errno.EINVAL):
            rename_with(RENAME_EXCHANGE, mount / "a", mount / "b")
        before = moved()
        rename_with(RENAME_NOREPLACE, mount / "a", mount / "c")
        (mount / "c").rename(mount / "b")
        assert (moved(), bucket.keys(), target.read()) == (before, ["b"], b"replaced")
        assert_same(source.read(), data)
        (mount / "a").write_bytes(b"new")
        assert os.fstat(source.fileno()).st_ino == (mount / "b").stat().st_ino != (mount / "a").stat().st_ino


def test_a_folder_s_rename_takes_every_object_and_replaces_only_an_empty_folder(bucket, mount):
    names = ["", "a", "b/c", "hidden//key"]
    for name in names:
        bucket.put(f"old/{name}", name.encode())
    bucket.put("full/file", b"")
    (mount / "new").mkdir()
    assert (mount / "old/b/c").read_bytes() == b"b/c"
    with fails(errno.ENOTEMPTY):
        (mount / "old").rename(mount / "full")
    (mount / "old").rename(mount / "new")
    assert bucket.keys() == ["full/file"] + [f"new/{name}" for name in names]
    assert (mount / "new/b/c").read_bytes() == b"b/c"
    assert sorted(os.listdir(mount)) == ["full", "new"]


def test_large_folders_list_in_bounded_memory_and_rename_up_to_the_limit(start_gateway, start_mount, tmp_path):
    bucket = Bucket(start_gateway())
    gateway, count = bucket.gateway, 10_001
    # Around the end of the first page, a file, then a name that comes between it and its folder, and then that.
    put_all(bucket, {f"big/{number:05}": b"" for number in range(count - 2)} | {"big/00999.x": b"", "big/00999/x": b""})
    # Four mounts share the table, so that this folder overfills a share.
    others = [f"--mount={bucket.uri()}={tmp_path / name}" for name in "abc" if not (tmp_path / name).mkdir()]
    sidecar = start_mount(bucket, *others)
    mount = sidecar.path
    names = os.listdir(mount / "big")
    assert len(names) == len(set(names)) == count - 1
    assert [name for name in names if (mount / "big" / name).is_dir()] == ["00999"]
    wait_until(lambda: 0 < sidecar.metric("crowfly_sidecar_mount_inodes") < 8500, "some are dropped")
    assert (mount / "big/00001").read_bytes() == b""

    with fails(errno.EXDEV):
        (mount / "big").rename(mount / "moved")
    (mount / "big/00000").unlink()
    (mount / "big").rename(mount / "moved")
    assert os.listdir(mount) == os.listdir(tmp_path / "a") == ["moved"]
    assert len(os.listdir(mount / "moved")) == count - 2
    assert admin(gateway, "tenants", tenant="root")["entries"][0]["objects"] == count - 1


def test_idle_folders_are_forgotten_but_not_one_that_is_in_use(bucket, start_mount, tmp_path):
    put_all(bucket, {f"many/{number:04}/file": b"" for number in range(1500)})
    # Forty mounts share the table, so that a share is about 750 names.
    others = [f"--mount={bucket.uri()}={tmp_path / str(n)}" for n in range(39) if not (tmp_path / str(n)).mkdir()]
    sidecar = start_mount(bucket, *others)
    folder = sidecar.path / "many/0000"
    shell_in_it = subprocess.Popen(["sh"], cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    assert sum(path.is_dir() for path in folder.parent.iterdir()) == 1500
    wait_until(lambda: 100 < sidecar.metric("crowfly_sidecar_mount_inodes") < 900, "some are dropped")
    assert shell_in_it.communicate(f"ls; {sys.executable} -c 'import os; print(os.getcwd())'")[0].split() == [
        "file",
        str(folder),
    ]


def test_a_folder_can_be_read_again_from_its_start(bucket, mount):
    bucket.put("a", b"")
    descriptor = os.open(mount, os.O_RDONLY)
    assert os.listdir(descriptor) == ["a"]
    bucket.put("b", b"")
    assert os.listdir(descriptor) == ["a", "b"]
    os.close(descriptor)


def test_mkdir_makes_a_marker_and_an_emptied_folder_stays(bucket, mount):
    (mount / "made").mkdir()
    bucket.put("implied/deep/file", b"")
    bucket.put("tree/a/b/c", b"")
    (mount / "implied/deep/file").unlink()
    shutil.rmtree(mount / "tree")
    assert (bucket.keys(), sorted(os.listdir(mount))) == (["made/"], ["implied", "made"])
    with fails(errno.ENOTEMPTY):
        (mount / "implied").rmdir()
    with open(mount / "made/open", "wb"), fails(errno.ENOTEMPTY):
        (mount / "made").rmdir()
    (mount / "implied/deep/new").write_bytes(b"x")
    shell("rm -r made implied", mount)
    assert bucket.keys() == os.listdir(mount) == []


@pytest.mark.parametrize("change", ["rm run/step/b", "rm run/step/*", "mv run/step/b .", "mkdir run/c; rmdir run/c"])
def test_a_folder_that_was_not_emptied_here_goes_when_another_client_removes_it(bucket, mount, change):
    shell("mkdir -p run/step; touch run/step/a run/step/b", mount)
    shell(change, mount)
    for key in bucket.keys():
        bucket.delete_object(Key=key)
    assert os.listdir(mount) == []
    wait_until(lambda: not (mount / "run").exists(), "it is gone")
    (mount / "run").mkdir()


def test_a_renamed_file_that_is_rewritten_never_shares_a_number_with_its_old_name(start_mount, bucket):
    sidecar = start_mount(bucket)
    shell("echo one > a; mv a b; exec 3< b; echo two > b", sidecar.path)
    wait_until(lambda: (sidecar.path / "b").exists() and sidecar.metric("crowfly_sidecar_mount_inodes") == 2, "it goes")
    assert shell("echo three > a; mv a b; cat b", sidecar.path) == "three\n"


@pytest.mark.parametrize(("cache", "all_open"), [("0", False), ("128MiB", True)])
def test_open_folders_take_memory_from_the_cache_and_past_that_are_refused(bucket, start_mount, cache, all_open):
    put_all(bucket, {f"{number:03}".ljust(250, "x"): b"" for number in range(500)})
    mount = start_mount(bucket, "--cache-memory", cache).path
    with ExitStack() as stack, nullcontext() if all_open else fails(errno.ENFILE):
        for _ in range(250):
            next(stack.enter_context(os.scandir(mount)))
    assert len(os.listdir(mount)) == 500


def test_open_files_past_their_memory_are_refused_until_some_are_closed(bucket, start_mount):
    bucket.put("log", b"x" * 5000)
    for number in range(1, 300):
        bucket.put("log", b"x" * 5000, WriteOffsetBytes=5000 * number)
    for number in range(500):
        bucket.copy_object(Key=str(number), CopySource=f"{bucket.name}/log")
    sidecar = start_mount(bucket, "--cache-memory", "0")
    with ExitStack() as stack, fails(errno.ENFILE):
        for number in range(500):
            stack.enter_context(open(sidecar.path / str(number), "rb"))
    assert "raise --cache-memory" in sidecar.log()
    assert (sidecar.path / "499").read_bytes() == b"x" * 5000 * 300


def test_keys_that_are_no_paths_are_hidden_and_never_deleted(bucket, start_mount):
    hidden = ["d/", "d//b", "d/.", "d/../up", "d/both", "d/" + "x" * 256]
    shown = ["d/both/in", "d/odd \n\x01<&%+é", *(f"d/both-{number}" for number in range(10))]
    for key in hidden + shown:
        assert bucket.request("PUT", key, body=b"bytes").status == 200
    sidecar = start_mount(bucket)
    assert (sidecar.path / "d/both").is_dir()
    assert contents(sidecar.path) == {"d": None, "d/both": None} | dict.fromkeys(shown, b"bytes")
    assert "is not shown" in sidecar.log()
    with fails(errno.ENOTEMPTY):
        shutil.rmtree(sidecar.path / "d")
    assert bucket.keys() == sorted(hidden)
    assert (sidecar.path / "d/both").read_bytes() == b"bytes"


def test_names_that_are_no_keys_are_refused(bucket, mount):
    with fails(errno.EILSEQ):
        open(bytes(mount) + b"/\xff", "wb")  # noqa: SIM115
    with fails(errno.ENAMETOOLONG):
        (mount / ("x" * 256)).touch()
    deep = mount.joinpath(*["y" * 250] * 4)
    deep.mkdir(parents=True)
    (deep / ("z" * 20)).write_bytes(b"fits")
    with fails(errno.ENAMETOOLONG):
        (deep / ("z" * 21)).touch()
    with fails(errno.ENAMETOOLONG):
        (mount / ("y" * 250)).rename(mount / ("y" * 251))
    assert all(key.startswith("y" * 250 + "/") for key in bucket.keys())


def test_modes_and_times_are_remembered_and_what_cannot_be_stored_is_refused(mount):
    file = mount / "file"
    file.write_bytes(b"x")
    file.chmod(0o750)
    os.chown(file, os.getuid(), os.getgid())
    os.utime(file, ns=(0, 1_234_567_890_123))
    os.listdir(mount)
    assert (file.stat().st_mode & 0o777, file.stat().st_mtime_ns) == (0o750, 1_234_567_890_123)
    for refused in (lambda: os.symlink("file", mount / "new"), lambda: os.link(file, mount / "new")):
        with fails(errno.EPERM):
            refused()
    with fails(errno.EOPNOTSUPP):
        os.setxattr(file, "user.a", b"b")
    assert shutil.disk_usage(mount).free > 1 << 40


def test_a_prefix_can_be_mounted_read_only(bucket, start_mount):
    bucket.put("day=1/file", b"in")
    bucket.put("day=10/file", b"out")
    mount = start_mount(bucket, "--mount-read-only", prefix="day=1").path
    assert contents(mount) == {"file": b"in"}
    with fails(errno.EROFS):
        (mount / "file").unlink()
