"""The Python package, installed as a user would, away from the source tree."""

import json
import os
import subprocess
from functools import cache
from pathlib import Path

from harness.objects import MIB
from harness.process import ROOT

JOB = """
import json, os, sys
import crowfly

s3, data, buffer = crowfly.client("s3"), os.urandom(int(sys.argv[2])), bytearray(int(sys.argv[2]))
where = {"Bucket": sys.argv[1], "Key": "installed"}
s3.put_object(Body=data, **where)
assert s3.get_object(**where)["Body"].read() == data
assert s3.get_into(Buffer=buffer, **where) == len(data) and buffer == data
print(json.dumps({"file": crowfly.__file__, "stats": s3.stats()}))
"""
JOB_BYTES = 3 * MIB


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-5000:] + done.stderr[-5000:]
    return done.stdout


@cache
def built_wheel():
    return Path(os.environ.get("CROWFLY_WHEEL") or run(ROOT / "scripts/wheel").strip())


class Installation:
    """A new virtual environment."""

    def __init__(self, folder, base_python, *venv_flags):
        self.folder = folder
        self.python = folder / "bin/python"
        run(base_python, "-m", "venv", *venv_flags, folder)

    def pip_install(self, *arguments, **variables):
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | variables
        run(self.python, "-m", "pip", "install", "--no-compile", *arguments, env=environment, cwd=self.folder)
        return self

    def assert_job_goes_direct(self, bucket, first="", **variables):
        """Writes an object and reads it twice. `first` is code to run before that."""
        before, environment = bucket.gateway.payload_bytes(), bucket.gateway.client_environment() | variables
        output = run(self.python, "-c", first + JOB, bucket.name, str(JOB_BYTES), env=environment, cwd=self.folder)
        report = json.loads(output)
        assert Path(report["file"]).is_relative_to(self.folder)
        expected = {"direct_write_bytes": JOB_BYTES, "direct_read_bytes": 2 * JOB_BYTES, "fallbacks": {}}
        assert {name: report["stats"][name] for name in expected} == expected
        assert bucket.gateway.payload_bytes() == before
