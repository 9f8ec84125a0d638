"""upload_file, download_file and their fileobj forms through the drop-in client, compared with boto3's."""

import io
import os
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest
from boto3.exceptions import S3UploadFailedError
from boto3.s3.transfer import TransferConfig
from botocore.exceptions import ClientError
from comparing import Pair, comparable, crossing, fallbacks
from test_get_object import ATTRIBUTES
from test_put_object import OF_THE_PATH, Unseekable, at

from harness.objects import MIB, checksum, etag_of, random_bytes
from harness.versions import set_versioning

DATA = random_bytes(9 * MIB + 1)  # boto3 moves this in two parts.


@pytest.fixture
def pair(gateway):
    return Pair(gateway)


@pytest.fixture
def file(work):
    (work / "file").write_bytes(DATA)
    return work / "file"


def counted(transfer):
    """Its outcome includes the sum of the Callback's increments."""

    def call(s3):
        increments = []
        return transfer(s3, increments.append), sum(increments)

    return call


def failing_at(total):
    increments = []

    def callback(increment):
        increments.append(increment)
        if sum(increments) >= total:
            raise ZeroDivisionError

    return callback


class Pipe:
    """Keeps what it is given, and cannot seek."""

    def __init__(self):
        self.chunks = []
        self.write = self.chunks.append


def test_files_go_up_and_come_down(either_gateway, file):
    pair, copy = Pair(either_gateway), file.with_name("copy")

    def upload(s3, callback):
        return s3.upload_file(file, pair.bucket.name, "k", ATTRIBUTES, callback), pair.bucket.head("k")

    def download(s3, callback):
        copy.write_bytes(b"to be replaced")
        result = s3.download_file(pair.bucket.name, "k", str(copy), Callback=callback)
        return result, copy.read_bytes(), copy.stat().st_mode, sorted(os.listdir(file.parent))

    assert pair.direct(counted(upload), OF_THE_PATH)[1] == len(DATA)
    (_, found, _, names), total = pair.direct(counted(download))
    assert (found, names, total) == (comparable(DATA), ["copy", "file"], len(DATA))


def test_file_objects_go_up_and_come_down(either_gateway):
    pair = Pair(either_gateway)

    def upload(s3, callback):
        source = at(3, io.BytesIO(DATA))
        return s3.upload_fileobj(source, **pair.names, Callback=callback), source.tell(), source.closed

    def download_over_old_bytes(s3, callback):
        target = at(2, io.BytesIO(b"old"))
        return s3.download_fileobj(**pair.names, Fileobj=target, Callback=callback), target.getvalue()

    def download_to_a_pipe(s3, callback):
        pipe = Pipe()
        s3.download_fileobj(**pair.names, Fileobj=pipe, Callback=callback, Config=TransferConfig(io_chunksize=100_000))
        return b"".join(pipe.chunks), max(map(len, pipe.chunks)), {type(chunk) for chunk in pipe.chunks}

    assert pair.direct(counted(upload))[1] == len(DATA) - 3
    assert pair.direct(counted(download_over_old_bytes)) == [[None, comparable(DATA[3:])], len(DATA) - 3]
    assert pair.direct(counted(download_to_a_pipe))[0][0] == comparable(DATA[3:])

    with crossing(either_gateway, 0):
        streaming = counted(lambda s3, callback: s3.upload_fileobj(Unseekable(DATA), **pair.names, Callback=callback))
        assert streaming(pair.ours) == (None, len(DATA))
    assert comparable(pair.bucket.get("k")) == comparable(DATA)


@pytest.mark.parametrize("data", [b"", b"small"], ids=["empty", "small"])
def test_small_files(pair, file, data):
    file.write_bytes(data)

    def upload(s3, callback):
        return s3.upload_file(file, **pair.names, Callback=callback), pair.bucket.head("k", ChecksumMode="ENABLED")

    def download(s3, callback):
        file.unlink()
        return s3.download_file(**pair.names, Filename=file, Callback=callback), file.read_bytes()

    assert pair.plain(counted(upload), ignoring=("LastModified", "last-modified"))[0][1]["ETag"] == etag_of(data)
    assert pair.direct(counted(download)) == [[None, data], len(data)]


def test_a_version_is_downloaded_into_a_named_pipe(pair, work):
    set_versioning(pair.bucket, "Enabled")
    version = {"VersionId": pair.bucket.put("k", DATA)["VersionId"]}
    pair.bucket.put("k", b"newer")
    os.mkfifo(work / "pipe")

    def download(s3):
        with ThreadPoolExecutor(1) as pool:
            read = pool.submit((work / "pipe").read_bytes)
            s3.download_file(**pair.names, Filename=work / "pipe", ExtraArgs=version)
            return read.result(), (work / "pipe").is_fifo()

    assert pair.direct(download) == [comparable(DATA), True]


def test_errors(pair, file):
    bucket, small = pair.bucket.name, file.with_name("small")
    small.write_bytes(DATA[: 2 * MIB])  # In one PUT, so that boto3's error names that operation too.
    pair.bucket.put("k", b"")
    for call, kind in [
        (lambda s3: s3.download_file(bucket, "absent", file), ClientError),
        (lambda s3: s3.download_fileobj("no-such-bucket", "k", io.BytesIO()), ClientError),
        (lambda s3: s3.download_file(bucket, "k", file.with_name("no") / "folder"), FileNotFoundError),
        (lambda s3: s3.download_file(bucket, "k", file.parent), IsADirectoryError),
        (lambda s3: s3.download_file(bucket, "k", b"bytes"), ValueError),
        (lambda s3: s3.download_file(bucket, "k", file, {"Range": "bytes=0-1"}), ValueError),
        (lambda s3: s3.download_fileobj(bucket, "k", "no file"), ValueError),
        (lambda s3: s3.upload_file(small, "no-such-bucket", "k"), S3UploadFailedError),
        (lambda s3: s3.upload_fileobj(io.BytesIO(small.read_bytes()), "no-such-bucket", "k"), ClientError),
        (lambda s3: s3.upload_file(file.with_name("absent"), bucket, "k"), FileNotFoundError),
        (lambda s3: s3.upload_file(3, bucket, "k"), ValueError),
        (lambda s3: s3.upload_file(file, bucket, "k", {"Unknown": 1}), ValueError),
        (lambda s3: s3.upload_fileobj(b"no file", bucket, "k"), ValueError),
    ]:
        assert issubclass(pair.direct(call, ["HTTPHeaders"])[0], kind)
    assert "(404) when calling the HeadObject" in pair.direct(lambda s3: s3.download_file(bucket, "absent", file))[1]
    assert (sorted(os.listdir(file.parent)), comparable(file.read_bytes())) == (["file", "small"], comparable(DATA))


@pytest.mark.parametrize("size", [10, len(DATA)])
def test_after_an_exception_from_the_last_callback_nothing_has_changed(pair, file, size):
    file.write_bytes(DATA[:size])
    pair.bucket.put("k", DATA[-size:][::-1])
    with pytest.raises(ZeroDivisionError):
        pair.ours.upload_file(file, **pair.names, Callback=failing_at(size))
    with pytest.raises(ZeroDivisionError):
        pair.ours.download_file(**pair.names, Filename=file, Callback=failing_at(size))
    assert comparable([pair.bucket.get("k"), file.read_bytes()]) == comparable([DATA[-size:][::-1], DATA[:size]])
    assert os.listdir(file.parent) == ["file"]


def config_of_a_later_boto3():
    config = TransferConfig()
    config.something_new = 1
    return config


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("ChecksumAlgorithm", {"ExtraArgs": {"ChecksumAlgorithm": "SHA256"}}),
        ("ChecksumCRC32", {"ExtraArgs": {"ChecksumCRC32": checksum("CRC32", DATA)}}),
        ("MpuObjectSize", {"ExtraArgs": {"MpuObjectSize": len(DATA)}}),
        ("max_bandwidth", {"Config": TransferConfig(max_bandwidth=10**10)}),
        ("something_new", {"Config": config_of_a_later_boto3()}),
    ],
)
def test_an_upload_that_it_cannot_honour_is_wholly_boto3s(pair, file, name, options):
    def upload(s3, callback):
        s3.upload_file(file, **pair.names, Callback=callback, **options)
        return pair.bucket.head("k", ChecksumMode="ENABLED")

    head, total = pair.plain(counted(upload), f"argument:{name}", ignoring=("LastModified", "last-modified"))
    assert head["ETag"].endswith('-2"')
    assert total == pair.ours.stats()["gateway_write_bytes"] == len(DATA)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("RequestPayer", {"ExtraArgs": {"RequestPayer": "requester"}}),
        ("max_bandwidth", {"Config": TransferConfig(max_bandwidth=10**10)}),
    ],
)
def test_a_download_that_it_cannot_honour_is_wholly_boto3s(pair, name, options):
    pair.bucket.put("k", DATA)

    def download(s3):
        target = io.BytesIO()
        s3.download_fileobj(**pair.names, Fileobj=target, **options)
        return target.getvalue()

    assert pair.plain(download, f"argument:{name}") == comparable(DATA)
    assert pair.ours.stats()["gateway_read_bytes"] == len(DATA)


def test_a_large_file_is_not_held_in_memory(pair, file):
    os.truncate(file, 96 * MIB)
    tracemalloc.start()
    try:
        pair.ours.upload_file(file, **pair.names, Config=TransferConfig(use_threads=False, max_concurrency=2))
        pair.ours.download_file(**pair.names, Filename=file)
        assert tracemalloc.get_traced_memory()[1] < 48 * MIB
    finally:
        tracemalloc.stop()
    assert (file.stat().st_size, fallbacks(pair.ours)) == (96 * MIB, {})
    pair.bucket.delete_object(Key="k")
