"""Makes a client from storage options, in crowfly.client's spelling or in s3fs's."""

from collections.abc import Callable
from typing import Any

import boto3
import botocore
from botocore.config import Config
from fsspec import available_protocols

import crowfly

_S3FS_NAMES = {
    "key": "aws_access_key_id",
    "secret": "aws_secret_access_key",
    "token": "aws_session_token",
    "username": "aws_access_key_id",
    "password": "aws_secret_access_key",
}
# What fsspec gives every file system; what tunes s3fs's own caches and requests; and open()'s arguments, which Hugging
# Face datasets passes as options.
_WITHOUT_EFFECT = {
    *("use_listings_cache", "listings_expiry_time", "max_paths", "batch_size"),
    *("cache_regions", "fixed_upload_size", "local_expiry_check"),
    *("default_block_size", "default_cache_type", "default_fill_cache"),
    *("block_size", "buffering", "compression", "encoding", "errors", "newline"),
}
# Hugging Face datasets adds these to client_kwargs, whatever the protocol.
_FOR_HTTP_URLS = {"requote_redirect_url", "trust_env"}


def client_from(options: dict[str, Any], make: Callable[..., Any]) -> "crowfly.Client":
    """`make` takes the arguments of crowfly.client."""
    ignored = _WITHOUT_EFFECT.union(available_protocols())
    options = {name: value for name, value in options.items() if name not in ignored and value is not None}
    # pandas adds this one by itself, to try again after a refusal.
    anonymous = options.pop("anon", False)
    client: crowfly.Client | None = options.pop("client", None)
    if client is not None:
        if options:
            raise TypeError(f"client= cannot be combined with {', '.join(sorted(options))}")
        if not isinstance(client, crowfly.Client):
            raise TypeError(f"client= takes what crowfly.client() returns, not {type(client).__name__}")
        return client

    arguments: dict[str, Any] = {}

    def add(name: str, value: object) -> None:
        if value is not None and arguments.setdefault(name, value) != value:
            raise TypeError(f"the storage options give {name} twice, with different values")

    for name, value in options.pop("client_kwargs", {}).items():
        if name not in _FOR_HTTP_URLS:
            add(name, value)
    if "use_ssl" in arguments:
        options.pop("use_ssl", None)  # As in s3fs.
    if not isinstance(session := options.get("session"), boto3.Session | None):
        raise TypeError(f"session= takes a boto3.Session, not {type(session).__name__}: give that, or profile=")
    if "profile" in options:
        add("session", boto3.Session(profile_name=options.pop("profile")))
    settings = options.pop("config_kwargs", {}) | ({"signature_version": botocore.UNSIGNED} if anonymous else {})
    for name, value in options.items():
        add(_S3FS_NAMES.get(name, name), value)
    if settings:
        arguments["config"] = arguments.get("config", Config()).merge(Config(**settings))
    made: crowfly.Client = make("s3", **arguments)
    return made
