"""crowfly://: open files, and when they are stored."""

import errno
import gc
import gzip
import io
import multiprocessing
import pickle
from contextlib import ExitStack, closing

import boto3
import crowfly
import fsspec
import pytest
from crowfly.fsspec import CrowflyFileSystem
from file_systems import fs, options, top  # noqa: F401

from harness.objects import MIB, Bucket, assert_same, random_bytes
from harness.tenants import new_key, new_tenant, usage

# ruff: noqa: F811

DATA = random_bytes(9 * MIB + 5)

WAYS_TO_WRITE = {
    "binary": lambda fs, url, options: fs.open(url, "wb"),
    "append": lambda fs, url, options: fs.open(url, "ab"),
    "text": lambda fs, url, options: fs.open(url, "w"),
    "gzip": lambda fs, url, options: fs.open(url, "wb", compression="gzip"),
    "gzip-text": lambda fs, url, options: fs.open(url, "wt", compression="gzip"),
    "own-text-wrapper": lambda fs, url, options: io.TextIOWrapper(fs.open(url, "wb")),
    "own-buffer": lambda fs, url, options: io.BufferedWriter(fs.open(url, "wb")),
    "closing": lambda fs, url, options: closing(fs.open(url, "wb")),
    "fsspec-binary": lambda fs, url, options: fsspec.open(url, "wb", **options),
    "fsspec-text": lambda fs, url, options: fsspec.open(url, "w", **options),
    "fsspec-gzip-text": lambda fs, url, options: fsspec.open(url, "wt", compression="gzip", **options),
}


@pytest.fixture(params=WAYS_TO_WRITE)
def opener(request, fs, top, options):
    return lambda: WAYS_TO_WRITE[request.param](fs, f"crowfly://{top}/file", options)


def write_to(file):
    file.write("new" if isinstance(file, io.TextIOBase) else b"new")


def content(bucket):
    data = bucket.get("file")
    return gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data


def test_a_clean_with_stores_the_file_even_while_an_exception_is_handled(bucket, opener):
    class Reporter:
        def __enter__(self):
            pass

        def __exit__(self, *details):
            with opener() as file:
                write_to(file)
                assert bucket.keys() == []
            return True

    with Reporter():
        raise KeyError
    assert content(bucket) == b"new"


@pytest.mark.parametrize("error", [KeyError, KeyboardInterrupt])
def test_a_with_that_fails_leaves_the_old_object(bucket, opener, error):
    bucket.put("file", b"old")
    with pytest.raises(error), opener() as file:
        write_to(file)
        raise error
    with pytest.raises(error), ExitStack() as stack:
        write_to(stack.enter_context(opener()))
        raise error
    del file
    gc.collect()
    assert content(bucket) == b"old"


@pytest.mark.parametrize("in_a_cycle", [False, True])
def test_a_file_that_is_collected_is_not_stored_and_says_so(bucket, opener, caplog, in_a_cycle):
    holder = [opener().__enter__()]
    write_to(holder[0])
    if in_a_cycle:
        holder.append(holder)
    del holder
    gc.collect()
    assert bucket.keys() == []
    assert "file was not stored" in caplog.text


def test_a_close_during_an_exception_stores_nothing_and_says_so(fs, bucket, top, caplog):
    file = fs.open(f"{top}/file", "w")
    with pytest.raises(KeyError):
        try:
            file.write("half")
            raise KeyError
        finally:
            file.close()
    assert bucket.keys() == []
    assert "file was not stored: it was closed during KeyError" in caplog.text


def test_a_large_file_goes_direct_both_ways(fs, gateway, bucket, top):
    before = gateway.payload_bytes()
    with fs.open(f"{top}/file", "wb", ContentType="a/b", Metadata={"k": "v"}) as file:
        assert (file.write(DATA[:7]), file.write(memoryview(DATA)[7:]), file.tell()) == (7, len(DATA) - 7, len(DATA))
    with fs.open(f"{top}/file") as file:
        assert_same(file.read(), DATA)
    assert gateway.payload_bytes() == before
    assert (bucket.head("file")["ContentType"], bucket.head("file")["Metadata"]) == ("a/b", {"k": "v"})


@pytest.mark.parametrize("cache", [{}, {"cache_type": "readahead"}, {"cache_type": "blockcache"}], ids=str)
def test_a_reader_behaves_as_a_local_file_and_keeps_its_version(fs, bucket, top, cache):
    data = b"one\r\ntwo\n" + DATA[:2000]
    bucket.put("file", data)

    def tour(file):
        buffer = bytearray(3)
        yield from (file.readline(), file.read(2), file.readline(1), file.readinto(buffer), buffer, file.tell())
        yield from (file.seek(-5, 2), file.read(99), file.read(1), file.seek(9999), file.read(), file.readline())
        yield from (file.seek(0), next(file), file.readlines(), file.seek(0), file.read(0), file.read())

    with fs.open(f"{top}/file", block_size=512, **cache) as file:
        bucket.put("file", b"another")
        assert list(tour(file)) == list(tour(io.BytesIO(data)))
    with pytest.raises(ValueError):
        file.read(1)


def test_text_follows_its_encoding_and_newlines(fs, bucket, top):
    bucket.put("file", "\ufeffé\r\nb".encode())
    assert fs.read_text(f"{top}/file", encoding="utf-8-sig") == "é\nb"
    fs.write_text(f"{top}/file", "é\n", encoding="latin-1", newline="\r\n")
    assert content(bucket) == b"\xe9\r\n"
    with pytest.raises(LookupError):
        fs.open(f"{top}/file", "w", encoding="no such")
    with pytest.raises(ValueError, match="r\\+"):
        fs.open(f"{top}/file", "r+b")
    gc.collect()
    assert content(bucket) == b"\xe9\r\n"


def test_append_keeps_bytes_attributes_and_tags(fs, bucket, top):
    bucket.put("file", DATA, ContentType="a/b", Metadata={"k": "v"}, Tagging="a%20b=c%2Bd")
    with fs.open(f"{top}/file", "a") as file:
        file.write("end")
    assert_same(content(bucket), DATA + b"end")
    assert (bucket.head("file")["ContentType"], bucket.head("file")["Metadata"]) == ("a/b", {"k": "v"})
    assert bucket.get_object_tagging(Key="file")["TagSet"] == [{"Key": "a b", "Value": "c+d"}]


@pytest.mark.parametrize(
    ("mode", "exists", "number"), [("xb", False, errno.EEXIST), ("ab", False, errno.ESTALE), ("ab", True, errno.ESTALE)]
)
def test_a_writer_that_loses_a_race_fails_and_overwrites_nothing(fs, bucket, top, mode, exists, number):
    if exists:
        bucket.put("file", b"old")
    with pytest.raises(OSError) as caught, fs.open(f"{top}/file", mode) as file:
        file.write(b"loser")
        bucket.put("file", b"winner")
    assert (caught.value.errno, content(bucket)) == (number, b"winner")


@pytest.mark.parametrize("fails", [False, True])
def test_a_transaction_stores_its_files_at_its_end_or_none(fs, bucket, top, tmp_path, fails):
    (tmp_path / "local").write_bytes(b"local")
    with ExitStack() as stack:
        if fails:
            stack.enter_context(pytest.raises(KeyError))
        with fs.transaction:
            fs.write_text(f"{top}/a", "a", compression="gzip")
            fs.pipe({f"{top}/b": DATA, f"{top}/c": b""})
            fs.put(tmp_path / "local", f"{top}/d")
            with pytest.raises(IndexError), fs.open(f"{top}/broken", "wb"):
                raise IndexError
            gc.collect()
            assert bucket.keys() == []
            if fails:
                raise KeyError
    fs.touch(f"{top}/later")
    assert bucket.keys() == (["later"] if fails else ["a", "b", "c", "d", "later"])


def test_a_deferred_file_must_be_closed_before_its_commit(fs, bucket, top):
    with pytest.raises(ValueError, match="still open"), fs.transaction:
        fs.pipe(f"{top}/finished", b"whole")
        fs.open(f"{top}/unfinished", "wb").write(b"half")
    with fs.open(f"{top}/file", "wb", autocommit=False) as file:
        file.write(b"whole")
    assert bucket.keys() == []
    file.commit()
    fs.touch(f"{top}/later")
    assert bucket.keys() == ["file", "later"]


def test_an_old_version_is_read_by_its_id(fs, bucket, top):
    bucket.put_bucket_versioning(VersioningConfiguration={"Status": "Enabled"})
    version = bucket.put("file", b"old")["VersionId"]
    bucket.put("file", b"new")
    with fs.open(f"{top}/file", version_id=version) as file:
        assert (file.read(), fs.cat(f"{top}/file", version_id=version)) == (b"old", b"old")
    with pytest.raises(TypeError, match="VersionId"):
        fs.cat_file(f"{top}/file", VersionId=version)


def test_a_pickled_reader_resumes_the_same_version_or_fails(fs, bucket, top):
    bucket.put("file", b"abcdef")
    with fs.open(f"{top}/file") as file:
        file.read(2)
        saved = pickle.dumps(file)
    assert pickle.loads(saved).read() == b"cdef"
    bucket.put("file", b"ABCDEF")
    with pytest.raises(OSError) as caught:
        pickle.loads(saved)
    assert caught.value.errno == errno.ESTALE


def test_a_forked_child_uses_the_file_system_and_leaves_the_parents_files_alone(fs, bucket, top):
    fs.pipe({f"{top}/a": DATA, f"{top}/b": b"b"})

    def child():
        assert fs.cat([f"{top}/a", f"{top}/b"]) == {f"{top}/a": DATA, f"{top}/b": b"b"}
        fs.pipe({f"{top}/c": b"c", f"{top}/d": b"d"})

    with fs.open(f"{top}/file", "wb") as file:
        file.write(DATA)
        process = multiprocessing.get_context("fork").Process(target=child)
        process.start()
        process.join()
    assert (process.exitcode, bucket.keys()) == (0, ["a", "b", "c", "d", "file"])
    assert_same(content(bucket), DATA)


@pytest.mark.parametrize("spelling", ["boto3", "client_kwargs", "profile", "session", "client"])
def test_each_spelling_of_the_options_connects_and_pickles(gateway, bucket, top, tmp_path, monkeypatch, spelling):
    keys = {"aws_access_key_id": gateway.access_key, "aws_secret_access_key": gateway.secret_key}
    endpoint = {"endpoint_url": gateway.url}
    (tmp_path / "keys").write_text("[lab]\n" + "".join(f"{name}={value}\n" for name, value in keys.items()))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "keys"))
    options = {
        "boto3": lambda: keys | endpoint | {"consistency": "cached"},
        "client_kwargs": lambda: {"client_kwargs": keys | endpoint, "config_kwargs": {"read_timeout": 77}},
        "profile": lambda: endpoint | {"profile": "lab", "token": None, "anon": False},
        "session": lambda: endpoint | {"session": boto3.Session(**keys)},
        "client": lambda: {"client": crowfly.client("s3", **keys, **endpoint)},
    }[spelling]()
    bucket.put("file", b"data")
    saved = pickle.dumps(CrowflyFileSystem(**options))
    CrowflyFileSystem.clear_instance_cache()
    copy = pickle.loads(saved)
    assert copy.cat(f"crowfly://{top}/file") == b"data"
    assert copy.client.meta.config.read_timeout == (77 if spelling == "client_kwargs" else 60)


def test_options_that_cannot_be_honoured_are_refused(fs, gateway, options):
    for wrong, message in [
        (options | {"endpoint": "x"}, "endpoint"),
        (options | {"aws_access_key_id": "another"}, "aws_access_key_id twice"),
        ({"client": fs.client, "key": "another"}, "cannot be combined with key"),
        ({"client": gateway.s3}, "crowfly.client"),
    ]:
        with pytest.raises(TypeError, match=message):
            CrowflyFileSystem(**wrong)


def test_open_files_and_overwrites_need_no_more_quota_than_their_bytes(gateway, options):
    tenant = new_tenant(gateway, quota_bytes=100 * MIB)
    key = new_key(gateway, tenant, direct="write")
    fs, top = CrowflyFileSystem(**options | {"key": key.access_key, "secret": key.secret_key}), Bucket(key).name
    with ExitStack() as files:
        for number in range(8):
            files.enter_context(fs.open(f"{top}/{number}", "wb")).write(DATA[: 2 * MIB])
    for _ in range(2):
        with fs.open(f"{top}/large", "wb") as file:
            file.write(bytes(60 * MIB))
    assert usage(gateway, tenant) == (76 * MIB, 9)
