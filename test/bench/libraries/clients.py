"""Each library's client. No peer hashes a body for its signature, which over HTTPS they would not."""

from typing import Any, Protocol

import boto3
import crowfly
from botocore.config import Config
from obstore.store import S3Store
from s3torchconnector import S3ClientConfig
from s3torchconnector._s3client import S3Client

from servers import BUCKET, REGION, Server

MIB = 1 << 20


def of_crowfly(server: Server) -> crowfly.Client:
    return crowfly.client("s3", endpoint_url=server.url, path="direct")


def of_boto3(server: Server) -> Any:
    config = Config(max_pool_connections=32, s3={"payload_signing_enabled": False})
    return boto3.client("s3", endpoint_url=server.url, config=config)


def of_obstore(server: Server) -> S3Store:
    return S3Store(BUCKET, endpoint=server.url, unsigned_payload=True, client_options={"allow_http": True})


def connector_config(part_mib: int = 8) -> S3ClientConfig:
    return S3ClientConfig(force_path_style=True, part_size=part_mib * MIB)


def of_connector(server: Server, part_mib: int = 8) -> S3Client:
    """What s3torchconnector's public classes hold. Those for checkpoints take no endpoint, so they are given this."""
    return S3Client(REGION, endpoint=server.url, s3client_config=connector_config(part_mib))


class Objects(Protocol):
    """What boto3 and obstore both do. Any thread may call."""

    def get(self, key: str) -> bytes | memoryview: ...
    def get_range(self, key: str, offset: int, length: int) -> bytes | memoryview: ...
    def put(self, key: str, data: bytes) -> None: ...


class Boto3Objects:
    def __init__(self, server: Server) -> None:
        self._s3 = of_boto3(server)

    def get(self, key: str) -> bytes:
        return bytes(self._s3.get_object(Bucket=BUCKET, Key=key)["Body"].read())

    def get_range(self, key: str, offset: int, length: int) -> bytes:
        reply = self._s3.get_object(Bucket=BUCKET, Key=key, Range=f"bytes={offset}-{offset + length - 1}")
        return bytes(reply["Body"].read())

    def put(self, key: str, data: bytes) -> None:
        self._s3.put_object(Bucket=BUCKET, Key=key, Body=data)


class ObstoreObjects:
    def __init__(self, server: Server) -> None:
        self._store = of_obstore(server)

    def get(self, key: str) -> memoryview:
        return memoryview(self._store.get(key).bytes())

    def get_range(self, key: str, offset: int, length: int) -> memoryview:
        return memoryview(self._store.get_range(key, start=offset, length=length))

    def put(self, key: str, data: bytes) -> None:
        self._store.put(key, data, use_multipart=False)
