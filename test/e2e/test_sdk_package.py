"""The SDK as a user gets it: installed, and found by another CMake project."""

import re
import shutil
import subprocess

import pytest

from harness.process import ROOT

pytestmark = pytest.mark.release_build


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Moved after it is installed, as a package is."""
    folder = tmp_path_factory.mktemp("sdk")
    run("cmake", "--install", ROOT / "build", "--component", "sdk", "--prefix", folder / "staged")
    return (folder / "staged").rename(folder / "prefix")


def test_the_example_builds_outside_the_tree_and_goes_direct(prefix, bucket, tmp_path):
    shutil.copytree(ROOT / "sdk/examples", tmp_path / "source")
    run("cmake", "-S", "source", "-B", "build", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=tmp_path)
    run("cmake", "--build", "build", cwd=tmp_path)
    example, environment = tmp_path / "build/crowfly-example", bucket.gateway.client_environment()
    before = bucket.gateway.payload_bytes()
    output = run(example, bucket.name, env=environment)
    assert output == "wrote 4194304 bytes directly\nread the numbers from 0 to 1048575\n"
    assert (bucket.gateway.payload_bytes(), bucket.keys()) == (before, [])

    failed = subprocess.run([example, "absent"], env=environment, capture_output=True, text=True)
    assert (failed.returncode, failed.stderr.split(":")[0]) == (1, "failed with NoSuchBucket")


def test_only_the_public_interface_is_exported_and_it_needs_no_other_headers(prefix):
    [library] = prefix.rglob("libcrowfly.so")
    names = run("nm", "--dynamic", "--defined-only", "--demangle", "--format=just-symbols", library).splitlines()
    interface = "Client|Config|Error|ObjectBatch|Pending|Reader|RegisteredMemory|Writer|version"
    public = rf"((typeinfo|typeinfo name|vtable) for )?crowfly::({interface})\b.*"
    assert "crowfly::version()" in names
    assert [name for name in names if not re.fullmatch(public, name)] == []

    headers = "".join(header.read_text() for header in (prefix / "include/crowfly").iterdir())
    included = re.findall(r"#include (\S+)", headers)
    assert included
    assert [name for name in included if not re.fullmatch(r'<[a-z_]+>|"crowfly/\w+\.h"', name)] == []
