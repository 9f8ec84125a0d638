"""Test data, and short forms of common S3 calls."""

import base64
import hashlib
import random
import uuid
import zlib
from contextlib import contextmanager

import pytest
from awscrt import checksums
from botocore.exceptions import ClientError

KIB = 1 << 10
MIB = 1 << 20
ALGORITHMS = ["CRC32", "CRC32C", "CRC64NVME", "SHA1", "SHA256", "SHA512", "XXHASH64", "XXHASH3", "XXHASH128"]


def random_bytes(size, seed=0):
    return random.Random(f"{size}/{seed}").randbytes(size)


def b64(data):
    return base64.b64encode(data).decode()


def digest(algorithm, data):
    match algorithm:
        case "CRC32":
            return zlib.crc32(data).to_bytes(4, "big")
        case "CRC32C":
            return checksums.crc32c(data).to_bytes(4, "big")
        case "CRC64NVME":
            return checksums.crc64nvme(data).to_bytes(8, "big")
        case "XXHASH64":
            return checksums.XXHash.compute_xxhash64(data)
        case "XXHASH3":
            return checksums.XXHash.compute_xxhash3_64(data)
        case "XXHASH128":
            return checksums.XXHash.compute_xxhash3_128(data)
    return hashlib.new(algorithm.lower(), data).digest()


def checksum(algorithm, data):
    return b64(digest(algorithm, data))


def etag_of(data):
    return f'"{hashlib.md5(data).hexdigest()}"'


def multipart_etag_of(parts):
    return f'"{hashlib.md5(b"".join(digest("MD5", part) for part in parts)).hexdigest()}-{len(parts)}"'


def assert_same(found, expected):
    """Like ==, without a diff of megabytes when it fails."""
    assert (len(found), etag_of(found)) == (len(expected), etag_of(expected))


@contextmanager
def refused(status, code=None):
    """Expects a boto3 call to fail so. Errors of HEAD have no code."""
    with pytest.raises(ClientError) as caught:
        yield caught
    response = caught.value.response
    found = response["ResponseMetadata"]["HTTPStatusCode"], response["Error"]["Code"]
    assert found == (status, code or str(status)), response["Error"]


class Bucket:
    """A new bucket. Any boto3 call can be made on it, without the Bucket argument."""

    def __init__(self, gateway, name=None):
        self.gateway = gateway
        self.name = name or f"b-{uuid.uuid4().hex[:12]}"
        assert gateway.request("PUT", f"/{self.name}").status == 200

    def __getattr__(self, operation):
        return lambda **arguments: getattr(self.gateway.s3, operation)(Bucket=self.name, **arguments)

    def uri(self, key=""):
        return f"s3://{self.name}/{key}"

    def put(self, key, data, **arguments):
        return self.put_object(Key=key, Body=data, **arguments)

    def get(self, key, **arguments):
        return self.get_object(Key=key, **arguments)["Body"].read()

    def head(self, key, **arguments):
        return self.head_object(Key=key, **arguments)

    def keys(self):
        pages = self.gateway.s3.get_paginator("list_objects_v2").paginate(Bucket=self.name)
        return [entry["Key"] for page in pages for entry in page.get("Contents", [])]

    def signed(self, method, key="", **details):
        return self.gateway.signed(method, f"/{self.name}/{key}" if key else f"/{self.name}", **details)

    def request(self, method, key="", **details):
        return self.gateway.send(self.signed(method, key, **details))

    def put_parts(self, key, parts, **arguments):
        upload = Upload(self, key, **arguments)
        return upload.complete([upload.put(number, part) for number, part in enumerate(parts, 1)])


class Upload:
    """A new multipart upload."""

    def __init__(self, bucket, key, **arguments):
        self.bucket = bucket
        self.id = bucket.create_multipart_upload(Key=key, **arguments)["UploadId"]
        self.names = {"Key": key, "UploadId": self.id}
        self.algorithm = arguments.get("ChecksumAlgorithm")

    def put(self, number, data):
        """Returns the part's entry for `complete`."""
        chosen = {"ChecksumAlgorithm": self.algorithm} if self.algorithm else {}
        reply = self.bucket.upload_part(PartNumber=number, Body=data, **self.names, **chosen)
        fields = ["ETag", f"Checksum{self.algorithm}"] if self.algorithm else ["ETag"]
        return {"PartNumber": number} | {field: reply[field] for field in fields}

    def complete(self, parts, **arguments):
        return self.bucket.complete_multipart_upload(MultipartUpload={"Parts": parts}, **self.names, **arguments)
