"""A native client with a boto3 client's settings and credentials."""

import logging
import os
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar
from urllib.parse import urlsplit

import botocore
from botocore.exceptions import NoCredentialsError
from botocore.httpsession import get_cert_path

from crowfly import _errors, _native

log = logging.getLogger("crowfly")

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_BOTO_DEFAULT_TIMEOUT_S = 60
_NO_TIMEOUT_S = 24 * 3600
_REFRESH_INTERVAL_S = 20


def obstacle(boto: Any) -> tuple[str, str] | None:
    """The reason and detail, if these settings leave everything to boto3."""
    return next(filter(None, (_obstacle_at(url, boto) for url in boto._endpoint_urls)), None)


def _obstacle_at(url: str, boto: Any) -> tuple[str, str] | None:
    http = boto._endpoint.http_session
    if (urlsplit(url).hostname or "").endswith((".amazonaws.com", ".amazonaws.com.cn", ".api.aws")):
        return "not_crowfly", f"{url} is Amazon's"
    if urlsplit(url).path.strip("/"):
        return "configuration", f"the endpoint {url} has a path"
    if boto.meta.config.signature_version is botocore.UNSIGNED:
        return "configuration", "requests are unsigned"
    if http._proxy_config.proxy_url_for(url):
        return "configuration", f"{url} is reached through a proxy; name its host in NO_PROXY"
    if http._cert_file:
        return "configuration", "a client certificate is set"
    return None


def _milliseconds(seconds: float | None) -> int:
    return max(1, round(1000 * (_NO_TIMEOUT_S if seconds is None else seconds)))


def _config(boto: Any, path: str, consistency: str) -> _native.Config:
    config, settings, verify = _native.Config(), boto.meta.config, boto._endpoint.http_session._verify
    config.endpoint = ",".join(boto._endpoint_urls)
    if boto.meta.region_name not in (None, "aws-global"):
        config.region = boto.meta.region_name
    config.verify_tls = bool(verify)
    if verify:
        config.ca_bundle = os.fspath(get_cert_path(verify))
    config.path, config.consistency = _native.Path[path], _native.Consistency[consistency]
    retries = settings.retries or {}
    config.max_attempts = retries.get("total_max_attempts", 5 if retries.get("mode", "legacy") == "legacy" else 3)
    # It applies to each path to a device too, where boto3's minute would delay every fallback.
    if settings.connect_timeout != _BOTO_DEFAULT_TIMEOUT_S:
        config.connect_timeout_ms = _milliseconds(settings.connect_timeout)
    config.stall_timeout_ms = _milliseconds(settings.read_timeout)
    config.host_nqn = os.environ.get("CROWFLY_HOST_NQN", "")
    config.engine_threads = _number_in("CROWFLY_ENGINE_THREADS", 1, 256, config.engine_threads)
    config.hedge_after_ms = _number_in("CROWFLY_HEDGE_AFTER_MS", 0, 3_600_000, config.hedge_after_ms)
    config.busy_poll_us = _number_in("CROWFLY_BUSY_POLL_US", 0, 1_000_000, config.busy_poll_us)
    config.restart_wait_ms = 1000 * _number_in("CROWFLY_RESTART_WAIT_S", 0, 86_400, config.restart_wait_ms // 1000)
    config.use_attached = _number_in("CROWFLY_USE_ATTACHED", 0, 1, 1) == 1
    config.prefetch_bytes = _number_in("CROWFLY_PREFETCH_MIB", 0, 1 << 20, config.prefetch_bytes >> 20) << 20
    return config


class BadVariableError(ValueError):
    """Unlike other bad settings, it is no reason to leave the call to boto3."""


def _number_in(variable: str, least: int, most: int, default: int) -> int:
    text = os.environ.get(variable) or str(default)
    if not text.isdecimal() or not least <= int(text) <= most:
        raise BadVariableError(f"{variable} must be a number from {least} to {most}, not {text!r}")
    return int(text)


def _refresh_while_idle(reference: "weakref.ref[Connection]") -> None:
    """Leases are renewed in the background, and need good credentials even if no call is made."""
    while True:
        time.sleep(_REFRESH_INTERVAL_S)
        if (connection := reference()) is None:
            return
        try:
            connection.pass_credentials()
        except Exception:
            log.debug("could not refresh the credentials", exc_info=True)
        del connection


class Connection:
    """Of one process. Any thread may use it."""

    def __init__(self, boto: Any, path: str, consistency: str) -> None:
        self._boto = boto
        self._credentials = boto._request_signer._credentials
        if self._credentials is None:
            raise NoCredentialsError
        self._passed = None
        self.native = _native.Client(_config(boto, path, consistency))
        if hasattr(self._credentials, "refresh_needed"):
            arguments = [weakref.ref(self)]
            threading.Thread(target=_refresh_while_idle, args=arguments, name="crowfly-keys", daemon=True).start()

    def pass_credentials(self) -> None:
        keys = self._credentials.get_frozen_credentials()
        if keys != self._passed:
            self.native.set_credentials(keys.access_key, keys.secret_key, keys.token or "")
            self._passed = keys

    def call(
        self, operation: str, function: Callable[_Arguments, _Result], *args: _Arguments.args, **kw: _Arguments.kwargs
    ) -> _Result:
        """Calls the native module with current credentials, logs what it has to say, and raises as boto3 would."""
        self.pass_credentials()
        try:
            return function(*args, **kw)
        except _native.Error as error:
            raise self.translated(operation, error) from None
        finally:
            for level, message in self.native.take_logs():
                log.log(logging.getLevelNamesMapping()[level], "%s", printable(message))

    def translated(self, operation: str, error: _native.Error) -> Exception:
        return _errors.translated(self._boto, operation, error)


def printable(text: str) -> str:
    """Keeps a key's line breaks and escapes out of a log."""
    return text if text.isprintable() else repr(text)
