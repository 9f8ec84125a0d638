"""pip install, of the wheel and from a git URL."""

import os
import re
import subprocess
import sys
import zipfile

import pytest

from harness.installs import Installation, built_wheel, run
from harness.objects import Bucket
from harness.process import ROOT

DEBIAN_PYTHON = "/usr/bin/python3"
NOT_ON_EVERY_NODE = r"\blib(?:boost_url|isal|pugixml|fmt|nvme|ibverbs|rdmacm)\.so[.\d]*"
ON_EVERY_NODE = r"ld-linux.*|lib(c|m|gcc_s|stdc\+\+)\.so\.\d"
NO_USABLE_TLS = """
openssl_conf = all
[all]
ssl_conf = ssl
[ssl]
system_default = tls
[tls]
MaxProtocol = TLSv1.1
"""


@pytest.fixture
def hidden(tmp_path):
    """Variables under which those libraries cannot be loaded: the loader finds empty files first."""
    folder = tmp_path / "hidden"
    folder.mkdir()
    for name in re.findall(NOT_ON_EVERY_NODE, run("/sbin/ldconfig", "--print-cache")):
        (folder / name).touch()
    return {"LD_LIBRARY_PATH": str(folder)}


def test_the_wheel_goes_direct_on_a_node_without_the_build_libraries(gateway, tls_gateway, hidden, tmp_path):
    node = Installation(tmp_path / "node", DEBIAN_PYTHON).pip_install(built_wheel())
    node.assert_job_goes_direct(Bucket(gateway))
    for server in (gateway, tls_gateway):
        node.assert_job_goes_direct(Bucket(server), **hidden)

    # The node's OpenSSL settings are not for the wheel's own copy.
    (settings := tmp_path / "openssl.cnf").write_text(NO_USABLE_TLS)
    node.assert_job_goes_direct(Bucket(tls_gateway), OPENSSL_CONF=str(settings))

    node.pip_install(f"{built_wheel()}[fsspec]")
    found = run(node.python, "-I", "-c", "import fsspec; print(fsspec.get_filesystem_class('crowfly').__name__)")
    assert found == "CrowflyFileSystem\n"


@pytest.mark.timeout(1800)  # With a cold cache it compiles the SDK.
def test_pip_builds_from_a_git_url_and_that_goes_direct(bucket, hidden, tmp_path):
    # None of these changes the result. They let ccache see that it has compiled the SDK before.
    cached = {"CMAKE_CXX_COMPILER_LAUNCHER": "ccache", "CCACHE_BASEDIR": str(tmp_path), "TMPDIR": str(tmp_path)}
    cached["CXX"] = os.environ.get("CXX", "c++")
    same_flags = ["--config-settings=build-dir=build", "--config-settings=cmake.define.CROWFLY_WERROR=ON"]
    node = Installation(tmp_path / "node", DEBIAN_PYTHON).pip_install(f"git+{ROOT.as_uri()}", *same_flags, **cached)
    node.assert_job_goes_direct(bucket)

    # This build uses the system's libraries, so it shows that they can be hidden.
    with pytest.raises(AssertionError, match="ImportError: .*/hidden/lib"):
        node.assert_job_goes_direct(bucket, **hidden)


def test_the_wheel_spans_pythons_and_systems_and_exports_one_symbol(tmp_path):
    # Ubuntu 22.04 has glibc 2.35.
    assert int(re.fullmatch(r"crowfly-[\d.]+-cp311-abi3-manylinux_2_(\d+)_\w+\.whl", built_wheel().name)[1]) <= 35
    with zipfile.ZipFile(built_wheel()) as archive:
        archive.extractall(tmp_path)
    assert (tmp_path / "crowfly/py.typed").exists()
    [metadata] = tmp_path.glob("*.dist-info/METADATA")
    assert re.findall(r'Requires-Dist: (torch|fsspec)\b.*; extra == "\1"', metadata.read_text()) == ["torch", "fsspec"]

    [module] = (tmp_path / "crowfly").rglob("*.so")
    assert run("nm", "--dynamic", "--defined-only", "--format=just-symbols", module) == "PyInit__native\n"
    bundled = list((tmp_path / "crowfly.libs").iterdir())
    needed = set(re.findall(r"\(NEEDED\).*\[(.*)\]", run("readelf", "--dynamic", module, *bundled)))
    assert "libc.so.6" in needed
    assert [name for name in needed - {file.name for file in bundled} if not re.fullmatch(ON_EVERY_NODE, name)] == []
    assert [file.name for file in bundled if re.match("lib(ssl|crypto|ibverbs|rdmacm)", file.name)] == []


def test_a_build_names_every_missing_package_and_none_of_the_gateways(tmp_path):
    absent = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("pugixml", "fmt", "SQLite3", "spdlog", "CLI11")]
    command = ["cmake", "-S", ROOT, "-B", tmp_path, "--preset=python", f"-DPython_EXECUTABLE={sys.executable}"]
    environment = os.environ | {"PKG_CONFIG_LIBDIR": str(tmp_path), "PKG_CONFIG_PATH": ""}
    done = subprocess.run([*command, *absent], env=environment, capture_output=True, text=True)
    assert done.returncode != 0
    [packages] = re.findall("apt-get install (.*)", done.stderr)
    names = ["fmt", "pugixml", "isal", "xxhash", "nvme", "json-c", "rdmacm", "ibverbs"]
    assert packages.split() == [f"lib{name}-dev" for name in names]
