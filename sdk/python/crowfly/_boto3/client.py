"""crowfly.client: boto3's S3 client, with the calls that move an object's bytes taken over."""

import functools
import inspect
import os
import pickle
import threading
from typing import TYPE_CHECKING, Any, Literal, Self, overload

import boto3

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


class Client(CoreClient):
    """What crowfly.client("s3") returns, which is also an instance of boto3's own class.

    Any number of threads may share one. It can be pickled, and used on both sides of a fork.
    """

    _store: RoutingStore
    _made_from: tuple[Any, dict[str, Any]]  # The session, and the arguments of its client().
    _in_transfer = False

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
        return _unpickle, (PickledConfig.of(store.boto, *self._made_from, store.urls), store.path, store.consistency)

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
    if endpoints := failover.endpoints_of(urls):
        arguments["endpoint_url"] = endpoints.preferred
    elif urls:
        arguments["endpoint_url"] = urls[0]
    with _making:
        if session is None and boto3.DEFAULT_SESSION is None:
            boto3.setup_default_session()
        session = session or boto3.DEFAULT_SESSION
        boto = session.client(service_name, **arguments)
    if boto.meta.service_model.service_name != "s3":
        return boto

    # The two clients share their events, credentials and connections.
    change = internals.change_in(boto, session)
    made: Client = object.__new__(type("S3", (Client, *([] if change else [internals.Observed]), type(boto)), {}))
    vars(made).update(vars(boto))
    made._store = RoutingStore(made, boto, urls or [boto.meta.endpoint_url], path, consistency, change)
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


def _unpickle(config: PickledConfig, path: Path, consistency: Consistency) -> Client:
    made = client("s3", session=config.session(), path=path, consistency=consistency, **config.client_arguments())
    config.add_handlers(made)
    return made
