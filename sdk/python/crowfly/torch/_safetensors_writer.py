"""Writes a safetensors file, from the tensors' own memory where it can."""

from collections.abc import Mapping

import torch

from crowfly.torch._location import Location
from crowfly.torch._safetensors_header import header_of
from crowfly.torch._stored_tensor import is_plain
from crowfly.torch._tensor_writes import TensorWrites


def write_safetensors(where: Location, tensors: Mapping[str, torch.Tensor], metadata: Mapping[str, str] | None) -> None:
    # With the widest elements first, every tensor is aligned.
    names = sorted(tensors, key=lambda name: (-tensors[name].itemsize, name))
    ordered = {name: tensors[name].detach() for name in names}
    for name, tensor in ordered.items():
        if not is_plain(tensor):
            kind = f"{type(tensor).__name__} on {tensor.device}, with the layout {tensor.layout}"
            raise ValueError(f"cannot save {name!r}, a {kind}: safetensors holds only dense tensors that have values")
    header = header_of(ordered, metadata)
    size = len(header) + sum(tensor.nbytes for tensor in ordered.values())
    upload = where.client._store.create(where.bucket, where.key, size, {})
    try:
        writes = TensorWrites(upload)
        writes.add(header)
        for tensor in ordered.values():
            writes.add_elements(tensor)
        writes.finish()
        upload.commit()
    except BaseException:
        upload.abort()
        raise
