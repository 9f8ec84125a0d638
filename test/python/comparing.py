"""Runs the same calls through boto3 and through crowfly.client."""

import re
from contextlib import contextmanager

import crowfly
from botocore.config import Config
from botocore.exceptions import ClientError

from harness.objects import Bucket, etag_of

VOLATILE = {"RequestId", "HostId", "date", "x-amz-request-id", "x-amz-id-2", "connection"}
# With one attempt, botocore would mark every response as its last.
RETRIES = {"total_max_attempts": 2}


def arguments_for(gateway, **config):
    defaults = {"region_name": "us-east-1", "retries": RETRIES, "proxies": {}}
    return {
        "endpoint_url": gateway.url,
        "aws_access_key_id": gateway.access_key,
        "aws_secret_access_key": gateway.secret_key,
        "verify": str(gateway.certificate) if gateway.certificate else None,
        "config": Config(**(defaults | config)),
    }


def comparable(value, ignoring=()):
    """Reads any body, and leaves out what differs between two requests."""
    if isinstance(value, dict):
        if "HTTPStatusCode" in value:
            ignoring = [*ignoring, "ChecksumAlgorithm"]  # That which botocore checks, by default only on plain S3.
        return {name: comparable(v, ignoring) for name, v in value.items() if name not in {*VOLATILE, *ignoring}}
    if isinstance(value, list | tuple):
        return [comparable(item, ignoring) for item in value]
    if hasattr(value, "read"):
        value = value.read()
    return (len(value), etag_of(value)) if isinstance(value, bytes | bytearray) and len(value) > 100 else value


def outcome(call, s3, ignoring=()):
    try:
        return comparable(call(s3), ignoring)
    except ClientError as error:
        return type(error), str(error), error.operation_name, comparable(error.response, ignoring)
    except Exception as error:
        return type(error), re.sub(r"\.[0-9a-fA-F]{8}\b", ".TEMPORARY", str(error))


def fallbacks(s3):
    return {reason: entry["count"] for reason, entry in s3.stats()["fallbacks"].items()}


@contextmanager
def crossing(gateway, count):
    """Expects just so many object bytes to cross the gateway."""
    before = gateway.payload_bytes()
    yield
    assert gateway.payload_bytes() - before == count


class Pair:
    """boto3's client and ours, and a new bucket."""

    def __init__(self, gateway, **config):
        self.gateway = gateway
        self.bucket = Bucket(gateway)
        self.names = {"Bucket": self.bucket.name, "Key": "k"}
        self.config = config
        self.boto = gateway.new_s3(retries=RETRIES, **config)
        self.ours = self.new()

    def new(self, **options):
        return crowfly.client("s3", **arguments_for(self.gateway, **self.config), **options)

    def direct(self, call, ignoring=()):
        """The outcome, which must be boto3's, and have been reached with no byte crossing the gateway."""
        expected = outcome(call, self.boto, ignoring)
        with crossing(self.gateway, 0):
            assert outcome(call, self.ours, ignoring) == expected
        assert fallbacks(self.ours) == {}
        return expected

    def plain(self, call, *reasons, ignoring=()):
        """The outcome, which must be boto3's, and have been reached by falling back once for each reason."""
        expected = outcome(call, self.boto, ignoring)
        assert outcome(call, self.ours, ignoring) == expected
        assert fallbacks(self.ours) == dict.fromkeys(reasons, 1)
        assert self.ours.stats()["direct_read_bytes"] == self.ours.stats()["direct_write_bytes"] == 0
        if reasons:
            kind, message = outcome(call, self.new(path="direct"))
            assert kind is crowfly.NoDirectPathError and reasons[0] in message
        return expected
