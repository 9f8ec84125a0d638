"""Threads, forks and spawned processes."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.objects import KIB, MIB, Bucket, assert_same, random_bytes

DATA = random_bytes(5 * MIB)
PRELUDE = """
    import itertools, multiprocessing, os, sys, threading, zlib
    import crowfly

    name = {"Bucket": sys.argv[1], "Key": "key"}
"""


@pytest.fixture
def bucket(either_gateway):
    bucket = Bucket(either_gateway)
    bucket.put("key", DATA)
    return bucket


def test_many_threads_share_a_client_a_reader_and_a_writer(connect, bucket):
    s3, name = connect(bucket.gateway, path="direct"), {"Bucket": bucket.name, "Key": "key"}
    reader, writer = s3.open_reader(**name), s3.open_writer(Bucket=bucket.name, Key="log")

    def work(number):
        dice, own = random.Random(number), {"Bucket": bucket.name, "Key": f"own{number}"}
        data, buffer, at = dice.randbytes(300 * KIB), bytearray(300 * KIB), dice.randrange(4 * MIB)
        s3.put_object(**own, Body=data)
        assert s3.get_into(**own, Buffer=buffer) == len(data) and buffer == data
        assert list(s3.get_many(Bucket=bucket.name, Keys=[own["Key"]] * 3)) == [data] * 3
        reader.read_ranges_into([(at, buffer)])
        assert buffer == DATA[at : at + len(buffer)]
        writer.write(bytes([number]) * 100 * KIB)
        return reader.read(100 * KIB)

    with ThreadPoolExecutor(32) as pool:
        pieces = list(pool.map(work, range(64)))
    writer.close()
    assert_same(b"".join(sorted(filter(None, pieces), key=DATA.find)), DATA)
    log = bucket.get("log")
    assert_same(log, b"".join(bytes([number]) * 100 * KIB for number in log[:: 100 * KIB]))
    assert sorted(log[:: 100 * KIB]) == list(range(64))


@pytest.mark.parametrize(
    ("either_gateway", "path"),
    [("gateway", "direct"), ("tls_gateway", "direct"), ("gateway", "gateway")],
    indirect=["either_gateway"],
)
def test_children_forked_amid_io_use_what_they_inherit_and_do_the_parent_no_harm(run_python, bucket, path):
    source = """
    s3 = crowfly.client("s3", path=sys.argv[2])
    data = s3.get_object(**name)["Body"].read()
    reader, writer = s3.open_reader(**name), s3.open_writer(Bucket=name["Bucket"], Key="parent")
    bodies = s3.get_many(Bucket=name["Bucket"], Keys=itertools.repeat("key"))
    stop, wrong = threading.Event(), []

    def stay_busy():
        buffer = bytearray(len(data))
        try:
            while not stop.is_set():
                assert s3.get_into(**name, Buffer=buffer) and buffer == data
                # Python's own TLS is not safe to fork amid.
                assert sys.argv[3] == "https" or s3.head_object(**name)["ContentLength"] == len(data)
        except BaseException as error:
            wrong.append(error)

    def refuses(call):
        try:
            call()
        except ValueError as error:
            return "fork" in str(error)

    threads = [threading.Thread(target=stay_busy) for _ in range(2)]
    [thread.start() for thread in threads]
    for number in range(3):
        assert next(bodies) == data
        [reader.read(64 << 10) for _ in range(12)]
        writer.write(data)
        if (child := os.fork()) == 0:
            at = reader.tell()
            assert reader.read(99) + reader.read() == data[at:] == s3.get_object(**name)["Body"].read()[at:]
            s3.put_object(Bucket=name["Bucket"], Key=f"child{number}", Body=data)
            assert (s3.stats()["direct_write_bytes"] == len(data)) == (sys.argv[2] == "direct")
            assert refuses(lambda: writer.write(b"x")) and refuses(lambda: next(bodies))
            writer.close()
            sys.exit()  # With every destructor.
        assert os.waitpid(child, 0)[1] == 0
    stop.set()
    [thread.join() for thread in threads]
    writer.close()
    assert not wrong, wrong
    """
    run_python(bucket.gateway, PRELUDE + source, bucket.name, path, bucket.gateway.url.split(":")[0])
    assert_same(bucket.get("parent"), DATA * 3)
    assert_same(bucket.get("child2"), DATA)


def test_a_client_is_pickled_to_spawned_workers(run_python, bucket):
    source = """
    def work(s3, offset):
        return s3.get_ranges(**name, Ranges=[(offset, 4)])[0].hex(), s3.stats()["direct_read_bytes"]

    if __name__ == "__main__":
        s3 = crowfly.client("s3")
        work(s3, 0)
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(*pool.apply(work, (s3, 9)))
    """
    assert run_python(bucket.gateway, PRELUDE + source, bucket.name) == f"{DATA[9:13].hex()} 4\n"
