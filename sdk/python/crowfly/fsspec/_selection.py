"""What a bulk call's source selects, and where each file of it goes. The rules are those of fsspec's copy()."""

import errno
import os
from collections.abc import Callable
from glob import has_magic
from typing import Any, NamedTuple

from fsspec.implementations.local import LocalFileSystem, make_path_posix
from fsspec.utils import other_paths

from crowfly.fsspec._errors import os_error
from crowfly.fsspec._tree import Entries, Info, Tree, as_prefix, is_url


class Selection(NamedTuple):
    entries: Entries  # An entry that was not looked up has an empty Info.
    is_pattern: bool = False


class Pair(NamedTuple):
    source: str
    destination: str
    info: Info


def is_directory(info: Info) -> bool:
    return info.get("type") == "directory"


def select_remote(
    tree: Tree, glob: Callable[..., Any] | None, path: str, recursive: bool, depth: int | None
) -> Selection:
    """A path that exists means itself, even if it could be read as a pattern."""
    entries = tree.below(path, depth) if recursive else {}
    if not (entries and path.endswith("/")) and (found := tree.object(path)):
        entries[path] = found
    if not entries and not recursive and (found := tree.directory(path)):
        entries[as_prefix(path)] = found
    if entries:
        return Selection(entries)
    if glob and has_magic(path):
        for name, info in glob(path, maxdepth=depth, detail=True).items():
            entries[as_prefix(name) if is_directory(info) else name] = info
        if recursive and depth != 1:
            covered: set[str] = set()
            for name, info in sorted(entries.items()):
                if is_directory(info) and (depth or name not in covered):
                    below = tree.below(name, depth and depth - 1)
                    entries |= below
                    covered.update(below)
    if not entries:
        raise os_error(errno.ENOENT, path)
    return Selection(entries, is_pattern=True)


def select_local(path: str, recursive: bool, depth: int | None) -> Selection:
    local = LocalFileSystem()
    is_pattern = has_magic(path) and not os.path.exists(path)
    if is_pattern:
        names = local.expand_path(path, recursive=recursive, maxdepth=depth)
    elif recursive and os.path.isdir(path):
        names = local.find(path, maxdepth=depth, withdirs=True, on_error="raise")
    else:
        os.stat(path)
        names = [path]
    entries: Entries = {}
    for name in names:
        if os.path.isdir(name):
            entries[as_prefix(name)] = {"type": "directory"}
        else:
            entries[name] = {"type": "file"}
    return Selection(entries, is_pattern)


def local_path(path: str | os.PathLike[str]) -> str:
    name = os.fspath(path).removeprefix("file://").removeprefix("local://")
    if is_url(name):
        raise ValueError(f"{name!r} is a URL, where a local path is needed; cp copies between keys")
    absolute: str = make_path_posix(name)
    return absolute


def pair_up(
    source: str | list[str],
    destination: str | list[str],
    select: Callable[[str], Selection],
    destination_is_directory: Callable[[str], bool],
    *,
    recursive: bool,
    depth: int | None,
) -> list[Pair]:
    if isinstance(source, list) and isinstance(destination, list):
        if len(source) != len(destination):
            raise ValueError(f"{len(source)} sources cannot go to {len(destination)} destinations")
        return [Pair(one, other, {}) for one, other in zip(source, destination, strict=True)]

    selection = select(source) if isinstance(source, str) else Selection(select_each(source, select, recursive))
    entries = dict(sorted(selection.entries.items()))
    if not recursive or depth is not None or isinstance(source, list):
        entries = {path: info for path, info in entries.items() if not is_directory(info)}
    if not entries:
        return []
    if isinstance(destination, list):
        return pair_up(list(entries), destination, select, destination_is_directory, recursive=False, depth=None)

    names = [path.removesuffix("/") for path in entries]
    if isinstance(source, list):
        places = other_paths(names, destination, flatten=True)
    elif selection.is_pattern:
        places = other_paths(names, destination, exists=len(names) == 1)
    else:
        top, place = source.removesuffix("/"), destination.removesuffix("/")
        is_file = list(entries) == [source] and not is_directory(entries[source])
        if (is_file or top == source) and (place != destination or destination_is_directory(destination)):
            place += "/" + top.rpartition("/")[2]
        if is_file:
            return [Pair(source, place, entries[source])]
        places = [place + name[len(top) :] for name in names]
    return [
        Pair(path, place + "/" * path.endswith("/"), info)
        for (path, info), place in zip(entries.items(), places, strict=True)
    ]


def select_each(paths: list[str], select: Callable[[str], Selection], recursive: bool) -> Entries:
    """Plain names cost no request."""
    entries: Entries = {}
    for path in paths:
        entries |= select(path).entries if recursive or has_magic(path) else {path: {}}
    return entries


def refuse_clashes(pairs: list[Pair], normalise: Callable[[str], str] = str) -> None:
    """Files move at the same time, so nobody could say which of two would win."""
    sources: dict[str, str] = {}
    for source, destination, info in pairs:
        if not is_directory(info) and (first := sources.setdefault(normalise(destination), source)) != source:
            raise ValueError(f"{first!r} and {source!r} would both be written to {destination!r}")


def refuse_escapes(pairs: list[Pair], folder: str) -> None:
    for source, destination, info in pairs:
        if ".." in destination[len(folder.rstrip("/")) :].split("/"):
            raise ValueError(f"{source!r} has '..' in its key, which could lead outside {folder!r}: use get_file")
        if destination.endswith("/") and info.get("type") == "file":
            raise ValueError(f"{source!r} holds bytes, and no local file's name ends in a slash: use get_file")
