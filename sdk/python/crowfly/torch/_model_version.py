"""One version of a model's folder: the names, sizes and ETags of the files that an engine may want."""

import hashlib
import itertools
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self

from botocore.exceptions import ClientError

import crowfly
from crowfly._core.handles import Handle
from crowfly.torch._location import Listed, Location
from crowfly.torch._model_files import Role, has_own_code, is_needed_folder, needed_files, roles_of
from crowfly.torch._safetensors import read_index

SMALL_FILE_BYTES = 64 << 20
_LISTING_ATTEMPTS = 5
_MOST_FILES = 10_000

_INDEX = re.compile(r"[^/]*\.safetensors\.index(\.[^./]+)?\.json")
_SHARD = r"-[0-9]+-of-([0-9]+)\.safetensors"
_WEIGHTS = re.compile(rf"(.*/)?(model|consolidated)(\.[^./]+)?\.safetensors|.*{_SHARD}")


def _walk(top: Location, folder: str = "", with_own_code: bool = False) -> Iterator[tuple[str, Listed]]:
    objects, subfolders = (top / folder).contents()
    with_own_code = with_own_code if folder else has_own_code(objects)
    needed = needed_files(objects, with_own_code=with_own_code)
    yield from ((folder + name, objects[name]) for name in needed)
    # A folder of models is not a model, and may be a whole bucket.
    if needed or folder:
        for name in subfolders:
            if is_needed_folder(name[:-1]) and name[:-1] not in needed:
                yield from _walk(top, folder + name, with_own_code)


def _list(folder: Location) -> dict[str, Listed]:
    try:
        files = dict(itertools.islice(_walk(folder), _MOST_FILES + 1))
    except ClientError as error:
        if error.response["Error"]["Code"] != "NoSuchBucket":
            raise
        raise FileNotFoundError(f"cannot load {folder}: there is no bucket named {folder.bucket}") from error
    if len(files) > _MOST_FILES:
        raise ValueError(f"{folder} has over {_MOST_FILES} files: give the model a folder of its own")
    return files


def _with_roles(files: dict[str, Listed], *roles: Role) -> dict[str, Listed]:
    return {name: files[name] for name, role in roles_of(files).items() if role in roles}


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class ModelVersion:
    """It holds no secret, and means the same on every node."""

    url: str
    endpoints: list[str]
    files: dict[str, Listed]
    shards: dict[str, list[str]]  # What each index names.

    @classmethod
    def current(cls, folder: Location) -> Self:
        """A listing takes several requests, so it counts only once the next has found the same."""
        files = _list(folder)
        for _ in range(_LISTING_ATTEMPTS):
            earlier, files = files, _list(folder)
            if _with_roles(files, Role.MODEL, Role.TEXT) == _with_roles(earlier, Role.MODEL, Role.TEXT):
                break
        else:
            raise RuntimeError(f"{folder} keeps changing: load it once it has been written")
        if not files:
            raise FileNotFoundError(f"{folder} is not a folder that holds a model's files")
        version = cls(str(folder / ""), list(folder.client._store.urls), files, {})
        indexes = version.open(folder.client, filter(_INDEX.fullmatch, files))
        shards = {name: sorted(set(read_index(folder / name, file).values())) for name, file in indexes.items()}
        return replace(version, shards=shards)

    @classmethod
    def from_json(cls, text: bytes) -> Self:
        fields = json.loads(text)
        return cls(**fields | {"files": {name: Listed(*each) for name, each in fields["files"].items()}})

    def to_json(self) -> bytes:
        return json.dumps(vars(self)).encode()

    @property
    def digest(self) -> str:
        """Of whatever may change what the model computes."""
        return _digest(_with_roles(self.files, Role.MODEL))

    @property
    def full_digest(self) -> str:
        return _digest(vars(self))

    @property
    def weights(self) -> list[str]:
        """The files whose tensors stay where they are until they are loaded.

        Only a library's loader of models comes back here for them. Any other tensors are read from the disk, and vLLM
        goes on without a layer in modules.json that it cannot read.
        """
        tensors = [name for name in self.files if name.endswith(".safetensors")]
        indexed = {name for shards in self.shards.values() for name in shards}
        top = [name for name in tensors if "/" not in name]
        weights = [name for name in top if name in indexed or _WEIGHTS.fullmatch(name)] or top
        for name in (name for name in tensors if "/" in name and "modules.json" not in self.files):
            if name in indexed or (_WEIGHTS.fullmatch(name) and self.files[name].size > SMALL_FILE_BYTES):
                weights.append(name)
        return weights

    def require_weights(self, stem: str = "model", variant: str | None = None) -> None:
        """That the folder has all of one model of this name, and no other."""
        if not any(name.endswith(".safetensors") for name in self.files):
            raise FileNotFoundError(
                f"{self.url} has no .safetensors files, and Crowfly loads no other format, such as pytorch_model.bin "
                "or GGUF. Load the model from a local copy, and save it with crowfly.transformers.save_pretrained"
            )
        suffix = f".{variant}" if variant else ""
        single, index = f"{stem}{suffix}.safetensors", f"{stem}.safetensors.index{suffix}.json"
        # Transformers prefers the single file. vLLM prefers the index, and without one loads every file.
        rivals = [single] if single in self.files and single not in self.shards.get(index, ()) else []
        if index in self.shards:
            rivals.append(index)
        else:
            shard = re.compile(re.escape(stem + suffix) + _SHARD)
            rivals += {match[1]: name for name in self.files if (match := shard.fullmatch(name))}.values()
        if len(rivals) > 1:
            raise ValueError(
                f"{self.url} holds two versions of the weights, as it has both {rivals[0]} and {rivals[1]}: delete "
                "the old version's files, or copy the model again with crowfly sync --overwrite --delete"
            )
        if missing := [name for name in self.shards.get(index, ()) if name not in self.files]:
            raise FileNotFoundError(f"there is no {self.url}{missing[0]}, which {index} names: copy the model again")

    def new_client(self) -> crowfly.Client:
        """With this process's own keys."""
        return crowfly.client("s3", endpoint_url=self.endpoints)

    def open(self, client: crowfly.Client, names: Iterable[str]) -> dict[str, Handle]:
        """An extra file is opened as it is now, if it still exists."""
        names, roles = list(names), roles_of(self.files)
        files = Location.of(self.url, client).open_all(names)
        for name in (name for name in names if roles[name] is not Role.EXTRA):
            if name not in files or (files[name].size, files[name].etag) != self.files[name]:
                raise self._replaced()
        return files

    def require_unchanged(self, client: crowfly.Client) -> None:
        """A tool that copies one file at a time may have been halfway when this version was listed."""
        if replace(self, files=_list(Location.of(self.url, client))).digest != self.digest:
            raise self._replaced()

    def _replaced(self) -> RuntimeError:
        return RuntimeError(f"{self.url} has changed since this load began: start again, to load what it holds now")
