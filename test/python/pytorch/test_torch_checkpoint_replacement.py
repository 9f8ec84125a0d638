"""Saves to a folder that already holds a checkpoint: whatever happens, one whole save is there to load."""

import os

import pytest
import torch
import torch.distributed.checkpoint as dcp
from botocore.exceptions import ClientError
from crowfly.torch import StorageReader, StorageWriter
from ranks import run_ranks
from tensors import assert_same_state, blank_like, noise
from torch.distributed.checkpoint.state_dict_saver import AsyncCheckpointerType

from harness.objects import MIB, Bucket
from harness.process import wait_until

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is disabled")


class Folder:
    def __init__(self, bucket, client):
        self.bucket, self.client, self.url = bucket, client, bucket.uri("run")

    def writer(self, **options):
        return StorageWriter(self.url, client=self.client, **options)

    def save(self, step, writer=None, **options):
        state = {"step": step, "weight": noise(MIB // 2, seed=step)}
        dcp.save(state, storage_writer=writer or self.writer(), **options)

    def save_with_pause(self, step, before_commit, writer=None):
        writer = writer or self.writer()

        def finish(*arguments, **named):
            del writer.finish
            before_commit()
            writer.finish(*arguments, **named)

        writer.finish = finish
        self.save(step, writer)

    def upload(self, step, local, **options):
        """What PyTorch's own writer saves."""
        dcp.save({"step": step, "weight": noise(MIB // 2, seed=step)}, checkpoint_id=local, **options)
        for file in local.iterdir():
            self.bucket.put(f"run/{file.name}", file.read_bytes())

    def load(self, **options):
        state = {"step": None, "weight": torch.zeros(MIB // 2)}
        dcp.load(state, storage_reader=StorageReader(self.url, client=self.client), **options)
        assert torch.equal(state["weight"], noise(MIB // 2, seed=state["step"]))
        return state["step"]

    def data_files(self):
        return [key for key in self.bucket.keys() if key.endswith(".distcp")]


@pytest.fixture
def folder(bucket, client):
    return Folder(bucket, client)


def crash():
    raise SystemError("crashed")


def test_the_old_checkpoint_loads_until_the_commit_and_is_then_deleted(folder):
    others = ["run/notes.txt", "run/nested/__0_0.distcp", "run-2/__0_0.distcp"]
    for key in [*others, "run/__3_0.distcp"]:
        folder.bucket.put(key, b"x")
    folder.save(1)
    seen = []
    folder.save_with_pause(2, lambda: seen.append(folder.load()))
    assert (seen, folder.load()) == ([1], 2)
    [data] = set(folder.bucket.keys()) - {*others, "run/.metadata"}
    assert data.startswith("run/__0_") and len(folder.bucket.keys()) == 5


def test_saves_that_keep_failing_leave_the_files_of_one(folder):
    folder.save(1)
    for step in (2, 3, 4):
        with pytest.raises(dcp.CheckpointException, match="crashed"):
            folder.save_with_pause(step, crash)
        assert (folder.load(), len(folder.data_files())) == (1, 2)
    folder.save(5)
    assert (folder.load(), len(folder.data_files())) == (5, 1)


def test_a_failure_while_writing_stores_nothing(folder):
    class Failing(dcp.DefaultSavePlanner):
        def resolve_data(self, item):
            return super().resolve_data(item) if item.index.fqn == "step" else crash()

    with pytest.raises(dcp.CheckpointException, match="crashed"):
        folder.save(1, planner=Failing())
    assert folder.bucket.keys() == []


@pytest.mark.parametrize("is_first", [True, False], ids=["empty folder", "over a checkpoint"])
@pytest.mark.parametrize("shares_writer", [True, False], ids=["one writer", "two writers"])
def test_a_save_that_is_overtaken_fails_and_harms_nothing(folder, is_first, shares_writer):
    if not is_first:
        folder.save(1)
    writer = folder.writer()
    with pytest.raises(dcp.CheckpointException, match="this save was not committed"):
        folder.save_with_pause(2, lambda: folder.save(3, writer if shares_writer else None), writer)
    assert (folder.load(), len(folder.data_files())) == (3, 1)


def test_a_save_whose_files_are_swept_just_before_its_commit_fails(folder):
    folder.save(1)

    def begin_another(**_):
        folder.client.meta.events.unregister("provide-client-params.s3.PutObject", begin_another)
        folder.writer().prepare_global_plan([])

    with pytest.raises(dcp.CheckpointException, match="this save was not committed"):
        events = folder.client.meta.events
        folder.save_with_pause(2, lambda: events.register("provide-client-params.s3.PutObject", begin_another))
    assert (folder.load(), len(folder.data_files())) == (1, 1)


def test_a_commit_that_is_sent_twice_succeeds(folder, monkeypatch):
    folder.save(1)
    put_object = folder.client.put_object
    monkeypatch.setattr(folder.client, "put_object", lambda **arguments: [put_object(**arguments) for _ in "12"][1])
    folder.save(2)
    assert (folder.load(), len(folder.data_files())) == (2, 1)


def test_a_save_that_may_not_delete_succeeds_and_says_so(folder, monkeypatch, caplog):
    def refuse(**_):
        raise ClientError({"Error": {"Code": "AccessDenied"}}, "DeleteObjects")

    folder.save(1)
    monkeypatch.setattr(folder.client, "delete_objects", refuse)
    folder.save(2)
    assert folder.load() == 2
    assert "could not delete the files of earlier saves" in caplog.text


def test_a_cached_plan_gets_new_files(folder):
    class Caching(dcp.DefaultSavePlanner):
        pass

    names = set()
    writer = folder.writer()
    for step in (1, 2, 3):
        folder.save(step, writer, planner=Caching(enable_plan_caching=True))
        names.update(folder.data_files())
        assert (folder.load(), len(names)) == (step, step)


def test_overwrite_false_and_uncoordinated_saves_are_refused(folder):
    folder.save(1, folder.writer(overwrite=False))
    with pytest.raises(dcp.CheckpointException, match="already holds a checkpoint"):
        folder.save(2, folder.writer(overwrite=False))
    with pytest.raises(ValueError, match="use_collectives=False is not supported"):
        folder.save(3, use_collectives=False)
    assert (folder.load(), len(folder.data_files())) == (1, 1)


def test_overwrite_false_keeps_a_checkpoint_with_metadata_for_each_rank(folder, tmp_path):
    folder.upload(1, tmp_path, use_collectives=False)
    with pytest.raises(dcp.CheckpointException, match="already holds a checkpoint"):
        folder.save(2, folder.writer(overwrite=False))
    assert (folder.load(), folder.bucket.keys()) == (1, ["run/__0.metadata", "run/__0_0.distcp"])


def test_overwrite_false_keeps_one_that_arrives_during_the_save(folder, tmp_path):
    writer = folder.writer(overwrite=False)
    with pytest.raises(dcp.CheckpointException, match="already holds a checkpoint"):
        folder.save_with_pause(2, lambda: folder.upload(1, tmp_path, use_collectives=False), writer)
    assert folder.load() == 1


def test_a_checkpoint_with_metadata_for_each_rank_stays_whole_until_a_save_commits(folder, tmp_path):
    folder.save(1)
    folder.upload(2, tmp_path, use_collectives=False)
    with pytest.raises(dcp.CheckpointException, match="crashed"):
        folder.save_with_pause(3, crash)
    assert {"run/__0.metadata", "run/__0_0.distcp"} <= set(folder.bucket.keys())
    folder.save(4)
    assert (folder.load(), len(folder.bucket.keys())) == (4, 2)


def save_twice_in_another_process(_, url, client):
    os.environ["MASTER_ADDR"] = "127.0.0.1"
    writer, ids = StorageWriter(url, client=client), []
    for step in (1, 2):
        kind = AsyncCheckpointerType.PROCESS
        dcp.async_save({"step": step}, storage_writer=writer, async_checkpointer_type=kind).result()
        ids.append(StorageReader(url, client=client).read_metadata().storage_meta.save_id)
    return ids


def test_each_save_by_the_process_checkpointer_has_an_id_of_its_own(folder):
    [(first, second)] = run_ranks(1, save_twice_in_another_process, folder.url, folder.client)
    assert first != second


@pytest.mark.filterwarnings("ignore:Detected an existing checkpoint")
def test_a_load_fails_if_another_writer_replaces_its_files_under_the_same_names(folder, tmp_path):
    class Replacing(dcp.DefaultLoadPlanner):
        def finish_plan(self, plan):
            folder.upload(2, tmp_path)
            return plan

    folder.upload(1, tmp_path)
    with pytest.raises(dcp.CheckpointException, match="has just been replaced; load again"):
        folder.load(planner=Replacing())
    assert folder.load() == 2


def test_a_load_that_has_begun_to_read_outlives_its_checkpoint_by_several_leases(start_gateway, connect):
    gateway = start_gateway("--lease", "2s")
    folder = Folder(Bucket(gateway), connect(gateway))

    class Replacing(dcp.DefaultLoadPlanner):
        def resolve_tensor(self, item):
            folder.save(2)
            wait_until(lambda: folder.client.stats()["holds"] >= 5, "the old file has been held for long", 20)
            return super().resolve_tensor(item)

    folder.save(1)
    assert (folder.load(planner=Replacing()), folder.load()) == (1, 2)


def test_a_load_that_has_only_the_old_metadata_fails(folder):
    class Replacing(dcp.DefaultLoadPlanner):
        def finish_plan(self, plan):
            folder.save(2)
            return plan

    folder.save(1)
    with pytest.raises(dcp.CheckpointException, match="has just been replaced, load again"):
        folder.load(planner=Replacing())


def test_a_client_that_caches_layouts_sees_the_latest_save(gateway, folder, connect):
    cached = Folder(folder.bucket, connect(gateway, consistency="cached"))
    for step in (1, 3):
        folder.save(step)
        assert cached.load() == step
        cached.save(step + 1)
        assert folder.load() == step + 1


def test_a_file_is_written_again_after_a_device_fails(start_cluster, connect):
    bucket, targets = start_cluster()
    folder = Folder(bucket, connect(bucket.gateway))

    class Killing(dcp.DefaultSavePlanner):
        def resolve_data(self, item):
            if item.index.fqn == "second" and targets[0].process:
                targets[0].kill()
            return super().resolve_data(item)

    state = {"first": noise(2 * MIB), "second": noise(8 * MIB)}
    dcp.save(state, storage_writer=folder.writer(), planner=Killing())
    found = blank_like(state)
    dcp.load(found, storage_reader=StorageReader(folder.url, client=folder.client))
    assert_same_state(found, state)
