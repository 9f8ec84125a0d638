"""pandas gives an s3:// URL of Parquet or ORC to pyarrow's own S3 client, and not to fsspec."""

import functools
import importlib.util
import os
import re
from typing import Any

import botocore.session
from botocore.exceptions import BotoCoreError, ClientError

from crowfly._boto3 import internals
from crowfly._boto3.client import Client
from crowfly._core.connection import log

# To pyarrow or fsspec, those that are left out bring keys, options or another file system.
_PLAIN_URL = re.compile(r"s3://[^/@:?#%]+(/(?!.*::)[^?#]*)?")


def patch_parquet(parquet: Any) -> None:
    resolve = getattr(parquet, "_get_path_or_handle", None)
    if resolve is None:
        log.warning("pandas will use plain S3 for Parquet, because it has changed: give it storage_options={}")
        return

    @functools.wraps(resolve)
    def resolve_directly(path: Any, fs: Any, *positional: Any, **named: Any) -> Any:
        is_for_pyarrow = fs is None and not positional and named.get("storage_options") is None
        if is_for_pyarrow and (client := _gateways_client(path)) and (name := _as_pyarrow_reads(path)):
            kind = importlib.import_module("crowfly.fsspec").CrowflyFileSystem
            path, fs = name.rstrip("/"), kind(client=client, skip_instance_cache=True)
        return resolve(path, fs, *positional, **named)

    parquet._get_path_or_handle = resolve_directly


def patch_orc(orc: Any) -> None:
    """read_orc opens its URL with fsspec, and then prefers pyarrow's client if is_fsspec_url() says that it is one."""
    is_url = getattr(orc, "is_fsspec_url", None)
    if is_url is None:
        log.warning("pandas may use plain S3 for ORC, because it has changed: give it a file from fsspec.open")
        return
    orc.is_fsspec_url = lambda path: is_url(path) and not _gateways_client(path)


def _as_pyarrow_reads(url: str) -> str | None:
    """BUCKET/KEY, with escapes decoded. None if pyarrow refuses them, and pandas then turns to fsspec itself."""
    name = url.removeprefix("s3://")
    if "%" not in name:
        return name
    try:
        return str(importlib.import_module("pyarrow.fs").FileSystem.from_uri(f"file:///{name}")[1][1:])
    except ValueError:
        return None


@functools.cache
def _loader() -> Any:
    return botocore.session.Session().get_component("data_loader")


def _gateways_client(url: object) -> Client | None:
    """For the endpoint that pyarrow would use, if that is a gateway. Like pyarrow, it finds keys afresh each time."""
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL") or ""
    is_plain = isinstance(url, str) and _PLAIN_URL.fullmatch(url)
    if not is_plain or "://" not in endpoint or importlib.util.find_spec("fsspec") is None:
        return None
    # pyarrow puts up with settings that botocore refuses, and sends unsigned requests if it finds no keys.
    try:
        session = botocore.session.Session()
        session.register_component("data_loader", _loader())
        client = session.create_client("s3", endpoint_url=endpoint)
        if not isinstance(client, Client) or (credentials := internals.credentials_of(client)) is None:
            return None
        credentials.get_frozen_credentials()
    except (BotoCoreError, ClientError, OSError, RuntimeError, ValueError):
        return None
    return client if client._store.serves_endpoint() else None
