"""boto3's S3 client, with bytes that go straight between this process and the devices.

s3 = crowfly.client("s3")  # was boto3.client("s3")
"""

from crowfly._buffers import registered_buffer
from crowfly._client import Client, client
from crowfly._errors import CorruptError, DeviceError, Error, ExpiredError, NoDirectPathError, OutcomeUnknownError
from crowfly._native import version as _version
from crowfly._reader import Reader
from crowfly._store import Fallback, Stats
from crowfly._writer import Writer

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
    "registered_buffer",
]
