"""The Python package over RDMA, as part of whole-job. Its argument is a bucket."""

import multiprocessing
import random
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import crowfly

BUCKET = sys.argv[1]
DATA = random.Random(1).randbytes((2 << 20) + 123)
CHILDREN = 3

s3 = crowfly.client("s3")


def read(key):
    buffer = bytearray(len(DATA))
    assert s3.get_into(Bucket=BUCKET, Key=key, Buffer=buffer) == len(DATA)
    assert buffer == DATA


def write_and_read(key):
    s3.put_object(Bucket=BUCKET, Key=key, Body=DATA)
    read(key)
    assert s3.get_object(Bucket=BUCKET, Key=key)["Body"].read() == DATA
    stats = s3.stats()
    assert stats["rdma_bytes"] >= 3 * len(DATA), stats
    assert stats["tcp_bytes"] == stats["gateway_read_bytes"] == stats["gateway_write_bytes"] == 0, stats
    assert stats["fallbacks"] == {}, stats


def keep_reading(reading, done):
    while not done.is_set():
        reading.set()
        read("parent")


def main():
    write_and_read("parent")
    reading, done = threading.Event(), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        reads = pool.submit(keep_reading, reading, done)
        try:
            reading.wait()
            fork = multiprocessing.get_context("fork")
            children = [fork.Process(target=write_and_read, args=(f"child{n}",)) for n in range(CHILDREN)]
            for child in children:
                child.start()
            for child in children:
                child.join()
        finally:
            done.set()
        reads.result()
    assert [child.exitcode for child in children] == [0] * CHILDREN
    write_and_read("parent")


main()
