"""The digest of the weights that a process has loaded."""

import json
import os
import shutil
import time
from pathlib import Path

import pytest
from crowfly.kv import UnknownWeightsError, _weights, weights_digest

from harness.process import wait_until


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(_weights, "_SLICE_BYTES", 1 << 20)
    folder = tmp_path / "models/one"
    (folder / "shards").mkdir(parents=True)
    (folder / "config.json").write_text("{}")
    (folder / "model.safetensors").write_bytes(bytes(3 << 20))
    (folder / "shards/extra.safetensors").write_bytes(b"1")
    (folder / "model.index.json").write_text(json.dumps({"weight_map": {"w": "shards/extra.safetensors"}}))
    return folder


@pytest.fixture
def restart(monkeypatch, tmp_path):
    """As if this process started now."""

    def now():
        started, clock = time.time(), tmp_path / "clock"
        monkeypatch.setattr(_weights, "_process_start", lambda: started)
        # The file system's clock is coarser.
        wait_until(lambda: clock.touch() or clock.stat().st_ctime > started, "files get later times")

    return now


def change_a_byte(file, offset=0):
    times = file.stat()
    with file.open("r+b") as opened:
        opened.seek(offset)
        opened.write(b"\xff")
    os.utime(file, ns=(times.st_atime_ns, times.st_mtime_ns))


def test_it_follows_every_byte_but_not_the_place(model, restart):
    copy = shutil.copytree(model, model.with_name("two"))
    (copy / "README.md").write_text("Not part of the model")
    restart()
    digests = {weights_digest(model), weights_digest(copy)}
    assert len(digests) == 1
    for name, offset in (("model.safetensors", (5 << 19) + 1), ("shards/extra.safetensors", 0), ("config.json", 0)):
        change_a_byte(model / name, offset)
        restart()
        digests.add(weights_digest(model))
    assert len(digests) == 4


def test_the_files_are_read_once_if_there_is_somewhere_to_note_the_digest(model, restart, monkeypatch):
    restart()
    first = weights_digest(model)
    with monkeypatch.context() as patch:
        patch.setattr(_weights, "_hash_files", lambda files: pytest.fail("it read the files again"))
        assert weights_digest(model) == first
    monkeypatch.setenv("XDG_CACHE_HOME", os.devnull)
    assert weights_digest(model) == first


@pytest.mark.parametrize("change", ["written", "renamed over", "deleted", "folder moved", "parent moved", "link moved"])
def test_weights_that_changed_after_the_start_are_unknown(model, restart, tmp_path, change):
    others = shutil.copytree(model.parent, tmp_path / "others")
    (link := tmp_path / "current").symlink_to(model)
    (next_link := tmp_path / "next").symlink_to(others / "one")
    restart()
    (model.parent / "unrelated").touch()
    weights_digest(link)
    match change:
        case "written":
            change_a_byte(model / "model.safetensors")
        case "renamed over":
            (others / "one/model.safetensors").replace(model / "model.safetensors")
        case "deleted":
            (model / "config.json").unlink()
        case "folder moved":
            model.rename(tmp_path / "old")
            (others / "one").rename(model)
        case "parent moved":
            model.parent.rename(tmp_path / "old")
            others.rename(model.parent)
        case "link moved":
            next_link.replace(link)
    with pytest.raises(UnknownWeightsError, match="has changed since this process started"):
        weights_digest(link)


def test_a_containers_first_write_near_the_model_is_no_change(model, restart, tmp_path):
    image = tmp_path / "image"
    baked_in = shutil.copytree(model, image / "home/model")
    os.utime(image, (0, 0))
    restart()
    os.utime(image / "home", (0, 0))  # As overlayfs leaves a folder that it has copied up.
    assert weights_digest(baked_in) == weights_digest(model)


def test_a_folder_without_weights_says_nothing_about_them(model, restart):
    for name in ("model.safetensors", "model.index.json"):
        (model / name).unlink()
    restart()
    with pytest.raises(UnknownWeightsError, match="holds no weights"):
        weights_digest(model)
    with pytest.raises(UnknownWeightsError, match="cannot be read"):
        weights_digest(model / "absent")


def test_a_real_process_knows_when_it_started(model, run_python, gateway):
    source = """
        import pathlib, sys
        from crowfly.kv import UnknownWeightsError, weights_digest

        print(len(weights_digest(sys.argv[1])))
        pathlib.Path(sys.argv[1], "config.json").write_text("[]")
        try:
            weights_digest(sys.argv[1])
        except UnknownWeightsError as error:
            print(error)
    """
    changed = Path(model, "config.json")
    assert run_python(gateway, source, model) == f"32\n{changed} has changed since this process started\n"
