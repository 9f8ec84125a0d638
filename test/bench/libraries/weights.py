"""Loading a sharded safetensors model into parameters that exist already, as vLLM does."""

import json
import os
import random
import time
from collections.abc import Callable
from contextlib import closing
from functools import cache, partial
from pathlib import Path

import crowfly
import torch
from crowfly.torch import lazy_safetensors
from runai_model_streamer import SafetensorsStreamer, list_safetensors
from safetensors import safe_open
from safetensors.torch import save_file

from libraries.trials import Line, Row, WrongBytes
from servers import BUCKET, Server

STREAMER = "Run:ai Model Streamer"
URL = f"s3://{BUCKET}/model/"
LAYERS_IN_A_SHARD = 2

Shapes = dict[str, tuple[int, ...]]
Parameters = dict[str, torch.Tensor]
Loader = Callable[[Server, Parameters], None]


def shards_of(layers: int, width: int) -> dict[str, Shapes]:
    """With 16 layers and a width of 2,048 it is Llama 3.2 1B. The vocabulary is in proportion to the layers."""
    layer: Shapes = {"input_layernorm": (width,), "post_attention_layernorm": (width,)}
    layer |= {f"self_attn.{kind}_proj": (width // (4 if kind in "kv" else 1), width) for kind in "qkvo"}
    layer |= {
        "mlp.gate_proj": (4 * width, width),
        "mlp.up_proj": (4 * width, width),
        "mlp.down_proj": (width, 4 * width),
    }
    shards: list[Shapes] = [{"model.embed_tokens.weight": (8016 * layers, width), "model.norm.weight": (width,)}]
    for first in range(0, layers, LAYERS_IN_A_SHARD):
        numbers = range(first, min(layers, first + LAYERS_IN_A_SHARD))
        shards.append({f"model.layers.{number}.{name}.weight": layer[name] for number in numbers for name in layer})
    return {f"model-{number:05}-of-{len(shards):05}.safetensors": each for number, each in enumerate(shards, 1)}


def with_crowfly(server: Server, parameters: Parameters) -> None:
    s3 = crowfly.client("s3", endpoint_url=server.url, path="direct")
    with closing(s3), lazy_safetensors(URL, client=s3) as weights:
        for name, tensor in weights.items():
            parameters[name].copy_(tensor.narrow(0, 0, len(tensor)))


def with_streamer(concurrency: int, saves_memory: bool, _server: Server, parameters: Parameters) -> None:
    """vLLM also clones each tensor that the streamer yields, which this spares it."""
    os.environ["RUNAI_STREAMER_S3_USE_VIRTUAL_ADDRESSING"] = "0"
    os.environ["RUNAI_STREAMER_CONCURRENCY"] = os.environ["RUNAI_STREAMER_OBJ_CONCURRENCY"] = str(concurrency)
    if saves_memory:  # It then reuses one small buffer, and so takes fewer page faults.
        os.environ["RUNAI_STREAMER_MEMORY_LIMIT"] = "0"
    with SafetensorsStreamer() as streamer:
        streamer.stream_files(list_safetensors(URL))
        for name, tensor in streamer.get_tensors():
            parameters[name].copy_(tensor.narrow(0, 0, len(tensor)))


class Model:
    def __init__(self, layers: int, width: int, scratch: Path) -> None:
        self._shards, self._folder = shards_of(layers, width), scratch / "model"
        self._shapes = {name: shape for shapes in self._shards.values() for name, shape in shapes.items()}
        self._size = sum(2 * torch.Size(shape).numel() for shape in self._shapes.values())

    def _write(self) -> None:
        def random_tensor(shape: tuple[int, ...]) -> torch.Tensor:
            # Not by PyTorch, whose threads would not survive the forks that follow.
            rows = (random.randbytes(2 * shape[-1]) for _ in range(torch.Size(shape[:-1]).numel()))
            return torch.frombuffer(bytearray().join(rows), dtype=torch.bfloat16).view(shape)

        self._folder.mkdir()
        for shard, shapes in self._shards.items():
            save_file({name: random_tensor(shape) for name, shape in shapes.items()}, self._folder / shard)
        index = {"weight_map": {name: shard for shard, shapes in self._shards.items() for name in shapes}}
        (self._folder / "model.safetensors.index.json").write_text(json.dumps(index))

    def _upload(self, server: Server) -> None:
        if not self._folder.exists():
            self._write()
        for file in self._folder.iterdir():
            server.crowfly("cp", file, URL + file.name)

    def _measure(self, load: Loader, server: Server) -> float:
        """The clock covers all that a replica does, from making its client on. An earlier load has done the imports."""
        parameters = {name: torch.empty(shape, dtype=torch.bfloat16) for name, shape in self._shapes.items()}
        load(server, parameters)
        for parameter in parameters.values():
            parameter.zero_()
        started = time.perf_counter()
        load(server, parameters)
        seconds = time.perf_counter() - started
        for shard, shapes in self._shards.items():
            with safe_open(self._folder / shard, "pt") as file:
                for name in shapes:
                    if not torch.equal(parameters[name].view(torch.int16), file.get_tensor(name).view(torch.int16)):
                        raise WrongBytes(f"{name} came back with other bytes")
        return self._size / seconds / 1e6

    def row(self) -> Row:
        title = f"Weights of {self._size >> 20:,} MiB into parameters"
        own = Line(title, {"vLLM's lazy tensors": partial(self._measure, with_crowfly)})
        theirs = {
            f"concurrency {concurrency}{', least memory' * saves_memory}": partial(
                self._measure, partial(with_streamer, concurrency, saves_memory)
            )
            for saves_memory in (True, False)
            for concurrency in (1, 2, 4, 16)
        }
        return Row("MB/s", [own], {STREAMER: theirs}, cache(self._upload))
