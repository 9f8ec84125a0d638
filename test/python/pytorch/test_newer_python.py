"""The wheel that Debian's Python built, on conda-forge's newer one, which has its own libstdc++, OpenSSL and fmt."""

from harness.clients import CONDA
from harness.installs import Installation, built_wheel
from harness.objects import Bucket

# As some programs do, it makes every symbol of PyTorch and OpenSSL visible to what is loaded later.
TORCH_FIRST = """
import os, sys
assert sys.version_info >= (3, 13)
sys.setdlopenflags(os.RTLD_NOW | os.RTLD_GLOBAL)
import ssl, torch, crowfly.torch
"""
TORCH_LAST = "import crowfly, torch; assert torch.ones(3).sum() == 3"


def test_the_same_wheel_goes_direct_whether_pytorch_is_loaded_first_or_last(tls_gateway, tmp_path):
    node = Installation(tmp_path / "node", CONDA / "python", "--system-site-packages")
    node.pip_install(built_wheel())
    for first in (TORCH_FIRST, TORCH_LAST):
        node.assert_job_goes_direct(Bucket(tls_gateway), first)
