"""Many objects, stored a group at a time."""

from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import wait
from typing import Any

from crowfly import _arguments, _batches, _native
from crowfly._buffers import view_of
from crowfly._store import Store

Objects = Mapping[str, Any] | Iterable[tuple[str, Any]]
_Group = dict[str, memoryview]

_GROUP_BYTES = 32 << 20
_MAX_COPIED_BYTES = 1 << 20
_RESPONSE_FIELDS = {"etag": "ETag", "x-amz-version-id": "VersionId"}


def groups(pairs: Iterable[tuple[str, object]]) -> Iterator[_Group]:
    """A body that could change is copied, or else ends its group: whoever yields them may reuse one buffer."""
    group: _Group = {}
    size = 0
    for key, body in pairs:
        if key in group:
            yield group
            group, size = {}, 0
        view = view_of(body, writable=False)
        if not isinstance(view, memoryview):
            raise TypeError(f"{key!r}: put_many() takes no GPU memory; open_writer() does")
        is_borrowed = not isinstance(body, bytes)
        if is_borrowed and len(view) <= _MAX_COPIED_BYTES:
            view, is_borrowed = memoryview(view.tobytes()), False
        group[key] = view
        size += len(view)
        if is_borrowed or size >= _GROUP_BYTES or len(group) == _batches.MAX_KEYS:
            yield group
            group, size = {}, 0
    if group:
        yield group


def _put_plain(store: Store, bucket: str, group: _Group, arguments: Mapping[str, Any]) -> list[Mapping[str, str]]:
    def put(key: str) -> Mapping[str, str]:
        response = store.call_plain("put_object", **arguments, Bucket=bucket, Key=key, Body=group[key].tobytes())
        store.count_plain(written=len(group[key]))
        headers: Mapping[str, str] = response["ResponseMetadata"]["HTTPHeaders"]
        return headers

    puts = [store.pool().submit(put, key) for key in group]
    try:
        return [one.result() for one in puts]
    finally:
        wait([one for one in puts if not one.cancel()])


def put_group(store: Store, bucket: str, group: _Group, arguments: Mapping[str, Any]) -> list[dict[str, str]]:
    _arguments.validated_headers(store.boto, bucket, next(iter(group)), arguments)
    names = _arguments.unhonoured(arguments)
    store.fall_back_for_arguments("PutObject", names)
    if not names and store.route("PutObject", bucket):
        connection, common = store.connection(), _arguments.put_request(store.boto, bucket, "", arguments)
        stored = connection.call("PutObject", _native.put_many, connection.native, common, list(group.items()))
        replies: list[Mapping[str, str]] = [headers for headers, _ in stored]
    else:
        replies = _put_plain(store, bucket, group, arguments)
    return [{field: reply[name] for name, field in _RESPONSE_FIELDS.items() if name in reply} for reply in replies]
