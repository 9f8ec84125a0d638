"""The objects of a checkpoint, and the rules that keep its folder loadable.

1. No name of a data file is ever used twice, so metadata names the bytes of one save or nothing.
2. A save notes the metadata's ETag before it writes anything, and commits only if that is unchanged.
3. A data file is deleted only if it was listed before the metadata last changed, and that metadata does not name it.
   By rule 2, the save that wrote it can no longer commit.
4. PyTorch's saves without collectives have metadata for each rank. Those are checkpoints too, until a save commits.
"""

import os
import re
import uuid

import torch
from botocore.exceptions import ClientError
from torch.distributed.checkpoint.filesystem import _StorageInfo

import crowfly
from crowfly.torch._location import Location, split_url
from crowfly.torch._stored_tensor import StoredTensor

METADATA = ".metadata"

# Ours, and those of PyTorch's own writer.
_DATA_FILE = re.compile(r"__[0-9]+_[0-9a-f]+\.distcp")
_OUR_DATA_FILE = re.compile(r"__[0-9]+_[0-9a-f]{32}\.distcp")
_RANK_METADATA = re.compile(r"__[0-9]+\.metadata")
_LOST_RACE = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")
# An attribute that we add to PyTorch's record of an item, and that PyTorch ignores. Another meaning needs another name.
_ELEMENTS = "crowfly_elements_v1"


def new_data_file(rank: int) -> str:
    return f"__{rank}_{uuid.uuid4().hex}.distcp"


def may_be_reused(data_file: str) -> bool:
    """Other writers give the files of each save the same names."""
    return not _OUR_DATA_FILE.fullmatch(data_file)


def note_elements(item: _StorageInfo, start: int, tensor: torch.Tensor) -> None:
    """Records that the tensor's elements begin `start` bytes into the item, so that a load need not look."""
    setattr(item, _ELEMENTS, (start, tensor.dtype, tuple(tensor.shape)))


def noted_elements(item: _StorageInfo) -> StoredTensor | None:
    if not hasattr(item, _ELEMENTS):
        return None
    start, dtype, shape = getattr(item, _ELEMENTS)
    return StoredTensor.dense(item.offset + start, dtype, shape)


def _files_named_in(metadata: bytes) -> set[str]:
    # A pickle holds its strings as they are, so there is no need to run it.
    return set(_DATA_FILE.findall(metadata.decode("latin-1")))


class CheckpointId:
    """How PyTorch asks a storage reader or writer for its folder, and gives it another."""

    _folder: Location

    @property
    def checkpoint_id(self) -> str:
        return str(self._folder)

    @classmethod
    def validate_checkpoint_id(cls, checkpoint_id: str | os.PathLike[str]) -> bool:
        try:
            split_url(os.fspath(checkpoint_id))
        except ValueError:
            return False
        return True

    def reset(self, checkpoint_id: str | os.PathLike[str] | None = None) -> None:
        if checkpoint_id:
            self._folder = Location.of(os.fspath(checkpoint_id), self._folder.client)


class Save:
    """The coordinator's part in one save. It must be made before any rank writes."""

    def __init__(self, folder: Location, overwrite: bool) -> None:
        self._folder = folder
        self._metadata = folder / METADATA
        self._overwrite = overwrite
        self._etag: str | None = None

        listed, of_ranks = self._list()
        current = self._metadata.open()
        if not overwrite and (current is not None or of_ranks):
            raise self._occupied()
        if current is None:
            return
        self._etag = current.etag
        metadata = current.read(0, current.size)
        abandoned = listed - _files_named_in(metadata)
        for file in folder.open_all(of_ranks).values():
            abandoned -= _files_named_in(file.read(0, file.size))
        if abandoned:
            # Bytes after a pickle's end mean nothing, but they change the ETag.
            self._replace_metadata(metadata + uuid.uuid4().bytes)
            self._folder.delete(abandoned)

    def commit(self, metadata: bytes, data_files: set[str]) -> None:
        listed, of_ranks = self._list()
        if not data_files <= listed:
            raise self._overtaken()
        if of_ranks and not self._overwrite:
            raise self._occupied()
        self._replace_metadata(metadata)
        self._folder.delete(of_ranks)
        self._folder.delete(listed - data_files)

    def _list(self) -> tuple[set[str], list[str]]:
        """The data files, and the metadata of ranks."""
        names = self._folder.names()
        return set(filter(_DATA_FILE.fullmatch, names)), list(filter(_RANK_METADATA.fullmatch, names))

    def _replace_metadata(self, metadata: bytes) -> None:
        condition = {"IfMatch": self._etag} if self._etag else {"IfNoneMatch": "*"}
        where = self._metadata
        try:
            self._etag = where.client.put_object(Bucket=where.bucket, Key=where.key, Body=metadata, **condition)["ETag"]
        except (ClientError, crowfly.OutcomeUnknownError) as error:
            if isinstance(error, ClientError) and error.response["Error"]["Code"] not in _LOST_RACE:
                raise
            # A request that was sent again after a lost reply finds its own work in the way.
            current = where.open()
            if current is None or current.read(0, current.size) != metadata:
                if isinstance(error, ClientError):
                    raise self._overtaken() from error
                raise
            self._etag = current.etag

    def _occupied(self) -> FileExistsError:
        return FileExistsError(f"{self._folder} already holds a checkpoint, and overwrite is False")

    def _overtaken(self) -> RuntimeError:
        return RuntimeError(f"this save was not committed: something else changed {self._folder} while it ran")
