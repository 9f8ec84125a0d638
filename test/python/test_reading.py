"""get_into, get_ranges and readers, on the direct path and through boto3."""

import array
import io
import mmap
import random
import tarfile
import tracemalloc
import zipfile

import crowfly
import numpy as np
import pytest

from harness.objects import KIB, MIB, Bucket, assert_same, random_bytes, refused

DATA = random_bytes(3 * MIB + 8 * 777)


@pytest.fixture(params=["direct", "gateway"])
def s3(request, connect, gateway):
    return connect(gateway, path=request.param)


@pytest.fixture
def name(bucket):
    bucket.put("key", DATA)
    return {"Bucket": bucket.name, "Key": "key"}


@pytest.mark.parametrize(
    "make",
    [
        bytearray,
        lambda size: memoryview(bytearray(size + 3))[3:],
        lambda size: mmap.mmap(-1, size),
        lambda size: array.array("d", bytes(size)),
        lambda size: np.zeros(size // 2, np.float16),
        lambda size: np.zeros((size // 8, 2), ">i4"),
        lambda size: np.zeros(size // 8, "datetime64[s]"),
        lambda size: np.zeros(size // 8, [("a", "i4"), ("b", "f4")]),
    ],
    ids=["bytearray", "unaligned", "mmap", "array", "float16", "two dimensions", "times", "records"],
)
def test_get_into_fills_a_buffer_by_its_bytes_and_not_its_length(s3, name, make):
    buffer = make(len(DATA))
    assert s3.get_into(**name, Buffer=buffer) == len(DATA)
    assert_same(buffer.tobytes() if isinstance(buffer, np.ndarray) else bytes(buffer), DATA)


def test_get_into_takes_ranges_as_s3_does(s3, bucket, name):
    buffer = bytearray(100)
    assert (s3.get_into(**name, Buffer=buffer, Offset=70_000, Length=100), buffer) == (100, DATA[70_000:70_100])
    assert (s3.get_into(**name, Buffer=buffer, Offset=len(DATA) - 7, Length=100), buffer[:7]) == (7, DATA[-7:])
    assert (s3.get_into(**name, Buffer=buffer, Offset=len(DATA) - 9), buffer[:9]) == (9, DATA[-9:])
    with refused(416, "InvalidRange"):
        s3.get_into(**name, Buffer=buffer, Offset=len(DATA))
    bucket.put("empty", b"")
    assert s3.get_into(Bucket=bucket.name, Key="empty", Buffer=np.zeros((0, 3))) == 0


def test_a_destination_that_cannot_be_filled_is_refused_and_untouched(s3, name):
    frozen = np.zeros(len(DATA), np.uint8)
    frozen.flags.writeable = False
    wide = np.zeros((len(DATA), 2), np.uint8)
    for buffer, kind, words in [
        (bytes(len(DATA)), TypeError, "read-only"),
        (frozen, TypeError, "read-only"),
        (wide[:, 0], ValueError, "not contiguous"),
        (wide.T, ValueError, "not contiguous"),
        (np.empty(len(DATA), object), TypeError, "Python objects"),
        ([0], TypeError, "not list"),
        (wide[:10], ValueError, "20 bytes is too short"),
    ]:
        with pytest.raises(kind, match=words):
            s3.get_into(**name, Buffer=buffer)
    assert not wide.any() and not frozen.any()


def test_refusals_are_boto3s_exceptions(s3, bucket, name):
    calls = [
        s3.open_reader,
        lambda **a: s3.get_into(**a, Buffer=bytearray(9)),
        lambda **a: s3.get_ranges(**a, Ranges=[]),
    ]
    for call in calls:
        with pytest.raises(s3.exceptions.NoSuchKey):
            call(Bucket=bucket.name, Key="missing")
        with pytest.raises(s3.exceptions.NoSuchBucket):
            call(Bucket="no-such-bucket", Key="key")
        with refused(412, "PreconditionFailed"):
            call(**name, IfMatch='"other"')
        for bad in ({"Key": ""}, {"Key": "\udc80"}, {"IfMatch": ""}, {"VersionId": ""}):
            with pytest.raises(ValueError):
                call(**name | bad)
        with pytest.raises(TypeError, match="Key must be a str"):
            call(**name | {"Key": b"key"})


def test_get_ranges_gives_each_range_in_order(s3, name):
    dice = random.Random(1)
    ranges = [(dice.randrange(len(DATA)), dice.randrange(100 * KIB)) for _ in range(300)]
    ranges += [(0, len(DATA) + 1), (5, 0), (len(DATA), 0), ranges[0]]
    assert s3.get_ranges(**name, Ranges=iter(ranges)) == [DATA[at : at + length] for at, length in ranges]
    with refused(416, "InvalidRange"):
        s3.get_ranges(**name, Ranges=[(len(DATA), 1)])
    with pytest.raises(ValueError, match="An offset"):
        s3.get_ranges(**name, Ranges=[(-1, 1)])


def test_a_version_can_be_named(s3, bucket):
    bucket.put_bucket_versioning(VersioningConfiguration={"Status": "Enabled"})
    old = {"Bucket": bucket.name, "Key": "key", "VersionId": bucket.put("key", b"old")["VersionId"]}
    bucket.put("key", b"newer")
    with s3.open_reader(**old) as reader:
        assert (reader.read(), reader.version_id) == (b"old", old["VersionId"])
    assert (s3.get_ranges(**old, Ranges=[(0, 9)]), s3.get_into(**old, Buffer=bytearray(9))) == ([b"old"], 3)


@pytest.mark.parametrize("seed", range(3))
def test_a_reader_answers_as_a_file_does(s3, bucket, seed):
    data, dice = random_bytes(21 * MIB + 5), random.Random(seed)
    bucket.put("key", data)

    def into(file, size):
        buffer = bytearray(size)
        return buffer[: file.readinto(buffer)]

    steps = [
        lambda file, size: file.read(size),
        lambda file, size: [file.read(size % (300 * KIB)) for _ in range(12)],
        into,
        lambda file, size: [file.readline(), file.readline(size % 200)],
        lambda file, size: file.seek(size % (90 * KIB), io.SEEK_CUR),
        lambda file, size: file.seek(size * 7919 % (len(data) + 9)),
        lambda file, size: file.seek(-size, io.SEEK_END),
    ]
    model = io.BytesIO(data)
    with s3.open_reader(Bucket=bucket.name, Key="key") as reader:
        for number in range(120):
            step, size = dice.choice(steps), dice.randrange(dice.choice([3, 70 * KIB, MIB, 6 * MIB]))
            is_same = step(reader, size) == step(model, size)
            assert is_same and reader.tell() == model.tell(), number
        assert_same(reader.read(), model.read())
    with pytest.raises(ValueError, match="closed"):
        reader.read(1)


def test_the_standard_librarys_formats_read_from_a_reader(s3, bucket):
    archive, bundle = io.BytesIO(), io.BytesIO()
    with zipfile.ZipFile(archive, "w") as zipped:
        zipped.writestr("data", DATA)
    with tarfile.open(fileobj=bundle, mode="w") as tar:
        tar.addfile(tarfile.TarInfo("empty"))
    for key, body in {"zip": archive.getvalue(), "tar": bundle.getvalue(), "text": "é\nb\n" * 50_000}.items():
        bucket.put(key, body)

    def opened(key):
        return s3.open_reader(Bucket=bucket.name, Key=key)

    assert_same(zipfile.ZipFile(opened("zip")).read("data"), DATA)
    with tarfile.open(fileobj=opened("tar")) as tar:
        assert tar.getnames() == ["empty"]
    assert list(io.TextIOWrapper(opened("text"), "utf-8")) == ["é\n", "b\n"] * 50_000
    assert not zipfile.is_zipfile(opened("tar"))


def test_many_buffers_are_filled_at_once(s3, name):
    first, second = np.zeros(MIB // 4, np.float32), bytearray(10)
    with s3.open_reader(**name) as reader:
        reader.read_ranges_into([(3, first), (1, second), (len(DATA), bytearray())])
        assert (first.tobytes() == DATA[3 : 3 + MIB], second, reader.tell()) == (True, DATA[1:11], 0)
        with pytest.raises(ValueError, match="not within"):
            reader.read_ranges_into([(len(DATA) - 9, second)])


def test_overlapping_buffers_are_refused_and_not_taken_for_damage(connect, gateway, name):
    view = memoryview(bytearray(MIB))
    with pytest.raises(ValueError, match="overlap"):
        connect(gateway).open_reader(**name).read_ranges_into([(0, view), (MIB, view[5:])])


def test_a_reader_never_gives_another_versions_bytes(connect, gateway, bucket, name):
    direct, plain = (connect(gateway, path=path).open_reader(**name) for path in ("direct", "gateway"))
    bucket.put("key", random_bytes(len(DATA), seed=1))
    assert_same(direct.read(), DATA)
    with refused(412, "PreconditionFailed"):
        plain.read()
    assert plain.tell() == 0


def test_a_reader_reads_ahead_only_so_far(connect, gateway, bucket):
    s3 = connect(gateway, path="direct")
    with s3.open_writer(Bucket=bucket.name, Key="key") as writer:
        writer.write(bytes(64 * MIB))
    before = s3.stats()["tcp_bytes"]
    with s3.open_reader(Bucket=bucket.name, Key="key") as reader:
        reader.read(10)
        assert s3.stats()["tcp_bytes"] - before < 256 * KIB
        for _ in range(16 * 16):
            reader.read(64 * KIB)
    assert 16 * MIB <= s3.stats()["tcp_bytes"] - before <= 33 * MIB


def test_damaged_bytes_are_an_error(start_gateway, connect):
    bucket = Bucket(start_gateway("--embedded-size", "64MiB"))
    bucket.put("key", DATA)
    with bucket.gateway.device_file.open("r+b") as file, mmap.mmap(file.fileno(), 0) as device:
        device[device.find(DATA[MIB : MIB + 64])] ^= 1
    s3, name = connect(bucket.gateway), {"Bucket": bucket.name, "Key": "key"}
    for read in (
        lambda: s3.get_into(**name, Buffer=bytearray(len(DATA))),
        lambda: s3.open_reader(**name).read(),
        lambda: list(s3.open_reader(**name)),
        lambda: list(s3.get_many(Bucket=bucket.name, Keys=["key"])),
    ):
        with pytest.raises(crowfly.CorruptError, match="does not match its checksum"):
            read()


def test_one_range_is_not_taken_for_a_list_of_them(s3, name):
    with pytest.raises(TypeError, match=r"\(offset, length\) pairs, not 0"):
        s3.get_ranges(**name, Ranges=(0, 4))


def test_many_readers_share_one_allowance_for_reading_ahead_and_give_it_back(connect, gateway, bucket):
    s3, data = connect(gateway, path="direct"), random_bytes(24 * MIB)
    bucket.put("key", data)

    def peak_with(count):
        tracemalloc.start()
        try:
            readers = [s3.open_reader(Bucket=bucket.name, Key="key") for _ in range(count)]
            for reader in readers:
                for at in range(0, 8 * MIB, 64 * KIB):
                    assert reader.read(64 * KIB) == data[at : at + 64 * KIB]
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak_with(30) < 80 * MIB
    assert peak_with(1) > 8 * MIB


def test_parity_is_written_and_lost_bytes_are_rebuilt_from_it(connect, start_cluster):
    bucket, targets = start_cluster("--redundancy", "ec:2+1")
    s3, name = connect(bucket.gateway, path="direct"), {"Bucket": bucket.name, "Key": "key"}
    s3.put_object(**name, Body=DATA)
    for target in targets:
        target.kill()
        assert_same(s3.get_object(**name)["Body"].read(), DATA)
        target.start()
    assert s3.stats()["recovered_bytes"] >= len(DATA)
