"""crowfly.client: boto3's S3 client, with the calls that move an object's bytes taken over."""

import copy
import inspect
import os
import threading
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, Self, overload

import boto3

from crowfly import _endpoints, _interception, _own_writes
from crowfly._call import Call
from crowfly._extras import Extras
from crowfly._failover import Failover
from crowfly._file_transfers import Progress, Transfer
from crowfly._put_object import UploadAlgorithms
from crowfly._recipe import Recipe
from crowfly._responses import GetObjectResponse, PutObjectResponse, UploadPartResponse
from crowfly._store import Store

Path = Literal["auto", "direct", "gateway"]
Consistency = Literal["strong", "cached"]

_making = threading.RLock()  # A boto3 session cannot make two clients at once.
os.register_at_fork(after_in_child=_making._at_fork_reinit)  # type: ignore[attr-defined]


class Client(Extras):
    """What crowfly.client("s3") returns, which is also an instance of boto3's own class.

    Any number of threads may share one. It can be pickled, and used on both sides of a fork.
    """

    _plain: Any  # boto3's own client. The two share their events, credentials and connections.
    _endpoint_urls: list[str]
    _store: Store
    _made_from: tuple[Any, dict[str, Any], Path, Consistency]
    _upload_algorithms: UploadAlgorithms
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
        ExtraArgs: Mapping[str, Any] | None = None,
        Callback: Progress | None = None,
        Config: Any = None,
    ) -> None:
        """Uploads a file, as boto3's method does."""
        Transfer(self, Bucket, Key, ExtraArgs, Callback, Config).upload_file(Filename)

    def upload_fileobj(
        self,
        Fileobj: Any,
        Bucket: str,
        Key: str,
        ExtraArgs: Mapping[str, Any] | None = None,
        Callback: Progress | None = None,
        Config: Any = None,
    ) -> None:
        """Uploads the rest of a binary file object, as boto3's method does."""
        Transfer(self, Bucket, Key, ExtraArgs, Callback, Config).upload_fileobj(Fileobj)

    def download_file(
        self,
        Bucket: str,
        Key: str,
        Filename: str | os.PathLike[str],
        ExtraArgs: Mapping[str, Any] | None = None,
        Callback: Progress | None = None,
        Config: Any = None,
    ) -> None:
        """Replaces the file once the whole object has arrived, as boto3's method does."""
        Transfer(self, Bucket, Key, ExtraArgs, Callback, Config).download_file(Filename)

    def download_fileobj(
        self,
        Bucket: str,
        Key: str,
        Fileobj: Any,
        ExtraArgs: Mapping[str, Any] | None = None,
        Callback: Progress | None = None,
        Config: Any = None,
    ) -> None:
        """Writes the object to a binary file object, as boto3's method does."""
        Transfer(self, Bucket, Key, ExtraArgs, Callback, Config).download_fileobj(Fileobj)

    def close(self) -> None:
        """Gives up connections and threads. Open bodies, readers and writers go on, and a later call makes new ones."""
        self._plain.close()
        self._store.close()

    def __reduce__(self) -> tuple[Any, ...]:
        session, arguments, path, consistency = self._made_from
        return _unpickle, (Recipe.of(self._plain, session, arguments, self._endpoint_urls), path, consistency)

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def _for_transfer(self) -> Self:
        """The same client, but that a call which cannot go direct raises Declined."""
        twin = copy.copy(self)
        twin._in_transfer = True
        return twin

    # These two steps of botocore's are extended only to note what they made.

    def _emit_api_params(self, api_params: Any, operation_model: Any, context: dict[str, Any]) -> Any:
        validates = "ChecksumMode" in api_params  # Before botocore adds it by default.
        arguments = self._plain._emit_api_params(api_params, operation_model, context)
        if operation_model.name in _interception.ANSWERS:
            context[_interception.CONTEXT_KEY] = Call(self, operation_model, arguments, validates)
        return arguments

    def _convert_to_request_dict(self, *positional: Any, **named: Any) -> Any:
        request = super()._convert_to_request_dict(*positional, **named)  # type: ignore[misc]
        if call := request["context"].get(_interception.CONTEXT_KEY):
            call.built = request | {"headers": dict(request["headers"])}
        return request


@overload
def client(
    service_name: Literal["s3"],
    *positional: Any,
    session: Any = None,
    path: Path = "auto",
    consistency: Consistency = "strong",
    **arguments: Any,
) -> Client: ...


@overload
def client(
    service_name: str,
    *positional: Any,
    session: Any = None,
    path: Path = "auto",
    consistency: Consistency = "strong",
    **arguments: Any,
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
    names = list(inspect.signature(boto3.Session.client).parameters)[2:]
    urls: list[str] = []
    if service_name == "s3":
        place = names.index("endpoint_url")
        urls = _endpoints.listed(positional[place] if place < len(positional) else arguments.get("endpoint_url"))
        if urls and place < len(positional):
            positional = (*positional[:place], urls[0], *positional[place + 1 :])
        elif urls:
            arguments["endpoint_url"] = urls[0]
    with _making:
        session = session or boto3._get_default_session()
        plain = session.client(service_name, *positional, **arguments)
    if plain.meta.service_model.service_name != "s3":
        return plain
    arguments |= zip(names, positional, strict=False)

    _interception.install(plain.meta.events)
    if len(urls) > 1:
        Failover.install(plain, urls)
    made: Client = object.__new__(type("S3", (Client, type(plain)), {}))
    vars(made).update(vars(plain))
    made._plain = plain
    made._endpoint_urls = urls or [plain.meta.endpoint_url]
    made._store = Store(made, path, consistency)
    made._made_from = session, arguments, path, consistency
    made._upload_algorithms = UploadAlgorithms()
    if consistency == "cached":
        _own_writes.watch(plain.meta.events, made._store)
    return made


def _unpickle(recipe: Recipe, path: Path, consistency: Consistency) -> Client:
    made = client("s3", session=recipe.session(), path=path, consistency=consistency, **recipe.client_arguments())
    recipe.add_handlers(made)
    return made
