"""Decides whether a URL is in Crowfly, and fetches its small files."""

import fnmatch
import importlib
from contextlib import closing
from pathlib import Path

import boto3
import botocore
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

import crowfly
from crowfly._boto3 import failover
from crowfly._boto3.store import is_amazons
from crowfly._core.connection import log
from crowfly._install.botocore_clients import for_any_server


def cache_folder() -> Path:
    return Path(importlib.import_module("vllm.envs").VLLM_CACHE_ROOT)


def _own_endpoint(session: boto3.Session) -> str | None:
    """The one that boto3 would use, unless that is AWS. An unsigned client looks for no keys, so it sends nothing."""
    with closing(session.client("s3", config=Config(signature_version=botocore.UNSIGNED))) as unsigned:
        return None if is_amazons(endpoint := unsigned.meta.endpoint_url) else str(endpoint)


def _client_for_crowfly_url(url: str) -> crowfly.Client:
    session = boto3.Session()
    if not failover.listed(None) and not _own_endpoint(session):
        raise ValueError(f"cannot load {url}: name the gateway in AWS_ENDPOINT_URL or CROWFLY_ENDPOINTS")
    return crowfly.client("s3", session=session)


def _client_for_s3_url() -> crowfly.Client | None:
    """None unless the endpoint is a gateway."""
    try:
        if (endpoint := _own_endpoint(session := boto3.Session())) is None:
            return None
        client = for_any_server("s3", session, endpoint_url=endpoint, path="auto")
    except (BotoCoreError, ClientError, ValueError):
        return None  # vLLM's own S3 client may put up with these settings.
    if client._store.serves_endpoint():
        return client  # type: ignore[no-any-return]
    if client._store.is_unanswered():
        log.warning(
            "leaving s3:// to vLLM, as %s could not be asked if it is a gateway: check it, and the keys", endpoint
        )
    client.close()
    return None


def fetch(url: str, load_format: str | None) -> str | None:
    """The model's local folder, or None if the URL is another server's. Without a format, it needs no weights."""
    client = _client_for_s3_url() if url.startswith("s3://") else _client_for_crowfly_url(url)
    if client is None:
        return None
    from crowfly.torch._location import Location
    from crowfly.torch._model_folder import fetch_folder
    from crowfly.torch._model_version import ModelVersion

    with closing(client):
        version = ModelVersion.current(Location.of(url, client))
        if load_format not in (None, "dummy"):
            has_mistrals = bool(fnmatch.filter(version.files, "consolidated*.safetensors"))
            is_mistrals = load_format == "mistral" or (load_format == "auto" and has_mistrals)
            version.require_weights("consolidated" if is_mistrals else "model")
        return str(fetch_folder(version, cache_folder(), client))
