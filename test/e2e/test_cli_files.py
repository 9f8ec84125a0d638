"""What the crowfly command does to local files, whatever the keys are."""

import os
import resource
import signal
import stat

import pytest

from harness.command import files_in
from harness.objects import MIB, assert_same, random_bytes
from harness.process import PATIENCE_S


def test_no_key_leads_out_of_the_destination(crowfly, bucket, work):
    outside, inside = work / "outside", work / "inside"
    outside.mkdir()
    inside.mkdir()
    (outside / "kept").write_bytes(b"kept")
    (inside / "folder-link").symlink_to(outside)
    (inside / "file-link").symlink_to(outside / "kept")
    (inside / "dangling").symlink_to(outside / "made")
    os.mkfifo(inside / "pipe")
    refused = ["../outside/a", "x/../../outside/b", f"{outside}/c", "..", "folder-link/d", "file-link", "dangling"]
    refused += ["pipe", "has-bytes/", "n" * 300]
    for name in [*refused, "fine/..file"]:
        assert bucket.request("PUT", f"p/{name}", body=b"new").status == 200

    assert len(crowfly.fails("cp", "-r", bucket.uri("p"), "inside").splitlines()) == len(refused)
    for name in ("..", "file-link", "dangling"):
        crowfly.fails("cp", bucket.uri(f"p/{name}"), "inside")
    assert files_in(work) == {"outside/kept": b"kept", "inside/file-link": b"kept", "inside/fine/..file": b"new"}


def test_a_download_keeps_the_mode_and_the_link_that_were_named(crowfly, bucket, work):
    bucket.put("k", b"new")
    (work / "real").write_bytes(b"old and longer")
    (work / "real").chmod(0o660)
    (work / "link").symlink_to("real")
    crowfly("cp", bucket.uri("k"), "link")
    assert (work / "link").is_symlink()
    assert files_in(work) == {"real": b"new", "link": b"new"}
    assert stat.S_IMODE((work / "real").stat().st_mode) == 0o660


def test_a_failed_download_leaves_the_old_file_and_nothing_else(crowfly, bucket, work):
    (work / "file").write_bytes(b"old")
    assert "NoSuchKey" in crowfly.fails("cp", bucket.uri("absent"), "file")
    assert "no key" in crowfly.fails("cp", "-r", bucket.uri("absent"), "folder")
    bucket.put("k", random_bytes(3 * MIB))
    assert "No such file" in crowfly.fails("cp", bucket.uri("k"), "no-folder/file")

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (MIB, MIB))

    with crowfly.start("cp", bucket.uri("k"), "file", preexec_fn=limit_file_size) as child:
        assert b"File too large" in child.communicate(timeout=PATIENCE_S)[1]
    assert child.returncode == 1
    assert files_in(work) == {"file": b"old"}


def test_pipes_are_read_and_written_as_they_are(crowfly, bucket, work):
    data = random_bytes(3 * MIB)
    os.mkfifo(work / "pipe")
    with crowfly.start("cp", "pipe", bucket.uri("k")) as child:
        (work / "pipe").write_bytes(data)
        assert child.wait(PATIENCE_S) == 0
    with crowfly.start("cp", bucket.uri("k"), "pipe") as child:
        assert_same((work / "pipe").read_bytes(), data)
        assert child.wait(PATIENCE_S) == 0
    assert (work / "pipe").is_fifo()
    assert crowfly.json("cp", bucket.uri("k"), os.devnull)[0]["bytes"] == len(data)


def test_a_reader_that_goes_away_ends_cat_quietly(crowfly, bucket):
    bucket.put("k", random_bytes(3 * MIB))
    with crowfly.start("cat", bucket.uri("k")) as child:
        child.stdout.close()
        assert (child.wait(PATIENCE_S), child.stderr.read()) == (128 + signal.SIGPIPE, b"")


@pytest.mark.parametrize("path", ["auto", "direct"])
def test_what_cannot_be_uploaded_is_named_and_the_rest_goes_on(crowfly, bucket, work, path):
    (work / "file").write_bytes(b"x")
    (work / "link").symlink_to("file")
    (work / "loop").symlink_to(".")
    (work / "dangling").symlink_to("absent")
    (work / os.fsdecode(b"latin-\xe9")).touch()
    os.mkfifo(work / "pipe")
    errors = crowfly.fails("cp", "-r", ".", bucket.uri(), "--path", path)
    assert all(name in errors for name in ("loop", "dangling", "pipe", "latin-\\xe9"))
    assert bucket.keys() == ["file", "link"]
