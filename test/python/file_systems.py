"""Fixtures for the tests of crowfly://."""

import pytest
from crowfly.fsspec import CrowflyFileSystem


@pytest.fixture
def options(gateway):
    """With these, a byte that cannot go direct is an error."""
    return {"endpoint_url": gateway.url, "key": gateway.access_key, "secret": gateway.secret_key, "path": "direct"}


@pytest.fixture
def fs(options):
    return CrowflyFileSystem(**options)


@pytest.fixture
def top(bucket):
    return bucket.name
