"""crowfly.client for asyncio.

    async with crowfly.aio.client("s3") as s3:
        response = await s3.get_object(Bucket="models", Key="a.bin")
        data = await response["Body"].read()

Calls run on the client's own threads. Cancelling one stops its direct I/O, and returns when its buffers are unused.
"""

import asyncio
import functools
import inspect
import sys
import threading
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator, Iterable, Mapping
from typing import Any, Concatenate, Literal, NamedTuple, ParamSpec, Self, TypeVar, cast

from botocore.eventstream import EventStream
from botocore.exceptions import WaiterError
from botocore.response import StreamingBody

from crowfly._boto3 import client as drop_in
from crowfly._boto3 import responses
from crowfly._core.cuda.buffer import for_another_thread
from crowfly._core.put_many import Objects
from crowfly._core.store import Stats
from crowfly._core.threads import Threads
from crowfly.aio._streams import Body, Opening, Reader, Writer, iterate

__all__ = ["Body", "Client", "Reader", "Writer", "client"]

_T = TypeVar("_T")
_Arguments = ParamSpec("_Arguments")


class _GetObjectResponse(responses.ObjectResponse):
    Body: Body


def client(service_name: Literal["s3"], *positional: Any, max_threads: int = 32, **arguments: Any) -> "Client":
    """Takes crowfly.client's arguments. At most max_threads calls run at once, and the others wait.

    The work of making a client is done on a thread, when it is awaited, entered with `async with`, or first called.
    """
    if service_name != "s3":
        raise ValueError(f'crowfly.aio has a client for "s3" only, not for {service_name!r}')
    return Client(functools.partial(drop_in.client, "s3", *positional, **arguments), max_threads)


class _Cancelled(Exception):
    pass


def _awaitable_transfer(
    method: Callable[Concatenate[drop_in.Client, _Arguments], None],
) -> Callable[Concatenate["Client", _Arguments], Coroutine[Any, Any, None]]:
    @functools.wraps(method)
    async def transfer(self: "Client", /, *positional: _Arguments.args, **named: _Arguments.kwargs) -> None:
        _, *given = inspect.signature(method).bind(self, *positional, **named).arguments.items()
        arguments, cancelled = dict(given), threading.Event()

        # An exception from its Callback is the one way to end a transfer that boto3 is making.
        def progress(increment: int) -> None:
            if cancelled.is_set():
                raise _Cancelled
            if callback := arguments.get("Callback"):
                callback(increment)

        watched = arguments | {"Callback": progress}
        await self._threads.run(lambda: getattr(self._blocking(), method.__name__)(**watched), cancelled.set)

    return transfer


class Client:
    """Has an awaitable form of each method of crowfly.Client."""

    def __init__(self, make: Callable[[], drop_in.Client], max_threads: int) -> None:
        self._make = make
        self._made: drop_in.Client | None = None
        self._making = threading.Lock()
        self._max_threads = max_threads
        self._threads = Threads(max_threads)

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Self:
        await self._run(lambda s3: s3.exceptions)
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Closes idle connections, and lets the threads end."""
        try:
            if self._made is not None:
                await self._threads.finish(self._made.close)
        finally:
            self._threads.release()

    def __reduce__(self) -> tuple[Any, ...]:
        return Client, (functools.partial(_same, self._blocking()), self._max_threads)

    @property
    def meta(self) -> Any:
        return self._blocking().meta

    @property
    def exceptions(self) -> Any:
        return self._blocking().exceptions

    @property
    def waiter_names(self) -> list[str]:
        return list(self._blocking().waiter_names)

    def can_paginate(self, operation_name: str) -> bool:
        return bool(self._blocking().can_paginate(operation_name))

    def stats(self) -> Stats:
        return self._blocking().stats()

    def __getattr__(self, name: str) -> Callable[..., Coroutine[Any, Any, Any]]:
        if name.startswith("_") or (self._made is not None and not hasattr(self._made, name)):
            raise AttributeError(f"crowfly.aio's client has no attribute {name!r}")
        return functools.partial(self._call, name)

    async def get_object(self, *, Bucket: str, Key: str, **more: Any) -> _GetObjectResponse:
        return cast(_GetObjectResponse, await self._call("get_object", Bucket=Bucket, Key=Key, **more))

    async def get_into(self, *, Bucket: str, Key: str, Buffer: Any, **more: Any) -> int:
        buffer = for_another_thread(Buffer, writable=True)
        return await self._run(lambda s3: s3.get_into(Bucket=Bucket, Key=Key, Buffer=buffer, **more))

    async def get_ranges(self, *, Bucket: str, Key: str, Ranges: Iterable[tuple[int, int]], **more: Any) -> list[bytes]:
        return await self._run(lambda s3: s3.get_ranges(Bucket=Bucket, Key=Key, Ranges=Ranges, **more))

    def get_many(self, *, Bucket: str, Keys: Iterable[str], **more: Any) -> AsyncGenerator[bytes, None]:
        """For `async for`. To end its read-ahead at once on leaving early, use contextlib.aclosing."""
        return iterate(self._threads, lambda: self._blocking().get_many(Bucket=Bucket, Keys=Keys, **more))

    async def put_many(self, *, Bucket: str, Objects: Objects, **more: Any) -> list[dict[str, str]]:
        return await self._run(lambda s3: s3.put_many(Bucket=Bucket, Objects=Objects, **more))

    def open_reader(self, *, Bucket: str, Key: str, **more: Any) -> Opening[Reader]:
        return Opening(
            lambda: self._run(lambda s3: Reader(self._threads, s3.open_reader(Bucket=Bucket, Key=Key, **more)))
        )

    def open_writer(self, *, Bucket: str, Key: str, **more: Any) -> Opening[Writer]:
        handled = sys.exception()
        return Opening(
            lambda: self._run(lambda s3: Writer(self._threads, s3.open_writer(Bucket=Bucket, Key=Key, **more), handled))
        )

    def get_paginator(self, operation_name: str) -> "_Paginator":
        return _Paginator(self, operation_name)

    def get_waiter(self, waiter_name: str) -> "_Waiter":
        return _Waiter(self, waiter_name)

    upload_file = _awaitable_transfer(drop_in.Client.upload_file)
    upload_fileobj = _awaitable_transfer(drop_in.Client.upload_fileobj)
    download_file = _awaitable_transfer(drop_in.Client.download_file)
    download_fileobj = _awaitable_transfer(drop_in.Client.download_fileobj)

    def _blocking(self) -> drop_in.Client:
        if self._made is None:
            with self._making:
                if self._made is None:
                    self._made = self._make()
        return self._made

    async def _run(self, function: Callable[[drop_in.Client], _T]) -> _T:
        return await self._threads.run(lambda: function(self._blocking()))

    async def _call(self, name: str, /, *positional: Any, **arguments: Any) -> Any:
        response = await self._run(lambda s3: getattr(s3, name)(*positional, **arguments))
        for field, value in response.items() if isinstance(response, dict) else ():
            if isinstance(value, StreamingBody):
                response[field] = Body(self._threads, value)
            elif isinstance(value, EventStream):
                response[field] = iterate(self._threads, value.__iter__)
        return response


def _same(made: drop_in.Client) -> drop_in.Client:
    return made


class _Paginator(NamedTuple):
    client: Client
    operation_name: str

    def paginate(self, **arguments: Any) -> "_Pages":
        return _Pages(self.client, lambda s3: s3.get_paginator(self.operation_name).paginate(**arguments))


class _Pages:
    def __init__(self, client: Client, make: Callable[[drop_in.Client], Any]) -> None:
        self._client = client
        self._make = make
        self._pages: Any = None

    @property
    def resume_token(self) -> str | None:
        return None if self._pages is None else cast(str | None, self._pages.resume_token)

    def __aiter__(self) -> AsyncGenerator[dict[str, Any], None]:
        return iterate(self._client._threads, self._start)

    def search(self, expression: str) -> AsyncGenerator[Any, None]:
        return iterate(self._client._threads, lambda: self._start().search(expression))

    async def build_full_result(self) -> dict[str, Any]:
        return await self._client._threads.run(lambda: dict(self._start().build_full_result()))

    def _start(self) -> Any:
        self._pages = self._make(self._client._blocking())
        return self._pages


class _Waiter:
    """Has boto3's waiter make one attempt at a time, so that the pauses hold no thread and can be cancelled."""

    def __init__(self, client: Client, name: str) -> None:
        self._client = client
        self._name = name

    async def wait(self, *, WaiterConfig: Mapping[str, Any] | None = None, **arguments: Any) -> None:
        waiter = await self._client._run(lambda s3: s3.get_waiter(self._name))
        config = {"Delay": waiter.config.delay, "MaxAttempts": waiter.config.max_attempts, **(WaiterConfig or {})}
        attempt = functools.partial(waiter.wait, WaiterConfig={"MaxAttempts": 1}, **arguments)
        for _ in range(config["MaxAttempts"] - 1):
            try:
                await self._client._threads.run(attempt)
                return
            except WaiterError as error:
                if not error.kwargs["reason"].startswith("Max attempts exceeded"):
                    raise
            await asyncio.sleep(config["Delay"])
        await self._client._threads.run(attempt)
