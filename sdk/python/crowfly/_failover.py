"""Moves the requests that botocore makes between several endpoints, as the SDK moves its own."""

import dataclasses
import time
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from botocore import exceptions

from crowfly._connection import log

_CONTEXT_KEY = "crowfly_tour"
_AVOIDED_S = 30
_AVOIDED_AFTER_SLOW_FAILURE_S = 300  # Finding that it still hangs costs a timeout.
_SLOW_FAILURE_S = 1
_UNAVAILABLE = (502, 503, 504)
_LOST = (
    exceptions.ConnectionError,
    exceptions.ConnectionClosedError,
    exceptions.IncompleteReadError,
    exceptions.ReadTimeoutError,
    exceptions.ResponseStreamingError,
)


class _Failure(NamedTuple):
    avoided_until: float = 0
    was_slow: bool = False


@dataclasses.dataclass
class _Tour:
    """One call's way round the endpoints."""

    at: str = ""
    began: float = 0
    next: str | None = None  # None for the preferred one.
    causes: dict[str, str] = dataclasses.field(default_factory=dict)  # Of each endpoint that failed.


class Failover:
    """Any thread may use it. It has no lock for a fork to catch held: a race costs one more attempt at most."""

    def __init__(self, boto: Any, urls: Sequence[str]) -> None:
        """`boto` was made for the first of `urls`."""
        self._urls = urls
        self._meta = boto.meta
        self._current = urls[0]
        self._failures = dict.fromkeys(urls, _Failure())
        self._boto_needs_retry = boto._endpoint._needs_retry

    @staticmethod
    def install(boto: Any, urls: Sequence[str]) -> None:
        failover = Failover(boto, urls)
        boto.meta.events.register_first("before-sign.s3", failover._aim)
        # A handler of needs-retry would not do: botocore's own raises once the attempts are spent.
        boto._endpoint._needs_retry = failover._needs_retry

    def _choose(self, candidates: Iterable[str]) -> str:
        now, current = time.monotonic(), self._current
        return min(candidates, key=lambda url: (max(now, self._failures[url].avoided_until), url != current))

    def _is_costly(self, url: str) -> bool:
        failure = self._failures[url]
        return failure.was_slow and time.monotonic() < failure.avoided_until

    def _aim(self, request: Any, **_: Any) -> None:
        """Each attempt comes here with the first endpoint's URL, as does what is presigned."""
        host, first = urlsplit(request.url).netloc, urlsplit(self._urls[0]).netloc
        if host != first and not host.endswith(f".{first}"):
            request.context.pop(_CONTEXT_KEY, None)  # A handler has sent it elsewhere.
            return
        tour = request.context.setdefault(_CONTEXT_KEY, _Tour())
        tour.at, tour.next, tour.began = tour.next or self._choose(self._urls), None, time.monotonic()
        bucket = host.removesuffix(first)  # With virtual addressing.
        request.url = request.url.replace(f"://{host}", f"://{bucket}{urlsplit(tour.at).netloc}", 1)

    def _needs_retry(
        self, attempts: int, model: Any, request: dict[str, Any], response: Any = None, error: Exception | None = None
    ) -> bool:
        def boto_retries() -> bool:
            return bool(self._boto_needs_retry(attempts, model, request, response, error))

        tour: _Tour | None = request["context"].get(_CONTEXT_KEY)
        if tour is None or (error and not isinstance(error, _LOST)):
            return boto_retries()
        if not error and response[0].status_code not in _UNAVAILABLE:
            self._note_answer(tour.at)
            return boto_retries()

        was_slow = isinstance(error, exceptions.ReadTimeoutError | exceptions.ConnectTimeoutError)
        was_slow |= time.monotonic() - tour.began >= _SLOW_FAILURE_S
        avoided_s = _AVOIDED_AFTER_SLOW_FAILURE_S if was_slow else _AVOIDED_S
        self._failures[tour.at] = _Failure(time.monotonic() + avoided_s, was_slow)
        tour.causes[tour.at] = str(error) if error else f"answered {response[0].status_code}"

        untried = [url for url in self._urls if url not in tour.causes]
        if not untried:
            if error:
                error.add_note("; ".join(f"{url}: {cause}" for url, cause in tour.causes.items()))
            return boto_retries()
        # A gateway that is only busy is a better bet than one that hung, which is left until last.
        if not error and not was_slow and all(map(self._is_costly, untried)) and boto_retries():
            return True
        tour.next = self._choose(untried)
        return True

    def _note_answer(self, url: str) -> None:
        self._failures[url] = _Failure()
        left = self._current
        if self._failures[left].avoided_until:
            self._current = self._meta._endpoint_url = url
            log.info("using %s, since %s failed", url, left)
