"""PyTorch on Crowfly: data sets, distributed checkpoints and safetensors.

Everything here takes s3:// or crowfly:// URLs, and a `client` from crowfly.client(); the default is the environment's.
"""

import importlib.util

if importlib.util.find_spec("torch") is None:
    raise ModuleNotFoundError("crowfly.torch needs PyTorch: pip install 'crowfly[torch]'", name="torch")

from crowfly.torch._checkpoint_reader import StorageReader
from crowfly.torch._checkpoint_writer import StorageWriter
from crowfly.torch._datasets import IterableDataset, MapDataset
from crowfly.torch._safetensors import iter_safetensors, lazy_safetensors, load_safetensors
from crowfly.torch._samples import Sample

__all__ = [
    "IterableDataset",
    "MapDataset",
    "Sample",
    "StorageReader",
    "StorageWriter",
    "iter_safetensors",
    "lazy_safetensors",
    "load_safetensors",
]
