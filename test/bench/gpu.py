"""Measures the Python package with tensors on a GPU and in host memory, and prints the figures as Markdown.

The figures are medians of alternating trials, with 50 small PUTs a second going on. Wrong bytes fail the run.
"""

import argparse
import json
import os
import statistics
import time
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import crowfly
import torch
import torch.distributed.checkpoint as dcp
from crowfly.torch import StorageReader, StorageWriter, lazy_safetensors, load_safetensors

import gpu_kv
import loads
import servers
from console import hardware, positive, print_table, run_program, say
from servers import BUCKET, Failure

TENSOR_BYTES = 32 << 20
RANGE_BYTES = 512 << 10
CHECKPOINT = f"s3://{BUCKET}/checkpoint"
MODEL = "model.safetensors"

Trial = Callable[[], float]  # Gives seconds.


def timed(work: Callable[[], object]) -> float:
    torch.cuda.synchronize()
    started = time.perf_counter()
    work()
    torch.cuda.synchronize()
    return time.perf_counter() - started


def as_state(memory: torch.Tensor) -> dict[str, torch.Tensor]:
    return {f"weight{number}": part for number, part in enumerate(torch.split(memory, TENSOR_BYTES))}


class Trials:
    """Each one moves the same random bytes to or from `memory`."""

    def __init__(self, s3: crowfly.Client, size: int) -> None:
        self._s3 = s3
        self._expected = torch.randint(256, (size,), dtype=torch.uint8, device="cuda")
        self._put("object", self._expected)
        self._save(self._expected)
        header = {
            name: {"dtype": "U8", "shape": [len(part)], "data_offsets": [start, start + len(part)]}
            for name, part in as_state(self._expected).items()
            for start in [part.storage_offset()]
        }
        text = json.dumps(header).encode()
        self._put(MODEL, len(text).to_bytes(8, "little") + text, self._expected)

    def get_into(self, memory: torch.Tensor) -> float:
        return self._fill(memory, partial(self._s3.get_into, Bucket=BUCKET, Key="object", Buffer=memory))

    def read_ranges(self, memory: torch.Tensor) -> float:
        parts = torch.split(memory, RANGE_BYTES)
        ranges = [(number * RANGE_BYTES, parts[number]) for number in torch.randperm(len(parts)).tolist()]
        with self._s3.open_reader(Bucket=BUCKET, Key="object") as reader:
            return self._fill(memory, partial(reader.read_ranges_into, ranges))

    def write(self, memory: torch.Tensor) -> float:
        seconds = timed(partial(self._put, "object", memory.copy_(self._expected)))
        self.get_into(memory)
        return seconds

    def load(self, memory: torch.Tensor) -> float:
        reader = StorageReader(CHECKPOINT, client=self._s3)
        return self._fill(memory, partial(dcp.load, as_state(memory), storage_reader=reader, no_dist=True))

    def save(self, memory: torch.Tensor) -> float:
        seconds = timed(partial(self._save, memory.copy_(self._expected)))
        self.load(memory)
        return seconds

    def safetensors(self, memory: torch.Tensor) -> float:
        found: dict[str, torch.Tensor] = {}
        url = f"s3://{BUCKET}/{MODEL}"
        seconds = timed(lambda: found.update(load_safetensors(url, device=memory.device, client=self._s3)))
        self._check(torch.cat([found[name] for name in as_state(memory)]))
        return seconds

    def parameters(self, memory: torch.Tensor) -> float:
        def load() -> None:
            with lazy_safetensors(f"s3://{BUCKET}/{MODEL}", client=self._s3) as weights:
                for name, parameter in as_state(memory).items():
                    parameter.copy_(weights[name])

        return self._fill(memory, load)

    def _put(self, key: str, *parts: bytes | torch.Tensor) -> None:
        with self._s3.open_writer(Bucket=BUCKET, Key=key) as writer:
            for part in parts:
                writer.write(part)

    def _save(self, memory: torch.Tensor) -> None:
        dcp.save(as_state(memory), storage_writer=StorageWriter(CHECKPOINT, client=self._s3), no_dist=True)

    def _fill(self, memory: torch.Tensor, read: Callable[[], object]) -> float:
        memory.zero_()
        seconds = timed(read)
        self._check(memory)
        return seconds

    def _check(self, found: torch.Tensor) -> None:
        if not torch.equal(found.cuda(), self._expected):
            raise Failure("other bytes came back")


def median_rates(ways: Mapping[str, Trial], size: int, count: int) -> list[float]:
    """In MB/s. An untimed round opens the connections and pins the buffers."""
    seconds: dict[str, list[float]] = {name: [] for name in ways}
    for trial in range(count + 1):
        for name in reversed(list(ways)) if trial % 2 else ways:
            seconds[name].append(ways[name]())
            say(f"{name}: {size / seconds[name][-1] / 1e6:,.0f} MB/s")
    return [size / statistics.median(found[1:]) / 1e6 for found in seconds.values()]


def measure(s3: crowfly.Client, size: int, count: int) -> None:
    trials = Trials(s3, size)
    gpu, host = torch.zeros(size, dtype=torch.uint8, device="cuda"), torch.zeros(size, dtype=torch.uint8).pin_memory()
    table = [["work", "GPU memory (MB/s)", "host memory (MB/s)", "ratio"]]
    for title, trial in {
        "`get_into`": trials.get_into,
        "`read_ranges_into`, 512 KiB each, shuffled": trials.read_ranges,
        "`load_safetensors`": trials.safetensors,
        "`lazy_safetensors` into parameters, as in vLLM": trials.parameters,
        "Checkpoint load": trials.load,
        "A writer's `write`": trials.write,
        "Checkpoint save": trials.save,
    }.items():
        say(f"== {title}")
        on_gpu, on_host = median_rates({"GPU": partial(trial, gpu), "host": partial(trial, host)}, size, count)
        table.append([title, f"{on_gpu:,.0f}", f"{on_host:,.0f}", f"{on_gpu / on_host:.2f}×"])
    print_table(table)
    copies = {"to the GPU": partial(timed, lambda: gpu.copy_(host)), "back": partial(timed, lambda: host.copy_(gpu))}
    there, back, loader = median_rates(copies | {"the loader": partial(trials.parameters, gpu)}, size, count)
    print(f"A plain copy of pinned memory: {there:,.0f} MB/s to the GPU, and {back:,.0f} back.")
    print(f"vLLM's loader fills parameters on the GPU at {loader:,.0f} MB/s, which is {loader / there:.2f}× that copy.")


def main() -> None:
    parser = argparse.ArgumentParser(prog="gpu/run --bench", description=__doc__)
    parser.add_argument("--trials", type=positive, default=5, help="for each figure (5)")
    parser.add_argument("--mib", type=positive, default=1024, help="that each trial moves (1024)")
    parser.add_argument("--folder", type=Path, default="/var/tmp", help="on the disk to measure (/var/tmp)")
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        raise Failure(f"PyTorch {torch.__version__} finds no GPU")
    warnings.filterwarnings("ignore", "torch.distributed is")
    with (
        servers.new_folder(arguments.folder.resolve()) as scratch,
        servers.crowfly(scratch / "crowfly", servers.DEVICE_BYTES) as server,
    ):
        for name in [name for name in os.environ if name.startswith("AWS_") or name.lower().endswith("_proxy")]:
            del os.environ[name]
        os.environ.update(server.client_variables())
        with loads.background_writes(server):
            measure(crowfly.client("s3", endpoint_url=server.url, path="direct"), arguments.mib << 20, arguments.trials)
            gpu_kv.measure(server, arguments.mib << 20, arguments.trials, timed, median_rates)
        print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}.")
        print(loads.background_summary(), hardware(scratch), sep="\n")


if __name__ == "__main__":
    run_program(main)
