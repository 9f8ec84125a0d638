"""The end-to-end fixtures, and Crowfly clients. These tests use only the package's documented names."""

from contextlib import ExitStack

import crowfly as package
import pytest
import torch
from botocore.config import Config

pytest.register_assert_rewrite("harness", "tensors")

from harness.fixtures import *  # noqa: E402, F403


@pytest.fixture(scope="session", autouse=True)
def with_a_gpu(gateway):
    """It asks for the gateway first, so that a machine without a GPU still shows that the programs run there."""
    if not torch.cuda.is_available():
        pytest.exit(f"The gateway started, but PyTorch {torch.__version__} finds no GPU.", returncode=1)


@pytest.fixture
def connect():
    """connect(gateway, path="gateway") is a crowfly.client that never retries. It is closed after the test."""
    with ExitStack() as clients:

        def make(gateway, path="direct"):
            client = package.client(
                "s3",
                endpoint_url=gateway.url,
                aws_access_key_id=gateway.access_key,
                aws_secret_access_key=gateway.secret_key,
                region_name="us-east-1",
                config=Config(proxies={}, retries={"total_max_attempts": 1}),
                path=path,
            )
            clients.callback(client.close)
            return client

        yield make


@pytest.fixture
def s3(connect, gateway):
    return connect(gateway)
