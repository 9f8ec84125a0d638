"""Reads a list of endpoints, by the SDK's rules."""

import os
import random
from collections.abc import Sequence
from urllib.parse import urlsplit


def listed(endpoint_url: str | Sequence[str] | None) -> list[str]:
    """What the argument names, or else CROWFLY_ENDPOINTS; empty if the choice is boto3's.

    They are shuffled, so that a fleet spreads at the start, and again when a gateway fails.
    """
    if endpoint_url is None:
        endpoint_url = os.environ.get("CROWFLY_ENDPOINTS") or None
    if isinstance(endpoint_url, list | tuple):
        if not endpoint_url:
            raise ValueError("the list of endpoints is empty")
        endpoint_url = ",".join(endpoint_url)
    if not isinstance(endpoint_url, str):
        return []
    if "," not in endpoint_url:
        return [endpoint_url]
    urls = list(dict.fromkeys(_checked(entry.strip(" \t")) for entry in endpoint_url.split(",")))
    for url in urls:
        if urlsplit(url).scheme != urlsplit(urls[0]).scheme:
            raise ValueError(f"the endpoints {urls[0]} and {url} mix http and https: use one scheme for all")
    # Not the module's generator, which the ranks of a job often seed alike.
    random.SystemRandom().shuffle(urls)
    return urls


def _checked(url: str) -> str:
    if not url:
        raise ValueError("the list of endpoints has an empty entry: remove the spare comma")
    if "@" in url:
        raise ValueError("the endpoint must not hold a user name or password")
    try:
        parts = urlsplit(url)
        has_address = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        has_address = False
    if not has_address or parts.path not in ("", "/") or any(letter in url for letter in "?# \t"):
        raise ValueError(f"the endpoint {url} is not of the form http://HOST[:PORT] or https://HOST[:PORT]")
    return f"{parts.scheme}://{parts.netloc.lower()}"
