"""crowfly://: names, listings, errors, and calls on many files."""

import errno
import os
import socket
import threading
import urllib.request

import fsspec
import pytest
from crowfly.fsspec import CrowflyFileSystem
from file_systems import fs, options, top  # noqa: F401
from fsspec.callbacks import Callback

from harness.objects import MIB, random_bytes

# ruff: noqa: F811

ODD = ["a?versionId=1", "a#b", "a%20b", "a+b", " a b ", "a*", "a[1]", "a1", "é\n<&>", "a\\b", "~", "a::b", "{a}"]


def local_files(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_odd_keys_stay_text_in_calls_on_one_file(fs, bucket, top, tmp_path):
    keys = [*ODD, "ends/", "a//b", "/starts", "a/../b", "./c"]
    for key in keys:
        fs.pipe(f"crowfly://{top}/{key}", key.encode())
    assert bucket.keys() == sorted(keys)
    assert fs.find(top) == [f"{top}/{key}" for key in sorted(keys)]
    for key in keys:
        path = f"{top}/{key}"
        assert (fs.cat(path), fs.head(path), fs.size(path)) == (key.encode(), key.encode(), len(key.encode()))
        fs.get(path, tmp_path / "file")
        assert (tmp_path / "file").read_bytes() == key.encode()
        fs.mv(path, f"{top}/moved")
        assert (bucket.get("moved"), len(bucket.keys())) == (key.encode(), len(keys))
        fs.cp_file(f"{top}/moved", path)
        fs.rm([f"{top}/moved", path])
        assert bucket.keys() == sorted(set(keys) - {key})
        fs.put_file(tmp_path / "file", path)


def test_odd_names_survive_calls_on_a_tree(fs, bucket, top, tmp_path):
    files = {f"{name}/{name}": name.encode() for name in ODD}
    fs.pipe({f"{top}/[x]/{name}": data for name, data in files.items()})
    fs.get(f"{top}/[x]", tmp_path / "[y]", recursive=True)
    assert local_files(tmp_path / "[y]") == files
    fs.put(tmp_path / "[y]", f"{top}/*", recursive=True)
    fs.mv(f"{top}/*", f"{top}/z?", recursive=True)
    fs.rm(f"{top}/[x]", recursive=True)
    assert {key: bucket.get(key) for key in bucket.keys()} == {f"z?/{name}": data for name, data in files.items()}


def test_markers_are_directories_and_go_with_them(fs, bucket, top, tmp_path):
    for key in ("d/", "d/empty/", "d/f", "d//g", "d.txt"):
        bucket.put(key, b"" if key.endswith("/") else b"x")
    listed = [(info["name"], info["type"]) for info in fs.ls(f"{top}/d")]
    assert listed == [(f"{top}/d//", "directory"), (f"{top}/d/empty", "directory"), (f"{top}/d/f", "file")]
    assert (fs.ls(f"{top}/d/empty"), fs.isfile(f"{top}/d/"), fs.du(f"{top}/d")) == ([], False, 2)
    assert fs.ls(f"{top}/d.txt", detail=False) == fs.glob(f"{top}/d.*") == [f"{top}/d.txt"]
    fs.get(f"{top}/d", tmp_path / "d", recursive=True)
    assert sorted(os.listdir(tmp_path / "d")) == ["empty", "f", "g"]
    fs.mv(f"{top}/d", f"{top}/e", recursive=True)
    assert bucket.keys() == ["d.txt", "e/", "e//g", "e/empty/", "e/f"]
    fs.rmdir(f"{top}/e/empty")
    bucket.put("e", b"a file of the same name")
    fs.rm(f"{top}/e/", recursive=True)
    assert bucket.keys() == ["d.txt", "e"]


@pytest.mark.parametrize("source", ["d", "d/", "d/**", "*", ["d"]], ids=str)
@pytest.mark.parametrize("key", ["d/../../out", "d/..", "d/e/../../../out", "d//../../out"])
def test_get_writes_nothing_outside_its_destination(fs, bucket, top, tmp_path, source, key):
    bucket.put(key, b"x")
    bucket.put("d/fine", b"x")
    destination = tmp_path / "a/b/c/into"
    sources = [f"{top}/d"] if source == ["d"] else f"{top}/{source}"
    if source == ["d"] and not key.endswith(".."):
        fs.get(sources, destination, recursive=True)
        assert set(local_files(tmp_path)) == {"a/b/c/into/fine", "a/b/c/into/out"}
    else:
        with pytest.raises(ValueError, match="outside"):
            fs.get(sources, destination, recursive=True)
        assert local_files(tmp_path) == {}


@pytest.mark.parametrize(("key", "message"), [("d//f", "both be written"), ("d/e/", "ends in a slash")])
def test_get_refuses_keys_that_local_files_cannot_tell_apart(fs, bucket, top, tmp_path, key, message):
    fs.pipe({f"{top}/d/f": b"1", f"{top}/{key}": b"2"})
    with pytest.raises(ValueError, match=message):
        fs.get(f"{top}/d", tmp_path / "d", recursive=True)
    assert local_files(tmp_path) == {}


def test_a_failed_get_leaves_the_local_file(fs, top, tmp_path):
    (tmp_path / "file").write_bytes(b"old")
    with pytest.raises(FileNotFoundError):
        fs.get_file(f"{top}/missing", tmp_path / "file")
    assert local_files(tmp_path) == {"file": b"old"}


def test_mv_loses_nothing_when_its_two_sides_overlap(fs, bucket, top):
    fs.pipe({f"{top}/d/a": b"a", f"{top}/d/b": b"b"})
    fs.mv(f"{top}/d/a", f"crowfly://{top}/d")
    with pytest.raises(ValueError, match="both a source and a destination"):
        fs.mv([f"{top}/d/a", f"{top}/d/b"], [f"{top}/d/b", f"{top}/d/c"])
    with pytest.raises(FileNotFoundError):
        fs.mv(f"{top}/d", "no-such-bucket/d", recursive=True)
    fs.mv(f"{top}/d", f"{top}/d/inner", recursive=True)
    assert {key: bucket.get(key) for key in bucket.keys()} == {"d/inner/a": b"a", "d/inner/b": b"b"}


def test_an_object_too_large_for_one_copy_keeps_its_bytes_and_attributes(fs, bucket, top, monkeypatch):
    monkeypatch.setattr("crowfly.fsspec._names._LARGEST_COPY_BYTES", 5 * MIB)
    data = random_bytes(10 * MIB + 1)
    fs.pipe(f"{top}/a", data, ContentType="a/b", Tagging="k=v")
    fs.mv(f"{top}/a", f"{top}/b")
    head = bucket.head("b")
    assert (bucket.get("b") == data, head["ETag"][-3:], head["ContentType"], head["TagCount"]) == (
        True,
        '-3"',
        "a/b",
        1,
    )


def test_an_interrupted_put_stops_and_leaves_no_thread(fs, bucket, top, tmp_path):
    (tmp_path / "up").mkdir()
    for number in range(400):
        (tmp_path / "up" / str(number)).write_bytes(b"x")

    class Interrupting(Callback):
        def relative_update(self, inc=1):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fs.put(tmp_path / "up", top, recursive=True, callback=Interrupting())
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("crowfly-fsspec")]
    assert 0 < len(bucket.keys()) <= 256


def test_plain_s3_serves_the_same_calls(options, gateway, top):
    fs, data = CrowflyFileSystem(**options | {"path": "gateway"}), random_bytes(9 * MIB)
    before = gateway.payload_bytes()
    fs.pipe({f"{top}/a": data, f"{top}/b": b"b"})
    with fs.open(f"{top}/b", "a") as file:
        file.write("c")
    found = fs.cat([f"{top}/{name}" for name in ("a", "absent", "b")], on_error="omit")
    assert found == {f"{top}/a": data, f"{top}/b": b"bc"}
    assert fs.cat_ranges([f"{top}/a"] * 2, [-3, 5], [None, 5]) == [data[-3:], b""]
    assert gateway.payload_bytes() - before >= 2 * len(data)


def test_many_files_move_direct_with_few_requests(fs, gateway, bucket, top, tmp_path):
    files = {f"{number % 3}/{number}": random_bytes(3000, number) for number in range(60)}
    files["large"] = random_bytes(9 * MIB)
    for name, data in files.items():
        (tmp_path / "up" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "up" / name).write_bytes(data)
    progress = Callback()
    fs.put(tmp_path / "up", f"{top}/d", recursive=True, callback=progress)
    assert progress.value == progress.size == 61
    payload, requests = gateway.payload_bytes(), gateway.metric("crowfly_gateway_requests_total")
    fs.get(f"{top}/d", tmp_path / "down", recursive=True)
    assert local_files(tmp_path / "down") == files
    assert fs.cat(f"{top}/d/**") == {f"{top}/d/{name}": data for name, data in files.items()}
    assert gateway.payload_bytes() == payload
    assert 0 < gateway.metric("crowfly_gateway_requests_total") - requests < 30


def test_listings_and_removals_pass_a_page(fs, bucket, top):
    paths = sorted(f"{top}/d/{number}" for number in range(1003))
    fs.pipe(dict.fromkeys(paths, b""))
    assert fs.ls(f"{top}/d", detail=False) == fs.find(top) == list(fs.cat(paths)) == paths
    requests = bucket.gateway.metric("crowfly_gateway_requests_total")
    assert fs.cat([f"{path}-absent" for path in paths], on_error="omit") == {}
    assert bucket.gateway.metric("crowfly_gateway_requests_total") - requests == 2
    fs.rm(f"{top}/**", recursive=True)
    assert bucket.keys() == []


def test_cat_reports_each_missing_file_as_asked(fs, top):
    fs.pipe({f"{top}/b": b"b", f"{top}/d": b"d"})
    paths = [f"{top}/{name}" for name in "abcde"] + ["no-such-bucket/a", top]
    assert fs.cat(paths, on_error="omit") == {f"{top}/b": b"b", f"{top}/d": b"d"}
    errors = {
        path: type(result) for path, result in fs.cat(paths, on_error="return").items() if type(result) is not bytes
    }
    assert errors == dict.fromkeys(paths[0:5:2] + paths[5:6], FileNotFoundError) | {top: IsADirectoryError}
    with pytest.raises(FileNotFoundError, match=f"{top}/a"):
        fs.cat(paths[:5])


def test_ranges_are_slices(fs, top):
    data = random_bytes(100)
    fs.pipe({f"{top}/a": data, f"{top}/b": data[::-1]})
    edges = [None, 0, 7, 100, 999, -3, -999]
    starts, ends = zip(*[(start, end) for start in edges for end in edges], strict=True)
    expected = [data[start:end] for start, end in zip(starts, ends, strict=True)]
    assert fs.cat_ranges([f"{top}/a"] * len(starts), list(starts), list(ends)) == expected
    assert [fs.cat_file(f"{top}/a", start, end) for start, end in zip(starts, ends, strict=True)] == expected
    first, missing, last = fs.cat_ranges([f"{top}/b", f"{top}/missing", f"{top}/a"], 0, 2)
    assert (first, type(missing), last) == (data[:-3:-1], FileNotFoundError, data[:2])
    with pytest.raises(FileNotFoundError):
        fs.cat_ranges([f"{top}/a", f"{top}/missing"], 0, 2, on_error="raise")


def test_another_clients_changes_show_at_once(fs, bucket, top):
    assert (fs.ls(top), fs.exists(f"{top}/d")) == ([], False)
    bucket.put("d/f", b"x")
    assert (fs.ls(top, detail=False), fs.size(f"{top}/d/f")) == ([f"{top}/d"], 1)
    bucket.delete_object(Key="d/f")
    assert (fs.glob(f"{top}/*/*"), fs.exists(f"{top}/d")) == ([], False)


def test_only_mkdir_makes_a_bucket_and_only_its_name_removes_it(fs, top, options):
    name = f"{top}-new"
    with pytest.raises(FileNotFoundError, match="mkdir"):
        fsspec.open(f"crowfly://{name}/file", "wb", **options)
    fs.mkdir(name)
    fs.touch(f"{name}/d/file")
    assert name in fs.ls("", detail=False)
    for call, number in [(fs.mkdir, errno.EEXIST), (fs.rmdir, errno.ENOTEMPTY), (fs.rm, errno.EISDIR)]:
        with pytest.raises(OSError) as caught:
            call(name)
        assert caught.value.errno == number
    with pytest.raises(ValueError, match="every bucket"):
        fs.rm("crowfly://", recursive=True)
    fs.rm(name, recursive=True)
    assert not fs.exists(name)


CALLS = {
    "info": lambda fs, path: fs.info(path),
    "ls": lambda fs, path: fs.ls(path),
    "open": lambda fs, path: fs.open(path),
    "cat": lambda fs, path: fs.cat(path),
    "cat-many": lambda fs, path: fs.cat([path]),
    "copy": lambda fs, path: fs.copy(path, f"{path}2"),
    "rm": lambda fs, path: fs.rm(path),
}
QUESTIONS = {"exists": lambda fs, path: fs.exists(path), "glob": lambda fs, path: fs.glob(f"{path}*")}


@pytest.mark.parametrize("call", CALLS)
def test_a_missing_key_or_bucket_is_file_not_found(fs, top, call):
    for path in (f"{top}/missing", "no-such-bucket/key"):
        with pytest.raises(FileNotFoundError):
            CALLS[call](fs, path)


@pytest.mark.parametrize("credentials", [{"secret": "wrong"}, {"anon": True}], ids=["wrong", "anonymous"])
def test_a_refusal_is_a_permission_error_and_never_an_empty_answer(options, top, credentials):
    fs = CrowflyFileSystem(**options | credentials | {"path": "auto"})
    for call in (*CALLS.values(), *QUESTIONS.values(), lambda fs, path: fs.pipe(path, b"x")):
        with pytest.raises(PermissionError):
            call(fs, f"{top}/key")


def test_a_lost_endpoint_is_a_connection_error_and_never_an_empty_answer(options):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        lost = {"endpoint_url": f"http://127.0.0.1:{unheard.getsockname()[1]}"}
        fs = CrowflyFileSystem(**options | lost, config_kwargs={"retries": {"total_max_attempts": 1}})
        for call in (CALLS["open"], CALLS["ls"], *QUESTIONS.values()):
            with pytest.raises(ConnectionError):
                call(fs, "bucket/key")


def test_fsspecs_own_layers_work_on_top(fs, bucket, top, options, tmp_path):
    mapper = fs.get_mapper(f"crowfly://{top}/map/")
    mapper.setitems({"a/0": b"0", "a/1": b"1"})
    del mapper["a/1"]
    assert (dict(mapper), mapper.get("b")) == ({"a/0": b"0"}, None)
    for layer in ("simplecache", "filecache", "blockcache"):
        cache = {layer: {"cache_storage": str(tmp_path / layer)}}
        with fsspec.open(f"{layer}::crowfly://{top}/map/a/0", crowfly=options, **cache) as file:
            assert file.read() == b"0"
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(fs.sign(f"{top}/map/a/0")) as reply:
        assert reply.read() == b"0"
    assert fs.modified(f"{top}/map/a/0") == bucket.head("map/a/0")["LastModified"]
