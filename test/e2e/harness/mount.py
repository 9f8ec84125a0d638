"""A sidecar with one bucket mounted."""

import os
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness.process import PATIENCE_S
from harness.sidecar import Sidecar


def is_mounted(path):
    return f" {path} " in Path("/proc/self/mounts").read_text()


class Mount(Sidecar):
    def __init__(self, folder, bucket, *flags, prefix=""):
        self.path, self.spool = folder / "mount", folder / "spool"
        mount = ["--mount", f"{bucket.uri(prefix)}={self.path}", "--spool-dir", self.spool]
        super().__init__(folder, bucket.gateway, *mount, *flags)
        self.path.mkdir()
        self.spool.mkdir()
        # No signal ends a call that the sidecar has taken and never answers. Only the sidecar's end does.
        self.guard = threading.Timer(4 * PATIENCE_S, lambda: self.process and self.process.kill())
        self.guard.daemon = True
        self.guard.start()

    def close(self):
        try:
            super().close()
        finally:
            self.guard.cancel()
            if is_mounted(self.path):
                subprocess.run(["fusermount3", "-uz", self.path], check=True)


@contextmanager
def fails(number):
    with pytest.raises(OSError) as caught:
        yield
    assert os.strerror(caught.value.errno) == os.strerror(number)


def shell(script, folder):
    done = subprocess.run(["bash", "-ec", script], cwd=folder, capture_output=True, text=True, timeout=PATIENCE_S)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def requests(gateway):
    return gateway.metric("crowfly_gateway_requests_total")


def put_all(bucket, objects):
    """Faster than boto3."""

    def put(items):
        with bucket.gateway.connect() as connection:
            for key, data in items:
                assert connection.exchange(bucket.signed("PUT", key, body=data)).status == 200

    items = list(objects.items())
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(put, [items[start::8] for start in range(8)]))


def contents(folder):
    """Each file's bytes, and None for each folder."""
    return {str(path.relative_to(folder)): None if path.is_dir() else path.read_bytes() for path in folder.rglob("*")}
