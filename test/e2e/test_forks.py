"""The C++ SDK in forked children, and the libraries that it needs."""

import subprocess

import pytest

from harness.objects import Bucket
from harness.process import program


@pytest.mark.release_build  # The sanitizers cannot follow a fork among threads.
def test_children_forked_under_load_work_and_leave_their_parent_unharmed(either_gateway):
    command = [program("crowfly-fork-driver"), Bucket(either_gateway).name, "25", "tcp"]
    ended = subprocess.run(
        command, env=either_gateway.client_environment(), capture_output=True, text=True, check=False
    )
    assert (ended.returncode, ended.stderr) == (0, "")


@pytest.mark.release_build
def test_children_forked_under_load_share_a_sidecar_with_their_parent(start_gateway, start_sidecar):
    gateway = start_gateway()
    sidecar = start_sidecar(gateway)
    command = [program("crowfly-fork-driver"), Bucket(gateway).name, "10", "sidecar"]
    ended = subprocess.run(command, env=gateway.client_environment(), capture_output=True, text=True, check=False)
    assert (ended.returncode, ended.stderr) == (0, "")
    assert sidecar.metric("crowfly_sidecar_served_bytes_total", to="sdk") > 0


def test_the_sdk_starts_without_the_rdma_and_nvme_libraries():
    needed = subprocess.run(["ldd", program("crowfly-fork-driver")], capture_output=True, text=True, check=True).stdout
    assert "libcrowfly.so" in needed
    assert [name for name in ("libibverbs", "librdmacm", "libnvme") if name in needed] == []
