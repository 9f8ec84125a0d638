"""KV caches on a test's gateway."""

import mmap
from contextlib import ExitStack

import pytest
from crowfly.kv import Cache


def point_at(gateway, monkeypatch):
    for name, value in gateway.client_environment().items():
        if name.startswith("AWS_"):
            monkeypatch.setenv(name, value)


def damage(gateway, chunk):
    """Flips one of its bits on the gateway's embedded device."""
    with gateway.device_file.open("r+b") as file, mmap.mmap(file.fileno(), 0) as device:
        found = device.find(bytes(chunk[:64]))
        assert found >= 0
        device[found] ^= 1


@pytest.fixture
def open_cache(monkeypatch):
    """open_cache(bucket, namespace, threads=1) is closed after the test."""
    with ExitStack() as caches:

        def make(bucket, namespace="model", **options):
            point_at(bucket.gateway, monkeypatch)
            # A busy machine must not look like an outage.
            return caches.enter_context(Cache(f"s3://{bucket.name}", namespace, **{"timeout_s": 30} | options))

        yield make
