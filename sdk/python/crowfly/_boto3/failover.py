"""Moves the requests that botocore sends between several endpoints. The SDK's rules choose among them."""

import os
import time
from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import urlsplit

from botocore import exceptions

from crowfly import _native
from crowfly._boto3 import internals
from crowfly._core.connection import log

_ATTEMPTS, _BEGAN = "crowfly_attempts", "crowfly_began"  # In botocore's request context.
_SLOW_FAILURE_S = 1
_UNAVAILABLE = (502, 503, 504)
_TIMEOUTS = (exceptions.ReadTimeoutError, exceptions.ConnectTimeoutError)
_BROKEN = (exceptions.ConnectionClosedError, exceptions.IncompleteReadError, exceptions.ResponseStreamingError)
_LOST = (exceptions.ConnectionError, *_TIMEOUTS, *_BROKEN)


def listed(endpoint_url: str | Sequence[str] | None) -> list[str]:
    """What the argument names, or else CROWFLY_ENDPOINTS; empty if the choice is boto3's."""
    if endpoint_url is None:
        endpoint_url = os.environ.get("CROWFLY_ENDPOINTS") or None
    if isinstance(endpoint_url, list | tuple):
        if not endpoint_url:
            raise ValueError("the list of endpoints is empty")
        endpoint_url = ",".join(endpoint_url)
    if not isinstance(endpoint_url, str):
        return []
    return [url.strip(" \t").lower() for url in endpoint_url.split(",")] if "," in endpoint_url else [endpoint_url]


def beside(url: str) -> list[str]:
    """The URL, and then the rest of CROWFLY_ENDPOINTS if it is one of them."""
    named, own = [each.lower().rstrip("/") for each in listed(None)], url.lower().rstrip("/")
    return [own, *(each for each in named if each != own)] if own in named else [url]


def endpoints_of(urls: Sequence[str]) -> _native.Endpoints | None:
    try:
        return _native.Endpoints(",".join(urls)) if len(urls) > 1 else None
    except _native.Error as error:
        raise ValueError(str(error)) from None


def install(boto: Any, endpoints: _native.Endpoints) -> None:
    first = urlsplit(boto.meta.endpoint_url).netloc
    internals.set_endpoint_url(boto, endpoints.preferred)

    def aim(request: Any, **_: Any) -> None:
        """Each attempt comes here with the first endpoint's URL, as does what is presigned."""
        host, context = urlsplit(request.url).netloc, request.context
        if host != first and not host.endswith(f".{first}"):
            context.pop(_ATTEMPTS, None)  # A handler has sent it elsewhere.
            return
        url = context.setdefault(_ATTEMPTS, _native.Attempts(endpoints)).choose()
        context[_BEGAN] = time.monotonic()
        bucket = host.removesuffix(first)  # With virtual addressing.
        request.url = request.url.replace(f"://{host}", f"://{bucket}{urlsplit(url).netloc}", 1)

    def needs_retry(boto_retries: Callable[[], bool], context: dict[str, Any], response: Any, error: Any) -> bool:
        attempts: _native.Attempts | None = context.get(_ATTEMPTS)
        if attempts is None or (error and not isinstance(error, _LOST)):
            return boto_retries()
        if not error and response.status_code not in _UNAVAILABLE:
            attempts.note_answer()
            if (url := endpoints.preferred) != (left := boto.meta.endpoint_url):
                internals.set_endpoint_url(boto, url)
                log.info("using %s, since %s failed", url, left)
            return boto_retries()
        was_slow = isinstance(error, _TIMEOUTS) or time.monotonic() - context[_BEGAN] >= _SLOW_FAILURE_S
        attempts.note_failure(not error, was_slow, str(error) if error else f"answered {response.status_code}")
        if not error:
            return attempts.move_on(True) or boto_retries() or attempts.move_on(False)
        if attempts.move_on(False):
            return True
        error.add_note(attempts.account())
        return boto_retries()

    boto.meta.events.register_first("before-sign.s3", aim)
    internals.decide_retries(boto, needs_retry)
