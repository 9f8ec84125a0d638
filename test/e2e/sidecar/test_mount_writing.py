"""Writing through a mount: what is committed, when, and what is an error."""

import errno
import io
import mmap
import os
import signal
import subprocess
import sys
import zipfile
from contextlib import ExitStack, nullcontext

import pytest

from harness.mount import fails, requests, shell
from harness.objects import KIB, MIB, Bucket, Upload, assert_same, random_bytes
from harness.process import wait_until
from harness.tenants import admin, new_key, set_policy, statement

SPOOLED = "crowfly_sidecar_mount_spool_bytes"


def test_a_file_streams_past_the_gateway_and_the_spool_and_shows_only_here_until_it_is_closed(bucket, start_mount):
    mount = start_mount(bucket, "--spool-size", "0").path
    data = random_bytes(40 * MIB + 77)
    before = bucket.gateway.payload_bytes()
    with open(mount / "big", "wb", buffering=0) as file:
        file.truncate(len(data))  # As safetensors does.
        for offset in range(0, len(data), 3 * MIB + 1):
            file.write(data[offset : offset + 3 * MIB + 1])
            if offset < 10 * MIB:
                with open(os.open(mount / "big", os.O_RDONLY | os.O_DIRECT), "rb", buffering=0) as reader:
                    assert_same(reader.read(file.tell() + 5), data[: file.tell()] + bytes(5))
        assert (os.listdir(mount), (mount / "big").stat().st_size, bucket.keys()) == (["big"], len(data), [])
    assert bucket.gateway.payload_bytes() == before
    assert_same(bucket.get("big"), data)


def test_a_small_file_costs_a_lookup_and_a_put(start_gateway, start_mount):
    bucket = Bucket(start_gateway())
    mount = start_mount(bucket).path
    before = requests(bucket.gateway)
    for number in range(20):
        (mount / str(number)).write_bytes(b"small")
    assert requests(bucket.gateway) - before <= 41


@pytest.mark.parametrize("size", [10, 3 * MIB])
def test_fsync_commits_and_later_writes_append_only_their_own_bytes(bucket, mount, size):
    parts = [random_bytes(size, seed) for seed in range(3)]
    with open(mount / "file", "wb", buffering=0) as file:
        for count in (1, 2):
            file.write(parts[count - 1])
            os.fsync(file.fileno())
            assert_same(bucket.get("file"), b"".join(parts[:count]))
    written = lambda: sum(  # noqa: E731
        bucket.gateway.metric(f"crowfly_gateway_{path}_bytes_total", direction="in") for path in ("payload", "direct")
    )
    before = written()
    with open(mount / "file", "ab") as file:
        file.write(parts[2])
    assert written() - before == size
    assert_same(bucket.get("file"), b"".join(parts))


def test_closing_a_duplicate_commits_nothing_before_a_write_or_in_a_child(bucket, mount):
    bucket.put("file", b"old")
    with open(mount / "file", "wb", buffering=0) as file:
        os.close(os.dup(file.fileno()))
        assert bucket.get("file") == b"old"
        file.write(b"half")
        subprocess.run(["true"], pass_fds=[file.fileno()], check=True)
        assert bucket.get("file") == b"old"
        os.close(os.dup(file.fileno()))
        assert bucket.get("file") == b"half"
        file.write(b" and half")
    assert bucket.get("file") == b"half and half"


def test_the_shell_s_ways_to_make_files(bucket, mount):
    bucket.put("emptied", b"old")
    script = """
        touch new; test -f new; : > emptied; test ! -s emptied
        touch moved; mv moved here; touch gone; rm gone
        { echo a; /bin/echo b; } > both; echo c >> both; seq 3 | dd of=dd status=none; truncate -s 2 dd
        ls
    """
    assert shell(script, mount).split() == ["both", "dd", "emptied", "here", "new"]
    expected = {"both": b"a\nb\nc\n", "dd": b"1\n", "emptied": b"", "here": b"", "new": b""}
    assert {key: bucket.get(key) for key in bucket.keys()} == expected


def test_the_last_close_of_an_empty_file_reports_its_error(gateway, start_mount):
    bucket = Bucket(new_key(gateway))
    bucket.put("old", b"old")
    set_policy(bucket, statement("Deny", "PutObject", f"{bucket.name}/*", who="*"))
    mount = start_mount(bucket).path
    assert "Permission denied" in shell("! touch new 2>&1", mount)
    with fails(errno.EACCES):
        (mount / "old").write_bytes(b"")
    assert (os.listdir(mount), (mount / "old").read_bytes()) == (["old"], b"old")


def test_a_parent_s_close_commits_nothing_while_its_child_has_yet_to_write(bucket, mount):
    bucket.put("file", b"old")
    with open(mount / "file", "wb") as file:
        child = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=file)
    assert bucket.get("file") == b"old"
    child.communicate(b"new")
    assert bucket.get("file") == b"new"


@pytest.mark.parametrize(
    ("mode", "old", "left"), [("wb", b"old", b"old"), ("wb", None, None), ("ab", b"old", b"oldhalf")]
)
def test_a_killed_writer_leaves_no_half_file_but_keeps_its_appends(bucket, mount, mode, old, left):
    if old:
        bucket.put("file", old)
    source = f"""
import os, threading, time
file = open("file", "{mode}", buffering=0)
writer = threading.Thread(target=file.write, args=[b"half"])
writer.start(); writer.join()
threading.Thread(target=time.sleep, args=[60]).start()
os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", source], cwd=mount).returncode == -signal.SIGKILL
    if left:
        assert (mount / "file").stat().st_size == len(left)
        assert ((mount / "file").read_bytes(), bucket.get("file")) == (left, left)
    else:
        assert (os.listdir(mount), (mount / "file").exists(), bucket.keys()) == ([], False, [])


@pytest.mark.parametrize(("before", "after"), [(b"head ", b""), (b"", b" tail"), (b"", b"")])
def test_a_killed_child_loses_a_shared_file_only_if_nobody_else_writes_it(bucket, mount, before, after):
    bucket.put("file", b"old")
    descriptor = os.open(mount / "file", os.O_WRONLY | os.O_TRUNC)
    os.write(descriptor, before)
    subprocess.run(["sh", "-c", "printf child; kill -9 $$"], stdout=descriptor)
    assert bucket.get("file") == b"old"
    os.write(descriptor, after)
    with nullcontext() if before or after else fails(errno.EIO):
        os.close(descriptor)
    assert bucket.get("file") == (before + b"child" + after if before or after else b"old")


def test_a_writer_reads_what_it_synced_after_another_client_has_replaced_it(bucket, mount):
    data = random_bytes(2 * MIB)
    with open(os.open(mount / "file", os.O_RDWR | os.O_CREAT | os.O_DIRECT), "r+b", 0) as file:
        file.write(data)
        os.fsync(file.fileno())
        bucket.put("file", b"other")
        assert_same(os.pread(file.fileno(), len(data), 0), data)


def test_a_killed_program_keeps_its_redirected_output_and_one_that_exits_its_file(bucket, mount):
    subprocess.run(["sh", "-c", "exec sh -c 'echo said; kill -9 $$' > log"], cwd=mount)
    source = "import os, threading, time; threading.Thread(target=time.sleep, args=[60]).start();"
    source += "os.write(os.open('file', os.O_WRONLY | os.O_CREAT), b'all'); os._exit(3)"
    subprocess.run([sys.executable, "-c", source], cwd=mount)
    assert (bucket.get("log"), bucket.get("file")) == (b"said\n", b"all")


def test_a_writer_that_seeks_back_after_streaming_is_spooled_and_never_shows_a_part(bucket, start_mount):
    sidecar = start_mount(bucket)
    members = {name: random_bytes(5 * MIB, name) for name in "ab"}
    with zipfile.ZipFile(sidecar.path / "a.zip", "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
        wait_until(lambda: sidecar.metric(SPOOLED) > 10 * MIB, "it is spooled")
        assert (bucket.keys(), os.listdir(sidecar.spool)) == ([], [])
    with zipfile.ZipFile(io.BytesIO(bucket.get("a.zip"))) as archive:
        assert all(archive.read(name) == data for name, data in members.items())
    wait_until(lambda: sidecar.metric(SPOOLED) == 0, "the spool is given back")


def test_a_striped_and_encrypted_stream_is_read_back_as_it_grows(start_pool, start_mount):
    bucket = Bucket(start_pool("abc", "--redundancy", "ec:2+1", lease="30s").gateway)
    rule = {"ApplyServerSideEncryptionByDefault": {"SSEAlgorithm": "AES256"}}
    bucket.put_bucket_encryption(ServerSideEncryptionConfiguration={"Rules": [rule]})
    data = random_bytes(39 * MIB)
    with open(os.open(start_mount(bucket).path / "file", os.O_RDWR | os.O_CREAT | os.O_DIRECT), "r+b", 0) as file:
        for start in range(0, len(data), 13 * MIB):
            file.write(data[start : start + 13 * MIB])
            assert_same(os.pread(file.fileno(), 13 * MIB, start), data[start : start + 13 * MIB])
        os.pwrite(file.fileno(), b"head", 0)
    assert_same(bucket.get("file"), b"head" + data[4:])


def test_a_full_spool_is_enospc_and_keeps_the_old_object(bucket, start_mount):
    sidecar = start_mount(bucket, "--spool-size", "2MiB")
    bucket.put("file", b"old")
    descriptor = os.open(sidecar.path / "file", os.O_WRONLY | os.O_TRUNC)
    os.write(descriptor, bytes(4 * MIB))
    with fails(errno.ENOSPC):
        os.pwrite(descriptor, b"head", 0)
    with fails(errno.ENOSPC):
        os.close(descriptor)
    assert (bucket.get("file"), (sidecar.path / "file").read_bytes()) == (b"old", b"old")
    assert "--spool-size" in sidecar.log()


def test_an_edit_in_place_or_by_a_mapping_keeps_the_rest_and_the_metadata(bucket, mount):
    data = bytearray(random_bytes(3 * MIB))
    bucket.put("file", data, ContentType="text/x-kept", Metadata={"a": "b"}, Tagging="c=d")
    with open(mount / "file", "r+b") as file:
        file.seek(MIB)
        file.write(b"edit")
    data[MIB : MIB + 4] = b"edit"
    assert_same(bucket.get("file"), data)
    with open(mount / "file", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        mapped[5:11] = data[5:11] = b"mapped"
    assert_same(bucket.get("file"), data)
    head = bucket.head("file")
    assert (head["ContentType"], head["Metadata"]) == ("text/x-kept", {"a": "b"})
    assert bucket.get_object_tagging(Key="file")["TagSet"] == [{"Key": "c", "Value": "d"}]


@pytest.mark.parametrize(
    ("flags", "old", "number"),
    [
        (os.O_APPEND, b"old", errno.ESTALE),
        (0, b"o", errno.ESTALE),
        (os.O_CREAT | os.O_APPEND, None, errno.ESTALE),
        (os.O_CREAT | os.O_EXCL | os.O_TRUNC, None, errno.EEXIST),
    ],
)
def test_a_conflict_is_an_error_and_keeps_the_other_writer_s_object(bucket, mount, flags, old, number):
    if old:
        bucket.put("file", old)
    descriptor = os.open(mount / "file", os.O_WRONLY | flags)
    os.write(descriptor, b"mine")
    bucket.put("file", b"theirs")
    with fails(number):
        os.close(descriptor)
    assert (bucket.get("file"), (mount / "file").read_bytes()) == (b"theirs", b"theirs")


def test_close_reports_a_quota(bucket, mount):
    admin(bucket.gateway, "set-quota", bucket=bucket.name, quota_bytes=10)
    with fails(errno.EDQUOT):
        (mount / "file").write_bytes(bytes(100))
    assert os.listdir(mount) == []


def test_an_object_with_too_many_pieces_is_rewritten(bucket, mount):
    pieces = [random_bytes(5 * MIB), *[b"x"] * 124]
    with open(mount / "part", "ab", buffering=0) as file:
        for piece in pieces:
            file.write(piece)
            os.fsync(file.fileno())
    # Each copied part brings its 125 pieces.
    upload = Upload(bucket, "short")
    copies = [
        bucket.upload_part_copy(**upload.names, PartNumber=n + 1, CopySource=f"{bucket.name}/part") for n in range(8)
    ]
    upload.complete([{"PartNumber": n + 1, "ETag": copy["CopyPartResult"]["ETag"]} for n, copy in enumerate(copies)])
    bucket.copy_object(Key="long", CopySource=f"{bucket.name}/short")
    before = bucket.gateway.metric("crowfly_gateway_direct_bytes_total", direction="in")
    for name, data in {"short": b"y", "long": random_bytes(2 * MIB)}.items():
        with open(mount / name, "ab") as file:
            file.write(data)
        assert_same(bucket.get(name), b"".join(pieces) * 8 + data)
    assert bucket.gateway.metric("crowfly_gateway_direct_bytes_total", direction="in") - before > 80 * MIB


def test_an_open_log_is_read_here_at_once_and_elsewhere_soon(bucket, mount):
    with ExitStack() as stack:
        files = [
            stack.enter_context(open(mount / name, mode, buffering=0))
            for name, mode in [("checkpoint", "wb"), ("log", "ab"), ("events.out.tfevents.1", "wb")]
        ]
        tail = stack.enter_context(open(mount / "log", "rb"))
        for line in (b"one\n", b"two\n"):
            for file in files:
                file.write(line)
            assert tail.read() == line
        wait_until(lambda: len(bucket.keys()) >= 2, "the logs are committed")
        assert bucket.keys() == ["events.out.tfevents.1", "log"]
        assert bucket.get("log") == b"one\ntwo\n"


def test_a_reader_sees_later_appends_on_its_mount_and_outlasts_one_that_fails(bucket, mount):
    bucket.put("log", b"old\n")
    with open(mount / "log", "rb", buffering=0) as tail:
        assert tail.read() == b"old\n"
        for word in ("one", "two"):
            shell(f"echo {word} >> log", mount)
            assert tail.read() == f"{word}\n".encode()
        admin(bucket.gateway, "set-quota", bucket=bucket.name, quota_bytes=20)
        with fails(errno.EDQUOT), open(mount / "log", "ab") as file:
            file.write(bytes(100))
        os.posix_fadvise(tail.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        assert os.pread(tail.fileno(), 200, 0) == b"old\none\ntwo\n"


def test_an_open_event_file_grows_with_another_machine_s_appends_but_is_not_mixed_with_another(bucket, start_mount):
    here, elsewhere = (start_mount(bucket).path for _ in range(2))
    names = ["replaced.tfevents", "appended.tfevents"]
    for name in names:
        bucket.put(name, b"old")
    with open(here / names[0], "rb", buffering=0) as replaced, open(here / names[1], "rb", buffering=0) as appended:
        assert appended.read() == b"old"
        bucket.put(names[0], b"another run")
        for event in (b"one", random_bytes(2 * MIB)):
            with open(elsewhere / names[1], "ab") as file:
                file.write(event)
            assert_same(wait_until(appended.read, "the reader has the event"), event)
            os.listdir(here)
        assert replaced.read() == b"old"


@pytest.mark.parametrize("size", [100, 3 * MIB])
def test_an_open_file_can_be_renamed_or_removed_or_have_its_folder_renamed(bucket, mount, size):
    data = random_bytes(size)
    bucket.put("final", b"old")
    bucket.put("removed", b"old")
    (mount / "folder").mkdir()
    with ExitStack() as stack:
        files = [stack.enter_context(open(mount / name, "w+b", 0)) for name in ("temporary", "removed", "folder/file")]
        for file in files:
            file.write(data)
        (mount / "temporary").rename(mount / "final")
        (mount / "removed").unlink()
        (mount / "folder").rename(mount / "moved")
        assert_same(bucket.get("final"), data)
        for file in files:
            file.write(b"more")
            assert_same(os.pread(file.fileno(), size + 9, 0), data + b"more")
        assert os.fstat(files[1].fileno()).st_nlink == 0
    assert bucket.keys() == ["final", "moved/", "moved/file"]
    for key in ("final", "moved/file"):
        assert_same(bucket.get(key), data + b"more")


def test_hundreds_of_open_writers_stay_within_the_budget(bucket, start_mount):
    sidecar = start_mount(bucket)
    at_rest = sidecar.peak_memory()
    data = random_bytes(1100 * KIB)
    with ExitStack() as stack:
        files = [stack.enter_context(open(sidecar.path / str(number), "wb", 0)) for number in range(200)]
        for part in (data[: 600 * KIB], data[600 * KIB :]):
            for file in files:
                file.write(part)
    assert len(bucket.keys()) == 200
    for key in ("0", "100", "199"):
        assert_same(bucket.get(key), data)
    if "ASAN_OPTIONS" not in os.environ and "TSAN_OPTIONS" not in os.environ:
        assert sidecar.peak_memory() - at_rest < 96 * MIB


def test_processes_that_append_at_once_lose_no_line(bucket, mount):
    shell("for i in 1 2 3; do for j in $(seq 150); do echo $i.$j >> log; done & done; wait", mount)
    assert sorted(bucket.get("log").decode().split()) == sorted(f"{i}.{j}" for i in (1, 2, 3) for j in range(1, 151))
