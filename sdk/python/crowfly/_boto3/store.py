"""The core's store, with a boto3 client's settings, credentials and exceptions."""

import functools
import os
import threading
import time
import weakref
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.parse import urlsplit

import botocore
from botocore.exceptions import NoCredentialsError

from crowfly import _native
from crowfly._boto3 import errors, internals
from crowfly._core.connection import Connection, Keys, log
from crowfly._core.store import Store

_REMEMBERED_UPLOADS = 1024
_BOTO_DEFAULT_TIMEOUT_S = 60
_NO_TIMEOUT_S = 24 * 3600
_REFRESH_INTERVAL_S = 20


def is_amazons(url: str) -> bool:
    return (urlsplit(url).hostname or "").endswith((".amazonaws.com", ".amazonaws.com.cn", ".api.aws"))


def obstacle(boto: Any, urls: Sequence[str]) -> tuple[str, str] | None:
    """The reason and detail, if the native client cannot send requests as these settings ask."""
    hidden = internals.settings_of(boto)
    for url in urls:
        if is_amazons(url):
            return "not_crowfly", f"{url} is Amazon's"
        if urlsplit(url).path.strip("/"):
            return "configuration", f"the endpoint {url} has a path"
        if hidden.proxy_for(url):
            return "configuration", f"{url} is reached through a proxy; name its host in NO_PROXY"
    if boto.meta.config.signature_version is botocore.UNSIGNED:
        return "configuration", "requests are unsigned"
    if hidden.client_certificate:
        return "configuration", "a client certificate is set"
    return None


def _milliseconds(seconds: float | None) -> int:
    return max(1, round(1000 * (_NO_TIMEOUT_S if seconds is None else seconds)))


def _native_config(boto: Any, urls: Sequence[str]) -> _native.Config:
    config, settings, hidden = _native.Config(), boto.meta.config, internals.settings_of(boto)
    config.endpoint = ",".join(urls)
    if boto.meta.region_name not in (None, "aws-global"):
        config.region = boto.meta.region_name
    config.verify_tls = bool(hidden.verify)
    if config.verify_tls:
        config.ca_bundle = os.fspath(hidden.ca_bundle)
    retries = settings.retries or {}
    config.max_attempts = retries.get("total_max_attempts", 5 if retries.get("mode", "legacy") == "legacy" else 3)
    # It applies to each path to a device too, where boto3's minute would delay every fallback.
    if settings.connect_timeout != _BOTO_DEFAULT_TIMEOUT_S:
        config.connect_timeout_ms = _milliseconds(settings.connect_timeout)
    config.stall_timeout_ms = _milliseconds(settings.read_timeout)
    return config


def current_keys(credentials: Any) -> Keys:
    frozen = credentials.get_frozen_credentials()
    return frozen.access_key, frozen.secret_key, frozen.token or ""


def _refresh_while_idle(reference: "weakref.ref[Connection]") -> None:
    """Leases are renewed in the background, and need good credentials even if no call is made."""
    while True:
        time.sleep(_REFRESH_INTERVAL_S)
        if (connection := reference()) is None:
            return
        try:
            connection.pass_keys()
        except Exception:
            log.debug("could not refresh the credentials", exc_info=True)
        del connection


class BotoStore(Store):
    def __init__(self, client: Any, boto: Any, urls: Sequence[str], path: str, consistency: str) -> None:
        """`boto` is boto3's own client, whose calls are neither routed nor counted. `client` is the drop-in over it."""
        self.client, self.boto, self.urls = client, boto, urls
        self.upload_algorithm = functools.lru_cache(_REMEMBERED_UPLOADS)(self._ask_algorithm)
        super().__init__(path, consistency)

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self.client, "_store")

    def _start_afresh(self) -> None:
        super()._start_afresh()
        self._pool: ThreadPoolExecutor | None = None

    def close(self) -> None:
        self.boto.close()
        with self._lock:
            self._pool = None
        super().close()

    def _connect(self) -> Connection:
        if (credentials := internals.credentials_of(self.boto)) is None:
            raise NoCredentialsError
        return self._connect_with(self._completed(_native_config(self.boto, self.urls)), credentials)

    def _connect_with(self, config: _native.Config, credentials: Any) -> Connection:
        connection = Connection(config, self.translated, functools.partial(current_keys, credentials))
        if hasattr(credentials, "refresh_needed"):
            arguments = [weakref.ref(connection)]
            threading.Thread(target=_refresh_while_idle, args=arguments, name="crowfly-keys", daemon=True).start()
        return connection

    def translated(self, operation: str, error: _native.Error) -> Exception:
        return errors.translated(self.boto, self.urls, operation, error)

    def _ask_algorithm(self, bucket: str, key: str, upload_id: str) -> str:
        """The checksum algorithm that a multipart upload was made with, perhaps by another process, if it has one."""
        listed = self.boto.list_parts(Bucket=bucket, Key=key, UploadId=upload_id, MaxParts=1)
        return str(listed.get("ChecksumAlgorithm", ""))

    def pool(self) -> ThreadPoolExecutor:
        """For boto3's calls. A task must not wait for another."""
        with self._lock:
            if self._pool is None:
                self._pool = ThreadPoolExecutor(self.boto.meta.config.max_pool_connections, "crowfly-plain")
            return self._pool

    def count_plain(self, read: int = 0, written: int = 0) -> None:
        with self._lock:
            self._totals.update(gateway_read_bytes=read, gateway_write_bytes=written)
