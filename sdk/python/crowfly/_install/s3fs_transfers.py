"""Moves s3fs's bytes directly. Its class, its options and all its other requests stay its own.

s3fs asks get_s3() for an aiobotocore client before each request. What it now gets offers the three calls that carry
an object's bytes to a drop-in client first, which has the same endpoint, settings and keys.
"""

import asyncio
import functools
import importlib
import inspect
import io
import threading
from types import ModuleType
from typing import Any, Self

from botocore.config import Config
from botocore.credentials import Credentials
from botocore.exceptions import BotoCoreError

from crowfly._boto3 import handlers, internals, put_object, sources
from crowfly._boto3.call import Declined, declining, fall_back_for_handler
from crowfly._boto3.pickled_config import core_session
from crowfly._core.connection import log
from crowfly._core.threads import Threads
from crowfly._install import botocore_clients

_READ_BYTES = 2 << 20  # s3fs asks for 64 KiB at a time, and each read is a trip to a thread.
# The others, such as a TLS context or a resolver, decide whom the client talks to.
_CONNECTOR_TUNING = {"force_close", "keepalive_timeout", "ttl_dns_cache", "use_dns_cache"}

_threads = Threads(32)


def patch(s3fs: ModuleType) -> None:
    get_s3 = getattr(s3fs.S3FileSystem, "get_s3", None)
    if not inspect.iscoroutinefunction(get_s3):
        log.warning("s3fs will use plain S3, because this release of it has no get_s3(): upgrade s3fs or crowfly")
        return

    @functools.wraps(get_s3)
    async def get_direct_s3(fs: Any, *positional: Any, **named: Any) -> Any:
        plain = await get_s3(fs, *positional, **named)
        if plain is None or not botocore_clients.may_go_direct(plain):
            return plain
        if "crowfly_direct" not in vars(plain):
            plain.crowfly_direct = _direct(plain, fs.session)
        return plain.crowfly_direct or plain

    s3fs.S3FileSystem.get_s3 = get_direct_s3


def _direct(plain: Any, session: Any) -> "_Direct | None":
    try:
        if internals.credentials_of(plain) is None or set(plain.meta.config.connector_args) - _CONNECTOR_TUNING:
            return None
        return _Direct(plain, session)
    except (AttributeError, TypeError, BotoCoreError) as error:
        log.warning("s3fs is using plain S3, because aiobotocore has changed (%s): upgrade crowfly", error)
        return None


class _BorrowedKeys(Credentials):  # type: ignore[misc]
    """The latest of aiobotocore's credentials, which only its event loop can refresh."""

    def __init__(self, source: Any) -> None:
        super().__init__("", "")
        self._source = source
        self._frozen: Any = None

    async def update(self) -> None:
        self._frozen = await self._source.get_frozen_credentials()

    def get_frozen_credentials(self) -> Any:
        return self._frozen


class _Direct:
    def __init__(self, plain: Any, session: Any) -> None:
        self._plain, self._keys = plain, _BorrowedKeys(internals.credentials_of(plain))
        meta, core = plain.meta, core_session(session.instance_variables())
        core.register_component("data_loader", session.get_component("data_loader"))
        internals.set_credentials(core, self._keys)
        config = Config(**{name: getattr(meta.config, name) for name in Config.OPTION_DEFAULTS})
        drop_in = core.create_client(
            "s3", meta.region_name, verify=internals.verify_of(plain), endpoint_url=meta.endpoint_url, config=config
        )
        self._drop_in, self._store = declining(drop_in), drop_in._store
        handlers.registrations(plain)  # It raises if they cannot be found.
        meta.events.register_last("after-call.s3", self._store.note_reply)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._plain, name)

    async def get_object(self, **arguments: Any) -> Any:
        return await self._transfer("get_object", arguments)

    async def put_object(self, **arguments: Any) -> Any:
        if put_object.is_small(self._store, sources.remaining_bytes(arguments.get("Body", b""))):
            return await self._plain.put_object(**arguments)
        return await self._transfer("put_object", arguments)

    async def upload_part(self, **arguments: Any) -> Any:
        return await self._transfer("upload_part", arguments)

    async def _transfer(self, method: str, arguments: dict[str, Any]) -> Any:
        # Once the main thread has ended, Python's thread pools take no more work.
        if not self._store.is_left_alone() and threading.main_thread().is_alive():
            await self._keys.update()
            if response := await _threads.run(lambda: self._try_direct(method, arguments)):
                if "Body" in response:
                    size, streaming = response["ContentLength"], importlib.import_module("aiobotocore.response")
                    raw = _RawResponse(response["Body"], size, self._keys, self._plain.meta.endpoint_url)
                    response["Body"] = streaming.StreamingBody(raw, size)
                return response
        return await getattr(self._plain, method)(**arguments)

    def _try_direct(self, method: str, arguments: dict[str, Any]) -> Any:
        operation = self._plain.meta.method_to_api_mapping[method]
        if event := handlers.missed_by_another_client(self._plain, operation):
            fall_back_for_handler(self._store, operation, event)
            return None
        try:
            return getattr(self._drop_in, method)(**arguments)
        except Declined:
            return None


class _RawResponse:
    """Stands for aiohttp's response, and for its content, inside aiobotocore's own StreamingBody."""

    def __init__(self, body: Any, size: int, keys: _BorrowedKeys, url: str) -> None:
        self._body, self._unread, self._keys, self.url = body, size, keys, url
        self._ahead = io.BytesIO()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()

    @property
    def content(self) -> Self:
        return self

    def at_eof(self) -> bool:
        return not self._unread

    async def read(self, n: int = -1) -> bytes:
        data = self._ahead.read(n)
        if n < 0:
            data += await self._fetch(None)
        elif n and not data:
            self._ahead = io.BytesIO(await self._fetch(max(n, _READ_BYTES)))
            data = self._ahead.read(n)
        self._unread -= len(data)
        return data

    async def _fetch(self, count: int | None) -> bytes:
        try:
            await self._keys.update()
            data: bytes = await _threads.run(lambda: self._body.read(count))
        except asyncio.CancelledError:
            self._ahead.close()  # The read may have taken bytes, which a later one would skip.
            raise
        return data

    def close(self) -> None:
        self._body.close()
