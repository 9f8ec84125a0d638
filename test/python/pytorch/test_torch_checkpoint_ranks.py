"""Checkpoints of several gloo ranks, each a process."""

import os
import signal

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from crowfly.torch import StorageReader, StorageWriter
from ranks import run_ranks, try_ranks
from tensors import assert_same_state, blank_like, noise
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Replicate, Shard, distribute_tensor

from harness.process import wait_until

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is disabled")

# How each tensor is placed when saved, and when loaded.
PLACEMENTS = {
    "rows": (Shard(0), Shard(0)),
    "rows to columns": (Shard(0), Shard(1)),
    "columns to rows": (Shard(1), Shard(0)),
    "long rows to columns": (Shard(0), Shard(1)),
    "gathered": (Shard(2), Replicate()),
    "scattered": (Replicate(), Shard(1)),
    "fewer rows than ranks": (Shard(0), Shard(0)),
}


def whole_state(step):
    return {
        "rows": noise(1001, 700, seed=step),
        "rows to columns": noise(301, 203, seed=step).bfloat16(),
        "columns to rows": noise(203, 301, seed=step),
        "long rows to columns": noise(8, 100_001, seed=step),
        "gathered": noise(5, 6, 7, seed=step),
        "scattered": noise(9, 11, seed=step),
        "fewer rows than ranks": noise(1, 5, seed=step),
        "scalar": torch.tensor(step),
        "empty": torch.zeros(0, 3),
        "step": step,
    }


def distributed(state, side):
    mesh = init_device_mesh("cpu", (dist.get_world_size(),))
    return state | {
        name: distribute_tensor(state[name], mesh, [placements[side]], src_data_rank=None)
        for name, placements in PLACEMENTS.items()
    }


def save(_, url, client, step, planner=None):
    dcp.save(distributed(whole_state(step), 0), storage_writer=StorageWriter(url, client=client), planner=planner)


def load(_, url, client):
    state = distributed(blank_like(whole_state(0)), 1)
    dcp.load(state, storage_reader=StorageReader(url, client=client))
    return {name: value.full_tensor() if isinstance(value, DTensor) else value for name, value in state.items()}


def save_here(url, client, step):
    dcp.save(whole_state(step), storage_writer=StorageWriter(url, client=client), no_dist=True)


def load_here(url, client):
    state = blank_like(whole_state(0))
    dcp.load(state, storage_reader=StorageReader(url, client=client))
    return state


def test_four_ranks_save_and_two_load(bucket, client):
    run_ranks(4, save, bucket.uri("run"), client, 1)
    assert [key[:8] for key in bucket.keys()] == ["run/.met", "run/__0_", "run/__1_", "run/__2_", "run/__3_"]
    for state in run_ranks(2, load, bucket.uri("run"), client):
        assert_same_state(state, whole_state(1))


def save_with_s3torchconnector(_, url, environment):
    os.environ.update(environment)
    from s3torchconnector import S3ClientConfig
    from s3torchconnector.dcp import HexPrefixStrategy, S3StorageWriter

    settings = {"s3client_config": S3ClientConfig(force_path_style=True), "prefix_strategy": HexPrefixStrategy()}
    dcp.save(distributed(whole_state(1), 0), storage_writer=S3StorageWriter("us-east-1", url, **settings))


def test_two_ranks_load_what_s3torchconnector_saved_from_three(gateway, bucket, client):
    run_ranks(3, save_with_s3torchconnector, bucket.uri("run"), gateway.client_environment())
    for state in run_ranks(2, load, bucket.uri("run"), client):
        assert_same_state(state, whole_state(1))


def save_in_the_background(_, url, client):
    for step in (1, 2):
        state = distributed(whole_state(step), 0)
        writer = StorageWriter(url, client=client)
        saving = dcp.async_save(state, storage_writer=writer)
        state["rows"].to_local().zero_()
        saving.result()


def test_ranks_save_in_the_background(bucket, client):
    run_ranks(2, save_in_the_background, bucket.uri("run"), client)
    assert_same_state(load_here(bucket.uri("run"), client), whole_state(2))
    assert len(bucket.keys()) == 3


class DiesWhileWriting(dcp.DefaultSavePlanner):
    """Kills one rank at its last item, once the others have stored their files."""

    def __init__(self, rank, client, bucket, objects):
        super().__init__()
        self.rank, self.client, self.bucket, self.objects = rank, client, bucket, objects

    def resolve_data(self, item):
        if dist.get_rank() == self.rank and item == self.plan.items[-1]:
            wait_until(
                lambda: self.client.list_objects_v2(Bucket=self.bucket)["KeyCount"] == self.objects, "others end"
            )
            os.kill(os.getpid(), signal.SIGKILL)
        return super().resolve_data(item)


@pytest.mark.parametrize(("victim", "folder"), [(2, "next"), (2, "run"), (0, "run")])
def test_a_rank_killed_mid_save_leaves_the_last_checkpoint(bucket, client, victim, folder):
    save_here(bucket.uri("run"), client, 1)
    planner = DiesWhileWriting(victim, client, bucket.name, objects=2 + 3)
    exit_codes, results = try_ranks(4, save, bucket.uri(folder), client, 2, planner)
    assert (exit_codes[victim], results, len(bucket.keys())) == (-signal.SIGKILL, [], 2 + 3)
    assert "next/.metadata" not in bucket.keys()
    assert_same_state(load_here(bucket.uri("run"), client), whole_state(1))

    save_here(bucket.uri(folder), client, 3)
    assert_same_state(load_here(bucket.uri(folder), client), whole_state(3))
    assert len([key for key in bucket.keys() if key.startswith(folder)]) == 2


def load_across_a_replacement(rank, url, client):
    class Straddling(StorageReader):
        def read_metadata(self):
            if rank == 1:
                dist.barrier()
                save_here(url, client, 2)
            metadata = super().read_metadata()
            if rank == 0:
                dist.barrier()
            return metadata

    state = blank_like(whole_state(0))
    with pytest.raises(dcp.CheckpointException, match="the ranks found different saves"):
        dcp.load(state, storage_reader=Straddling(url, client=client))
    return state


def test_ranks_that_find_different_saves_load_nothing(bucket, client):
    save_here(bucket.uri("run"), client, 1)
    for state in run_ranks(2, load_across_a_replacement, bucket.uri("run"), client):
        assert_same_state(state, blank_like(whole_state(0)))


def save_to_a_missing_bucket(_, client):
    with pytest.raises(dcp.CheckpointException, match="NoSuchBucket") as caught:
        save(None, "s3://no-such-bucket/run", client, 1)
    return list(caught.value.failures)


def test_a_refusal_reaches_every_rank(client):
    assert run_ranks(2, save_to_a_missing_bucket, client) == [[0], [0]]
