"""Runs a function in several processes that form a gloo group on loopback."""

import datetime
import multiprocessing
import os
import tempfile
from contextlib import ExitStack
from pathlib import Path

import torch
import torch.distributed as dist

from harness.process import PATIENCE_S

# Importing PyTorch takes seconds, so it is done once.
_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["torch._dynamo", "torch.distributed.tensor", "crowfly.torch", "pytest"])


def _run_rank(folder, rank, ranks, function, arguments):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    store = dist.FileStore(str(folder / "store"), ranks)
    timeout = datetime.timedelta(seconds=PATIENCE_S)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=ranks, timeout=timeout)
    torch.save(function(rank, *arguments), folder / str(rank))
    dist.barrier()
    dist.destroy_process_group()


def try_ranks(ranks, function, *arguments):
    """Calls function(rank, *arguments) in each. Returns their exit codes, and the results of those that gave one."""
    with tempfile.TemporaryDirectory() as name, ExitStack() as processes:
        folder = Path(name)
        started = []
        for rank in range(ranks):
            process = _context.Process(target=_run_rank, args=(folder, rank, ranks, function, arguments))
            process.start()
            processes.callback(process.kill)
            started.append(process)
        for process in started:
            process.join(2 * PATIENCE_S)
        files = [folder / str(rank) for rank in range(ranks)]
        results = [torch.load(file, weights_only=False) for file in files if file.exists()]
        return [process.exitcode for process in started], results


def run_ranks(ranks, function, *arguments):
    exit_codes, results = try_ranks(ranks, function, *arguments)
    assert exit_codes == [0] * ranks
    return results
