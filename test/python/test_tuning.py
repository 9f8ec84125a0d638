"""Prefetch, registered memory, and the variables that tune the engine."""

import gc

import crowfly
import pytest

from harness.objects import MIB, random_bytes
from harness.process import wait_until

DATA = random_bytes(6 * MIB)


def test_prefetched_bytes_are_fetched_before_they_are_read_and_only_once(s3, bucket):
    bucket.put("key", DATA)
    with s3.open_reader(Bucket=bucket.name, Key="key") as reader:
        assert reader.prefetch(MIB, 4 * MIB) == 4 * MIB
        wait_until(lambda: s3.stats()["tcp_bytes"] >= 4 * MIB, "the prefetch")
        assert reader.read() == DATA
        assert s3.stats()["direct_read_bytes"] == len(DATA)
        assert [reader.prefetch(len(DATA) + at, MIB) for at in (-5, 0, 5)] == [5, 0, 0]
        for offset, length in [(-1, 1), (1, -1)]:
            with pytest.raises(ValueError, match="cannot prefetch"):
                reader.prefetch(offset, length)


def test_prefetch_keeps_to_its_room(connect, gateway, bucket, monkeypatch):
    bucket.put("key", DATA)
    monkeypatch.setenv("CROWFLY_PREFETCH_MIB", "4")
    for path, room in [("direct", 4 * MIB), ("gateway", 0)]:
        with connect(gateway, path=path).open_reader(Bucket=bucket.name, Key="key") as reader:
            assert reader.prefetch(0, len(DATA)) == room
            assert reader.read() == DATA


def test_a_registered_buffer_lasts_as_long_as_its_views(s3, bucket):
    bucket.put("key", DATA)
    for _ in range(3):
        view = crowfly.registered_buffer(len(DATA) + 5)[5:]
        gc.collect()
        s3.get_into(Bucket=bucket.name, Key="key", Buffer=view)
        assert view.tobytes() == DATA
    with pytest.raises(ValueError, match="at least 1 byte"):
        crowfly.registered_buffer(0)


@pytest.mark.parametrize("name", ["HEDGE_AFTER_MS", "BUSY_POLL_US", "USE_ATTACHED", "PREFETCH_MIB"])
def test_a_variable_must_be_a_number(connect, gateway, bucket, monkeypatch, name):
    bucket.put("key", b"data")
    for value in ("0", "1"):
        monkeypatch.setenv(f"CROWFLY_{name}", value)
        assert connect(gateway, path="direct").get_object(Bucket=bucket.name, Key="key")["Body"].read() == b"data"
    monkeypatch.setenv(f"CROWFLY_{name}", "yes")
    with pytest.raises(ValueError, match=f"CROWFLY_{name} must be a number"):
        connect(gateway).get_object(Bucket=bucket.name, Key="key")
