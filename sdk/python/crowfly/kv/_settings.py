"""A cache from the settings that a user has given an engine."""

from collections.abc import Mapping
from typing import Any

from crowfly.kv._cache import Cache

NAMES = ("url", "endpoint_url", "path", "timeout_s", "threads")


def open_cache(settings: Mapping[str, Any], namespace: object, where: str) -> Cache:
    """`where` is the engine's name for the settings."""
    if unknown := settings.keys() - NAMES:
        raise ValueError(f"Crowfly has no setting {min(unknown)!r} in {where}. It has {', '.join(NAMES)}")
    if "url" not in settings:
        raise ValueError(f'Crowfly needs a "url" in {where}, such as "s3://kv-cache"')
    return Cache(namespace=namespace, **settings)
