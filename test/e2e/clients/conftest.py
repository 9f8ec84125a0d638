"""Every test here runs over HTTP and over HTTPS."""

import itertools

import pytest

from harness.clients import (
    ADMIN_TOOLS,
    CONDA,
    CURRENT_AWS,
    DEBIAN,
    Aws,
    Mc,
    Rclone,
    Restic,
    S3cmd,
    S5cmd,
    dead_end_proxy,
)
from harness.objects import Bucket
from harness.tree import make_tree

FROM_CONDA = pytest.mark.current_cli
AWS = [
    pytest.param((Aws, DEBIAN / "aws"), id="debian aws"),
    pytest.param((Aws, CURRENT_AWS), id="current aws", marks=FROM_CONDA),
]
RCLONE = [
    pytest.param((Rclone, DEBIAN / "rclone"), id="debian rclone"),
    pytest.param((Rclone, CONDA / "rclone"), id="current rclone", marks=FROM_CONDA),
]
RESTIC = [
    pytest.param((Restic, DEBIAN / "restic"), id="debian restic"),
    pytest.param((Restic, CONDA / "restic"), id="current restic", marks=FROM_CONDA),
]
MC = [pytest.param((Mc, ADMIN_TOOLS / "bin/mc"), id="mc", marks=FROM_CONDA)]
S3CMD = [pytest.param((S3cmd, DEBIAN / "s3cmd"), id="s3cmd")]
S5CMD = [pytest.param((S5cmd, CONDA / "s5cmd"), id="s5cmd", marks=FROM_CONDA)]


@pytest.fixture
def bucket(either_gateway):
    return Bucket(either_gateway)


@pytest.fixture
def tree(tmp_path):
    return make_tree(tmp_path / "tree")


@pytest.fixture
def client(either_gateway, tmp_path):
    """client(kind, program) gives a Client of the test's gateway."""
    numbers = itertools.count(1)
    with dead_end_proxy() as proxy:

        def make(kind, program):
            home = tmp_path / f"home{next(numbers)}"
            home.mkdir()
            return kind(program, either_gateway, home, proxy)

        yield make


def each_of(programs):
    @pytest.fixture(params=programs)
    def each(request, client):
        return client(*request.param)

    return each


aws, rclone, restic, s3cmd, s5cmd = map(each_of, [AWS, RCLONE, RESTIC, S3CMD, S5CMD])
tool = each_of(AWS + MC + RCLONE + S3CMD + S5CMD)
