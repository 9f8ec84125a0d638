"""Fixtures. Every server is a real process on a free loopback port, and must stop cleanly when its tests end."""

import itertools
import os
import signal
from contextlib import ExitStack

import pytest

from harness import catalogs
from harness.command import Command
from harness.local_endpoint import GATEWAY, MODE
from harness.mount import Mount
from harness.objects import Bucket
from harness.sidecar import Sidecar
from harness.target import Target, target_flags


@pytest.fixture(scope="session", autouse=True)
def without_the_users_aws_settings():
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "CROWFLY_ENDPOINTS"))]:
            patch.delenv(name)
        for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
            patch.setenv(name, os.devnull)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield


@pytest.fixture(scope="session", autouse=True)
def with_ctrl_c():
    """A shell starts its background jobs with SIGINT ignored, which every process that they start would inherit."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def with_a_database():
    yield
    catalogs.close()


def serve(server):
    try:
        yield server.start()
    finally:
        server.close()
        server.device_file.unlink(missing_ok=True)


@pytest.fixture(scope="session")
def gateway(tmp_path_factory):
    """Shared by tests that run one after another: do not stop it, and look only at your own buckets."""
    yield from serve(GATEWAY(tmp_path_factory.mktemp("http")))


@pytest.fixture(scope="session")
def tls_gateway(tmp_path_factory):
    """Shared like `gateway`."""
    yield from serve(GATEWAY(tmp_path_factory.mktemp("https"), tls=True))


@pytest.fixture(params=["gateway", "tls_gateway"], ids=["http", "https"])
def either_gateway(request):
    gateway = request.getfixturevalue(request.param)
    yield gateway
    if MODE:
        gateway.check_payload()


@pytest.fixture
def bucket(gateway):
    return Bucket(gateway)


@pytest.fixture
def own(tmp_path):
    """own(kind, ...) makes a Server in a new folder, and closes it after the test. It is not yet started."""
    numbers = itertools.count(1)
    with ExitStack() as servers:

        def make(kind, *flags, **options):
            server = kind(tmp_path / f"{kind.__name__.lower()}{next(numbers)}", *flags, **options)
            servers.callback(server.close)
            return server

        yield make


@pytest.fixture
def start_gateway(own):
    """start_gateway("--lease", "1s", tls=True) gives the test a gateway of its own."""
    return lambda *flags, **options: own(GATEWAY, *flags, **options).start()


@pytest.fixture
def start_target(own):
    """start_target(size="64MiB", block_size=512) gives the test a crowfly-target of its own."""
    return lambda *flags, **options: own(Target, *flags, **options).start()


@pytest.fixture
def start_sidecar(own):
    """start_sidecar(gateway, "--cache-memory", "8MiB") gives the test a crowfly-sidecar with that gateway's key."""
    return lambda gateway, *flags, **options: own(Sidecar, gateway, *flags, **options).start()


@pytest.fixture
def start_mount(own):
    """start_mount(bucket, "--mount-read-only", prefix="a/") gives a sidecar that has the bucket at its `path`."""
    return lambda bucket, *flags, **options: own(Mount, bucket, *flags, **options).start()


@pytest.fixture
def mount(start_mount, bucket):
    """The folder where `bucket` is mounted."""
    return start_mount(bucket).path


@pytest.fixture
def start_cluster(start_gateway, start_target):
    """start_cluster("--lease", "1s") gives a bucket on a gateway with three targets, and the targets.

    The flags may give it a redundancy, and otherwise it has none.
    """

    def start(*flags, block_sizes=(4096, 512, 4096), size="128MiB"):
        targets = [start_target(size=size, block_size=block_size) for block_size in block_sizes]
        redundancy = [] if "--redundancy" in flags else ["--redundancy", "none"]
        return Bucket(start_gateway(*target_flags(targets), *redundancy, *flags)), targets

    return start


@pytest.fixture
def work(tmp_path):
    """An empty folder for the crowfly command to run in."""
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.fixture
def crowfly(gateway, work):
    return Command(gateway, work)
