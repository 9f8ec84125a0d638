"""Many objects, stored a group at a time."""

from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import wait
from typing import Any

from crowfly import _arguments, _batches, _native
from crowfly._buffers import view_of
from crowfly._plain import PlainUpload
from crowfly._store import Store
from crowfly._writer import Writer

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
        try:
            view = view_of(body.encode() if isinstance(body, str) else body, writable=False)
        except TypeError as error:
            raise TypeError(f"{key!r}: {error}") from None
        if not isinstance(view, memoryview):
            raise TypeError(f"{key!r}: put_many() takes no GPU memory; open_writer() does")
        is_borrowed = not isinstance(body, bytes | str)
        if is_borrowed and len(view) <= _MAX_COPIED_BYTES:
            view, is_borrowed = memoryview(view.tobytes()), False
        group[key] = view
        size += len(view)
        if is_borrowed or size >= _GROUP_BYTES or len(group) == _batches.MAX_KEYS:
            yield group
            group, size = {}, 0
    if group:
        yield group


def _put_plain(store: Store, bucket: str, group: _Group, arguments: Mapping[str, Any]) -> list[dict[str, Any]]:
    def put(key: str) -> dict[str, Any]:
        response = store.call_plain("put_object", **arguments, Bucket=bucket, Key=key, Body=group[key].tobytes())
        store.count_plain(written=len(group[key]))
        return dict(response)

    def stream(key: str) -> dict[str, Any]:
        upload = PlainUpload(store, len(group[key]), {**arguments, "Bucket": bucket, "Key": key})
        with Writer(upload, f"s3://{bucket}/{key}") as writer:
            writer.write(group[key])
            return writer.commit()

    puts = {key: store.pool().submit(put, key) for key, body in group.items() if len(body) <= _GROUP_BYTES}
    try:
        return [puts[key].result() if key in puts else stream(key) for key in group]
    finally:
        wait([one for one in puts.values() if not one.cancel()])


def put_group(store: Store, bucket: str, group: _Group, arguments: Mapping[str, Any]) -> list[dict[str, str]]:
    _arguments.validated_headers(store.boto, bucket, next(iter(group)), arguments)
    names = _arguments.unhonoured(arguments)
    store.fall_back_for_arguments("PutObject", names)
    if names or not store.route("PutObject", bucket):
        responses = _put_plain(store, bucket, group, arguments)
        return [{field: one[field] for field in _RESPONSE_FIELDS.values() if field in one} for one in responses]
    connection, common = store.connection(), _arguments.put_request(store.boto, bucket, "", arguments)
    stored = connection.call("PutObject", _native.put_many, connection.native, common, list(group.items()))
    return [{field: reply[name] for name, field in _RESPONSE_FIELDS.items() if name in reply} for reply, _ in stored]
