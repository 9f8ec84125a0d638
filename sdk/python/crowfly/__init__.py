"""boto3's S3 client, with bytes that go straight between this process and the devices.

s3 = crowfly.client("s3")  # was boto3.client("s3")
crowfly.install()  # or this, for every library in the process
"""

import importlib
from typing import TYPE_CHECKING

from crowfly._core.buffers import registered_buffer
from crowfly._core.reader import Reader
from crowfly._core.store import Fallback, Stats
from crowfly._core.writer import Writer
from crowfly._native import version as _version

if TYPE_CHECKING:
    from crowfly._boto3.client import Client, client
    from crowfly._boto3.errors import (
        CorruptError,
        DeviceError,
        Error,
        ExpiredError,
        NoDirectPathError,
        OutcomeUnknownError,
    )
    from crowfly._install import install
else:

    def __getattr__(name: str) -> object:
        """Imports the boto3 adapter when it is first wanted, so that the core can be used without boto3."""
        if name not in __all__:
            raise AttributeError(f"module 'crowfly' has no attribute {name!r}")
        of_adapter = "crowfly._boto3.errors" if name.endswith("Error") else "crowfly._boto3.client"
        module = importlib.import_module("crowfly._install" if name == "install" else of_adapter)
        return globals().setdefault(name, getattr(module, name))


__version__ = _version

__all__ = [
    "Client",
    "CorruptError",
    "DeviceError",
    "Error",
    "ExpiredError",
    "Fallback",
    "NoDirectPathError",
    "OutcomeUnknownError",
    "Reader",
    "Stats",
    "Writer",
    "client",
    "install",
    "registered_buffer",
]
