"""torch.distributed.checkpoint in one process: what is stored, and how it is read back."""

import dataclasses
import io
import pickle
import random
import re
import zipfile
from pathlib import Path

import pytest
import torch
import torch.distributed.checkpoint as dcp
from crowfly.torch import StorageReader, StorageWriter, _archive, _tensor_reads, _tensor_writes
from ranks import run_ranks
from tensors import DTYPES, assert_same_state, blank_like, noise, random_bits
from torch.distributed.checkpoint.planner import LoadItemType, LoadPlan, ReadItem

from harness.objects import MIB

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is disabled")

RELEASED = Path(__file__).with_name("checkpoint-v1")


def save(state, url, client, **options):
    dcp.save(state, storage_writer=StorageWriter(url, client=client), **options)


def load(state, url, client, **options):
    dcp.load(state, storage_reader=StorageReader(url, client=client), **options)
    return state


def upload(folder, bucket, prefix):
    for file in folder.iterdir():
        bucket.put(f"{prefix}/{file.name}", file.read_bytes())


def varied_state():
    return {
        "dtypes": {str(dtype): random_bits(dtype, 5, 7) for dtype in [*DTYPES, torch.complex128]},
        "large": noise(3, 1_000_003),
        "scalar": torch.tensor(2.5, dtype=torch.bfloat16),
        "empty": torch.zeros(0),
        "empty with columns": torch.zeros(4, 0, 3),
        "transposed": noise(300, 500).T,
        "slice": noise(40, 50, seed=1)[3:30:2, 5:],
        "expanded": noise(1, 6).expand(9, 6),
        "channels last": noise(2, 3, 4, 5).to(memory_format=torch.channels_last),
        "conjugate": torch.complex(noise(9), noise(9, seed=2)).conj(),
        "negative": torch.complex(noise(9), noise(9, seed=2)).conj().imag,
        "parameter": torch.nn.Parameter(noise(11)),
        "step": 12,
        "név/with spaces": {"text": "é\0", "set": {1, 2}, "long": b"x" * MIB},
    }


@pytest.fixture(params=["ours", "pytorch's"])
def save_either(request, bucket, client, tmp_path):
    """Saves at s3://BUCKET/run, with our writer or with PyTorch's and an upload."""

    def save_through_files(state):
        dcp.save(state, storage_writer=dcp.FileSystemWriter(tmp_path / "saved", sync_files=False, thread_count=2))
        upload(tmp_path / "saved", bucket, "run")

    return (lambda state: save(state, bucket.uri("run"), client)) if request.param == "ours" else save_through_files


def test_every_kind_of_item_comes_back_and_no_tensor_crosses_the_gateway(gateway, bucket, client, save_either):
    save_either(varied_state())
    before = gateway.payload_bytes()
    assert_same_state(load(blank_like(varied_state()), bucket.uri("run"), client), varied_state())
    assert gateway.payload_bytes() == before


def test_a_checkpoint_works_over_plain_s3(bucket, plain_client):
    save(varied_state(), f"crowfly://{bucket.name}", plain_client)
    assert ".metadata" in bucket.keys()
    assert_same_state(load(blank_like(varied_state()), bucket.uri(), plain_client), varied_state())


def test_pytorch_loads_a_download_of_what_we_saved(bucket, client, tmp_path):
    save(varied_state(), bucket.uri("run/"), client)
    for key in bucket.keys():
        (tmp_path / key.removeprefix("run/")).write_bytes(bucket.get(key))
    state = blank_like(varied_state())
    dcp.load(state, storage_reader=dcp.FileSystemReader(tmp_path))
    assert_same_state(state, varied_state())
    assert b"crowfly." not in bucket.get("run/.metadata"), "it must unpickle where crowfly is not installed"


def test_an_archive_of_over_4_gib_is_a_valid_zip(tmp_path):
    size = (4 << 30) + 8
    head, tail = _archive.frame(torch.int64, (size // 8,))
    with (tmp_path / "sparse").open("wb") as file:
        file.write(head)
        file.seek(size - 8, io.SEEK_CUR)
        file.write((42).to_bytes(8, "little") + tail)
    with zipfile.ZipFile(tmp_path / "sparse") as archive:
        assert archive.getinfo("archive/data/0").file_size == size
    tensor = torch.load(tmp_path / "sparse", mmap=True, weights_only=True)
    assert (len(tensor), tensor[-1].item()) == (size // 8, 42)


def test_the_first_released_format_opens(bucket, client):
    upload(RELEASED, bucket, "run")
    expected = {"weight": torch.arange(12, dtype=torch.bfloat16).reshape(3, 4), "step": 7}
    assert_same_state(load(blank_like(expected), bucket.uri("run"), client), expected)


def test_our_items_load_without_our_notes_in_the_metadata(bucket, client):
    save(varied_state(), bucket.uri("run"), client)
    metadata = bucket.get("run/.metadata")
    assert b"crowfly_elements_v1" in metadata
    bucket.put("run/.metadata", metadata.replace(b"crowfly_elements_v1", b"crowfly_elements_v9"))
    assert_same_state(load(blank_like(varied_state()), bucket.uri("run"), client), varied_state())


def test_contiguous_tensors_are_not_copied(bucket, client, save_either, monkeypatch):
    state = {"weight": noise(2500, 1000), "bias": random_bits(torch.bfloat16, 9)}
    target = blank_like(state)
    with monkeypatch.context() as patch:
        for name in ("copy_", "clone", "contiguous"):
            patch.setattr(torch.Tensor, name, lambda *_: pytest.fail("a tensor was copied"))
        save_either(state)
        load(target, bucket.uri("run"), client)
    assert_same_state(target, state)


def test_a_load_converts_dtypes_and_follows_the_targets_strides(bucket, client, save_either):
    state = {name: noise(1500, 1500, seed=seed) for seed, name in enumerate(["narrower", "transposed", "columns"])}
    save_either(state)
    wide = torch.zeros(1500, 1600)
    target = {
        "narrower": torch.zeros(1500, 1500, dtype=torch.bfloat16),
        "transposed": torch.zeros(1500, 1500).T,
        "columns": wide[:, 50:1550],
    }
    assert_same_state(load(target, bucket.uri("run"), client), state | {"narrower": state["narrower"].bfloat16()})
    assert not wide[:, :50].any() and not wide[:, 1550:].any()


class Boxes(dcp.DefaultLoadPlanner):
    """Loads boxes, each (name, corner, target), as resharding does."""

    def __init__(self, boxes):
        super().__init__()
        self.boxes = boxes
        self.committed = {}

    def create_local_plan(self):
        items = []
        for number, (name, corner, target) in enumerate(self.boxes):
            zeros = torch.Size([0] * target.dim())
            into, out_of = dcp.metadata.MetadataIndex(str(number)), dcp.metadata.MetadataIndex(name, zeros)
            items.append(ReadItem(LoadItemType.TENSOR, into, zeros, out_of, torch.Size(corner), target.shape))
        return LoadPlan(items)

    def resolve_tensor(self, item):
        return self.boxes[int(item.dest_index.fqn)][2]

    def commit_tensor(self, item, tensor):
        self.committed[item.dest_index.fqn] = tensor.clone()


def test_any_box_of_any_layout_is_read_before_it_is_committed(bucket, client, save_either, monkeypatch):
    for module in (_tensor_reads, _tensor_writes):
        monkeypatch.setattr(module, "_PIECE_BYTES", 256)
    monkeypatch.setattr(_tensor_reads, "_GAP_BYTES", 64)
    chance = random.Random(1)

    def shuffled(tensor):
        order = chance.sample(range(tensor.dim()), tensor.dim())
        return tensor.permute(order).contiguous().permute([order.index(axis) for axis in range(tensor.dim())])

    state, boxes, expected = {}, [], {}
    for number in map(str, range(60)):
        shape = [chance.randint(1, 9) for _ in range(chance.randint(1, 4))]
        state[number] = shuffled(noise(*shape, seed=int(number)))
        sides = [slice(*sorted(chance.sample(range(size + 1), 2))) for size in shape]
        expected[number] = state[number][tuple(sides)].to(chance.choice([torch.float32, torch.float32, torch.float64]))
        boxes.append((number, [side.start for side in sides], shuffled(blank_like(expected[number]))))
    save_either(state)
    planner = Boxes(boxes)
    load({}, bucket.uri("run"), client, planner=planner)
    assert_same_state(planner.committed, expected)


def test_a_box_outside_the_stored_tensor_is_refused(bucket, client):
    save({"a": noise(4), "b": noise(4)}, bucket.uri("run"), client)
    with pytest.raises(dcp.CheckpointException, match=r"a: cannot load \[3\] at \[2\] of a stored \[4\]"):
        load({}, bucket.uri("run"), client, planner=Boxes([("a", [2], torch.zeros(3))]))


def test_targets_that_share_memory_get_the_last_tensor_whole(bucket, client):
    state = {name: noise(MIB, seed=seed) for seed, name in enumerate("abcdef")}
    save(state, bucket.uri("run"), client)
    tied = torch.zeros(MIB)
    load(dict.fromkeys(state, tied), bucket.uri("run"), client)
    assert torch.equal(tied, state["f"])


def test_a_planner_may_pass_every_part_through_one_buffer(bucket, client):
    save({"a": noise(3, MIB)}, bucket.uri("run"), client)
    buffer = torch.zeros(1, MIB)

    class OneName(Boxes):
        def create_local_plan(self):
            items = super().create_local_plan().items
            return LoadPlan([dataclasses.replace(item, dest_index=items[0].dest_index) for item in items])

        def commit_tensor(self, item, tensor):
            self.committed[item.storage_offsets[0]] = tensor[0].clone()

    planner = OneName([("a", [row, 0], buffer) for row in range(3)])
    load({}, bucket.uri("run"), client, planner=planner)
    assert_same_state(planner.committed, dict(enumerate(noise(3, MIB))))


def test_autograd_notices_a_load(bucket, client):
    save({"weight": noise(3)}, bucket.uri("run"), client)
    weight = torch.ones(3, requires_grad=True)
    loss = (weight * weight).sum()
    load({"weight": weight}, bucket.uri("run"), client)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_sparse_tensor_goes_through_torch_save(bucket, client):
    save({"before": noise(5), "sparse": torch.eye(4).to_sparse()}, bucket.uri("run"), client)
    state = load({"sparse": torch.zeros(4, 4).to_sparse()}, bucket.uri("run"), client)
    assert torch.equal(state["sparse"].to_dense(), torch.eye(4))


def test_a_writer_and_a_reader_can_be_pickled_and_moved_by_checkpoint_id(bucket, client):
    writer, reader = StorageWriter(bucket.uri("unused"), client=client), StorageReader(bucket.uri(), client=client)
    writer, reader = pickle.loads(pickle.dumps((writer, reader)))
    for step in (1, 2):
        dcp.save({"step": step}, checkpoint_id=bucket.uri(f"step-{step}"), storage_writer=writer)
    for step in (1, 2):
        state = {"step": None}
        dcp.load(state, checkpoint_id=bucket.uri(f"step-{step}"), storage_reader=reader)
        assert state == {"step": step}


def test_async_save_keeps_the_values_of_its_moment(bucket, client):
    state = varied_state()
    saving = dcp.async_save(state, storage_writer=StorageWriter(bucket.uri("run"), client=client))
    state["large"].zero_()
    state["név/with spaces"]["set"].add(3)
    saving.result()
    assert_same_state(load(blank_like(state), bucket.uri("run"), client), varied_state())


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        (".metadata", None, "holds no complete checkpoint"),
        (".metadata", lambda data: data[:-20], "is not a checkpoint's metadata"),
        (".metadata", lambda _: pickle.dumps([]), "it holds a list"),
        ("__0_0.distcp", None, "__0_0.distcp is missing"),
        ("__0_0.distcp", lambda data: data[:-1], "cut short: it ends before weight does"),
        ("__0_0.distcp", lambda data: data[:-30] + bytes(30), "weight in .* is not a saved tensor"),
        ("__0_0.distcp", lambda data: data.replace(b"QK\0", b"QK\1"), "larger than its data"),
    ],
    ids=["no metadata", "short metadata", "other pickle", "no data", "short data", "broken zip", "tensor overruns"],
)
def test_a_damaged_checkpoint_is_named_and_nothing_is_loaded(bucket, client, tmp_path, name, change, message):
    dcp.save({"weight": noise(100)}, storage_writer=dcp.FileSystemWriter(tmp_path, sync_files=False))
    file = tmp_path / name
    if change:
        file.write_bytes(change(file.read_bytes()))
    else:
        file.unlink()
    upload(tmp_path, bucket, "run")
    state = {"weight": torch.zeros(100)}
    with pytest.raises(dcp.CheckpointException, match=message):
        load(state, bucket.uri("run"), client)
    assert not state["weight"].any()


@pytest.mark.parametrize("url", ["bucket/key", "s3://", "s3:///key", "https://bucket/key", Path("s3://bucket/key")])
def test_what_is_not_a_url_is_refused(client, url):
    assert not StorageWriter.validate_checkpoint_id(url) and not StorageReader.validate_checkpoint_id(url)
    with pytest.raises(ValueError, match="s3://BUCKET/KEY"):
        StorageWriter(url, client=client)


def test_a_boto3_client_is_refused(gateway):
    with pytest.raises(TypeError, match="must come from crowfly.client"):
        StorageReader("s3://bucket/key", client=gateway.s3)


def growth_while_moving_one_huge_tensor(_, url, client):
    def resident_bytes(field):
        return int(re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())[1]) << 10

    columns = torch.arange(4096, dtype=torch.float32).repeat(20480, 1)
    before = resident_bytes("VmRSS")
    Path("/proc/self/clear_refs").write_text("5")
    save({"huge": columns.T}, url, client)
    load({"huge": columns.zero_().T}, url, client)
    return resident_bytes("VmHWM") - before, torch.equal(columns[-1], torch.arange(4096.0))


def test_a_huge_strided_tensor_is_never_copied_whole(bucket, client):
    [(growth, is_right)] = run_ranks(1, growth_while_moving_one_huge_tensor, bucket.uri("run"), client)
    bucket.delete_objects(Delete={"Objects": [{"Key": key} for key in bucket.keys()]})
    assert is_right
    assert growth < 256 * MIB
