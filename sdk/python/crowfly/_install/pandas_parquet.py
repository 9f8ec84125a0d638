"""pandas gives an s3:// URL of Parquet to pyarrow's own S3 client, and not to fsspec, unless it has storage options."""

import functools
import importlib.util
import os
import re
from typing import Any

import botocore.session

from crowfly._boto3.client import Client
from crowfly._core.connection import log

# To pyarrow or fsspec, those that are left out bring keys, options, escapes or another file system.
_PLAIN_URL = re.compile(r"s3://[^/@:]+/(?!.*::)[^?#%]*")


def patch(parquet: Any) -> None:
    resolve = getattr(parquet, "_get_path_or_handle", None)
    if resolve is None:
        log.warning("pandas will use plain S3 for Parquet, because it has changed: give it storage_options={}")
        return

    @functools.wraps(resolve)
    def resolve_directly(path: Any, fs: Any, *positional: Any, **named: Any) -> Any:
        is_for_pyarrow = fs is None and not positional and named.get("storage_options") is None
        if is_for_pyarrow and isinstance(path, str) and _PLAIN_URL.fullmatch(path) and (client := _gateways_client()):
            path = path.replace("s3", "crowfly", 1)
            named["storage_options"] = {"client": client, "skip_instance_cache": True}
        return resolve(path, fs, *positional, **named)

    parquet._get_path_or_handle = resolve_directly


@functools.cache
def _loader() -> Any:
    return botocore.session.Session().get_component("data_loader")


def _gateways_client() -> Client | None:
    """For the endpoint that pyarrow would use, if that is a gateway. Like pyarrow, it finds keys afresh each time."""
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL") or ""
    if "://" not in endpoint or importlib.util.find_spec("fsspec") is None:
        return None
    session = botocore.session.Session()
    session.register_component("data_loader", _loader())
    client = session.create_client("s3", endpoint_url=endpoint)
    return client if isinstance(client, Client) and client._store.serves_endpoint() else None
