"""Divides the objects of put_many() into groups, each of which is stored at once."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from crowfly._core import batches
from crowfly._core.buffers import view_of

Objects = Mapping[str, Any] | Iterable[tuple[str, Any]]
_Group = dict[str, memoryview]

_GROUP_BYTES = 32 << 20
_MAX_COPIED_BYTES = 1 << 20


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
        if is_borrowed or size >= _GROUP_BYTES or len(group) == batches.MAX_KEYS:
            yield group
            group, size = {}, 0
    if group:
        yield group
