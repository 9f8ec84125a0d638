import pytest

pytest.register_assert_rewrite("ranks", "tensors")


@pytest.fixture
def client(s3):
    return s3


@pytest.fixture
def plain_client(connect, gateway):
    return connect(gateway, path="gateway")
