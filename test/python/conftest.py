"""The end-to-end fixtures, and Crowfly clients for their gateways."""

import itertools
import os
import signal
import subprocess
import sys
import textwrap
from contextlib import ExitStack
from pathlib import Path

import crowfly as package
import pytest
from botocore.config import Config

pytest.register_assert_rewrite("harness", "comparing", "other_server")

from other_server import other_server  # noqa: E402, F401

from harness.clients import PYPI, Client, dead_end_proxy  # noqa: E402
from harness.fixtures import *  # noqa: E402, F403
from harness.process import PATIENCE_S  # noqa: E402


@pytest.fixture
def connect():
    """connect(gateway, path="direct") is a crowfly.client that never retries. It is closed after the test."""
    with ExitStack() as clients:

        def make(gateway, **arguments):
            defaults = {
                "endpoint_url": gateway.url,
                "aws_access_key_id": gateway.access_key,
                "aws_secret_access_key": gateway.secret_key,
                "region_name": "us-east-1",
                "verify": str(gateway.certificate) if gateway.certificate else None,
                "config": Config(proxies={}, retries={"total_max_attempts": 1}),
            }
            client = package.client("s3", **(defaults | arguments))
            clients.callback(client.close)
            return client

        yield make


@pytest.fixture
def s3(connect, gateway):
    return connect(gateway)


def kill_with_children(process):
    if process.returncode is None:
        os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture
def start_python(tmp_path):
    """start_python(gateway, source, *arguments) is a process with pipes, and the gateway in its environment."""
    numbers = itertools.count(1)
    with ExitStack() as processes:

        def start(gateway, source, *arguments):
            script = tmp_path / f"script{next(numbers)}.py"
            script.write_text(textwrap.dedent(source))
            environment = gateway.client_environment() | {"PYTHONPATH": str(Path(package.__file__).parents[1])}
            pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
            command = [sys.executable, script, *arguments]
            process = subprocess.Popen(command, env=environment, text=True, process_group=0, **pipes)
            processes.enter_context(process)
            processes.callback(kill_with_children, process)
            return process

        yield start


@pytest.fixture
def run_python(start_python):
    """Like start_python, but gives the output of a process that must end well."""

    def run(*arguments):
        process = start_python(*arguments)
        output, errors = process.communicate(timeout=3 * PATIENCE_S)
        assert process.returncode == 0, errors
        return output

    return run


@pytest.fixture
def run_program(tmp_path):
    """run_program(gateway, file, *arguments) gives its output. Its Python has s3fs, DVC and other libraries."""
    quiet = dict.fromkeys(["DO_NOT_TRACK", "DVC_NO_ANALYTICS", "HF_HUB_OFFLINE", "MLFLOW_DISABLE_TELEMETRY"], "true")
    with dead_end_proxy() as proxy:

        def run(gateway, file, *arguments, python=PYPI / "python"):
            return Client(python, gateway, tmp_path, proxy)(file, *arguments, **quiet)

        yield run
