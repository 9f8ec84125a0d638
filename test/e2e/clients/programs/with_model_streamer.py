"""with_model_streamer.py URI MODEL FOLDER: loads a model from S3 with the calls that vLLM makes.

Its tensors must be those that safetensors reads from the copy in MODEL. Its other files go in the folder.
"""

import sys
from pathlib import Path

import torch
from runai_model_streamer import SafetensorsStreamer, list_safetensors, pull_files
from safetensors.torch import load_file

uri, model, folder = sys.argv[1:]
pull_files(uri, folder, ignore_pattern=["*.safetensors"])
with SafetensorsStreamer() as streamer:
    streamer.stream_files(list_safetensors(uri))
    loaded = {name: tensor.clone() for name, tensor in streamer.get_tensors()}

expected = {name: tensor for file in Path(model).glob("*.safetensors") for name, tensor in load_file(file).items()}
assert loaded.keys() == expected.keys()
for name, tensor in expected.items():
    assert (loaded[name].dtype, loaded[name].shape) == (tensor.dtype, tensor.shape), name
    assert torch.equal(loaded[name].view(torch.uint8), tensor.view(torch.uint8)), name
print(*sorted(loaded))
