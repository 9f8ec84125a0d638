"""crowfly.client: boto3's S3 client, with the calls that move an object's bytes taken over."""

import contextvars
import functools
import inspect
import os
import pickle
import threading
from typing import TYPE_CHECKING, Any, Literal, Self, overload

import boto3

from crowfly import _native
from crowfly._boto3 import failover, interception, internals, own_writes
from crowfly._boto3.file_transfers import Extra, Progress, Transfer
from crowfly._boto3.pickled_config import PickledConfig
from crowfly._boto3.responses import GetObjectResponse, PutObjectResponse, UploadPartResponse
from crowfly._boto3.routing import RoutingStore
from crowfly._core.client import Client as CoreClient
from crowfly._core.connection import log

Path = Literal["auto", "direct", "gateway"]
Consistency = Literal["strong", "cached"]

_making = threading.RLock()  # A boto3 session cannot make two clients at once.
os.register_at_fork(after_in_child=_making._at_fork_reinit)  # type: ignore[attr-defined]
wants_plain = contextvars.ContextVar("wants_plain", default=False)
"""While it is set, crowfly.install() leaves new clients as they are."""


class Client(CoreClient):
    """What crowfly.client("s3") returns, which is also an instance of boto3's own class.

    Any number of threads may share one. It can be pickled, and used on both sides of a fork.
    """

    _store: RoutingStore
    _made_from: tuple[Any, dict[str, Any]]  # The session, and the arguments of its client().
    _declines = False

    if TYPE_CHECKING:
        meta: Any
        exceptions: Any

        def get_object(
            self, *, Bucket: str, Key: str, Range: str = ..., VersionId: str = ..., **more: Any
        ) -> GetObjectResponse: ...

        def put_object(self, *, Bucket: str, Key: str, Body: Any = ..., **more: Any) -> PutObjectResponse: ...

        def upload_part(
            self, *, Bucket: str, Key: str, UploadId: str, PartNumber: int, Body: Any = ..., **more: Any
        ) -> UploadPartResponse: ...

        def __getattr__(self, name: str) -> Any: ...

    def upload_file(
        self,
        Filename: str | os.PathLike[str],
        Bucket: str,
        Key: str,
        ExtraArgs: Extra | None = None,
        Callback: Progress | None = None,
        Config: Any = None,
    ) -> None:
        """Uploads a file, as boto3's method does."""
        Transfer(self._store, Bucket, Key, ExtraArgs, Callback, Config).upload_file(Filename)

    def upload_fileobj(
        self,
        Fileobj: Any,
        Bucket: str,
        Key: str,
        ExtraArgs: Extra | None = None,
        Callback: Progress | None = None,
        Config: Any = None,
    ) -> None:
        """Uploads the rest of a binary file object, as boto3's method does."""
        Transfer(self._store, Bucket, Key, ExtraArgs, Callback, Config).upload_fileobj(Fileobj)

    def download_file(
        self,
        Bucket: str,
        Key: str,
        Filename: str | os.PathLike[str],
        ExtraArgs: Extra | None = None,
        Callback: Progress | None = None,
        Config: Any = None,
    ) -> None:
        """Replaces the file once the whole object has arrived, as boto3's method does."""
        Transfer(self._store, Bucket, Key, ExtraArgs, Callback, Config).download_file(Filename)

    def download_fileobj(
        self,
        Bucket: str,
        Key: str,
        Fileobj: Any,
        ExtraArgs: Extra | None = None,
        Callback: Progress | None = None,
        Config: Any = None,
    ) -> None:
        """Writes the object to a binary file object, as boto3's method does."""
        Transfer(self._store, Bucket, Key, ExtraArgs, Callback, Config).download_fileobj(Fileobj)

    def __reduce__(self) -> tuple[Any, ...]:
        store = self._store
        if store.change:
            raise pickle.PicklingError(f"cannot pickle a crowfly client with this release of botocore: {store.change}")
        config = PickledConfig.of(store.boto, *self._made_from, store.urls)
        return _unpickle, (config, store.path, store.consistency, type(store))

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin


@overload
def client(
    service_name: Literal["s3"], *positional: Any, path: Path = ..., consistency: Consistency = ..., **arguments: Any
) -> Client: ...
@overload
def client(
    service_name: str, *positional: Any, path: Path = ..., consistency: Consistency = ..., **arguments: Any
) -> Any: ...
def client(
    service_name: str,
    *positional: Any,
    session: Any = None,
    path: Path = "auto",
    consistency: Consistency = "strong",
    **arguments: Any,
) -> Any:
    """Like boto3.client, whose arguments it takes. For any service but "s3" it returns boto3's own client.

    endpoint_url: may name several gateways of one cluster, as a list or with commas. By default CROWFLY_ENDPOINTS.
    session: a boto3.Session, in place of the default one.
    path: "auto" moves bytes directly where it can, "direct" raises where it cannot, and "gateway" is plain S3.
    consistency: "strong" is S3's. With "cached" a read may miss another client's write for one lease.
    """
    if positional:
        bound = inspect.signature(boto3.Session.client).bind(None, service_name, *positional, **arguments)
        arguments = dict(list(bound.arguments.items())[2:])
    urls = failover.listed(arguments.get("endpoint_url")) if service_name == "s3" else []
    return new_client(RoutingStore, service_name, urls, session, path, consistency, arguments)


def new_client(
    kind: type[RoutingStore],
    service_name: str,
    urls: list[str],
    session: Any,
    path: str,
    consistency: str,
    arguments: dict[str, Any],
) -> Any:
    """With no `urls`, boto3 chooses the endpoint."""
    if endpoints := failover.endpoints_of(urls):
        arguments["endpoint_url"] = endpoints.preferred
    elif urls:
        arguments["endpoint_url"] = urls[0]
    with _making:
        if session is None and boto3.DEFAULT_SESSION is None:
            boto3.setup_default_session()
        session = session or boto3.DEFAULT_SESSION
        earlier = wants_plain.set(True)
        try:
            boto = session.client(service_name, **arguments)
        finally:
            wants_plain.reset(earlier)
    if boto.meta.service_model.service_name != "s3":
        return boto
    return extended(kind, boto, urls or [boto.meta.endpoint_url], endpoints, session, path, consistency, arguments)


def extended(
    kind: type[RoutingStore],
    boto: Any,
    urls: list[str],
    endpoints: _native.Endpoints | None,
    session: Any,
    path: str,
    consistency: str,
    arguments: dict[str, Any],
) -> Client:
    """The drop-in over `boto`, which the session made from the arguments. They share their events and connections."""
    change = internals.change_in(boto, session)
    bases = Client, *([] if change else [internals.Observed]), type(boto)
    made: Client = object.__new__(type("S3", bases, {"__module__": type(boto).__module__}))
    vars(made).update(vars(boto))
    made._store = kind(made, boto, urls, path, consistency, change)
    made._made_from = session, arguments
    if change:
        if path == "direct":
            made._store.fall_back("botocore", change)
        _warn_of(change)
        return made
    interception.install(boto)
    if endpoints:
        failover.install(boto, endpoints)
    if consistency == "cached":
        own_writes.watch(boto.meta.events, made._store)
    return made


@functools.cache
def _warn_of(change: str) -> None:
    log.warning(
        "using plain boto3, with no direct path, failover or pickling, because botocore's private members have changed "
        "(%s): upgrade crowfly, or install an earlier boto3",
        change,
    )


def _unpickle(
    config: PickledConfig, path: Path, consistency: Consistency, kind: type[RoutingStore] = RoutingStore
) -> Client:
    arguments = config.client_arguments()
    urls = failover.listed(arguments["endpoint_url"]) if arguments["endpoint_url"] else []
    made: Client = new_client(kind, "s3", urls, config.session(), path, consistency, arguments)
    config.add_handlers(made)
    return made
