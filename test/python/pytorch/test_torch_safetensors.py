import json

import pytest
import safetensors.torch
import torch
from crowfly.torch import iter_safetensors, load_safetensors
from huggingface_hub import hf_hub_download, save_torch_state_dict
from tensors import DTYPES, assert_same_state, noise, random_bits

from harness.objects import MIB


def put_model(bucket, key, **tensors):
    bucket.put(key, safetensors.torch.save(tensors))


def put_index(bucket, key, **shards):
    bucket.put(key, json.dumps({"weight_map": shards}).encode())


def test_distilgpt2_equals_what_safetensors_loads_whole_and_sharded(gateway, bucket, client, tmp_path):
    file = hf_hub_download("distilbert/distilgpt2", "model.safetensors")
    expected = safetensors.torch.load_file(file)
    client.upload_file(file, bucket.name, "whole/model.safetensors")
    save_torch_state_dict(dict(expected), tmp_path, max_shard_size="60MB")
    assert len(list(tmp_path.glob("*.safetensors"))) > 3
    for shard in tmp_path.iterdir():
        client.upload_file(str(shard), bucket.name, f"sharded/{shard.name}")
        shard.unlink()

    before = gateway.payload_bytes()
    assert_same_state(load_safetensors(bucket.uri("whole/model.safetensors"), client=client), expected)
    assert_same_state(load_safetensors(bucket.uri("sharded/model.safetensors.index.json"), client=client), expected)
    assert_same_state(dict(iter_safetensors(bucket.uri("sharded"), client=client)), expected)
    assert gateway.payload_bytes() == before
    bucket.delete_objects(Delete={"Objects": [{"Key": key} for key in bucket.keys()]})


@pytest.mark.parametrize("path", ["client", "plain_client"])
def test_every_dtype_is_read_into_a_storage_of_its_own(request, bucket, tmp_path, path):
    state = {str(dtype): random_bits(dtype, 3, 5) for dtype in [*DTYPES, torch.float4_e2m1fn_x2]}
    state |= {"scalar": torch.tensor(1.5), "empty": torch.zeros(2, 0), "é " * 40_000: noise(1)}
    safetensors.torch.save_file(state, tmp_path / "model", metadata={"format": "pt"})
    bucket.put("a b#?%20.bin", (tmp_path / "model").read_bytes())
    found = load_safetensors(f"crowfly://{bucket.name}/a b#?%20.bin", client=request.getfixturevalue(path))
    assert_same_state(found, safetensors.torch.load_file(tmp_path / "model"))
    assert_same_state(found, state)
    assert all(tensor.untyped_storage().nbytes() == tensor.nbytes for tensor in found.values())


def test_names_choose_tensors_and_only_their_shards_are_needed(bucket, client):
    put_model(bucket, "m/1.safetensors", a=noise(1), b=noise(2), unlisted=noise(3))
    bucket.put(
        "m/w.json", b"\xef\xbb\xbf" + b'{"weight_map":\r\n{"a": "1.safetensors", "b": "1.safetensors", "c": "2"}}'
    )
    url = bucket.uri("m/w.json")
    assert_same_state(load_safetensors(url, names=["b"], client=client), {"b": noise(2)})
    assert list(load_safetensors(url, names=lambda name: name != "c", client=client)) == ["a", "b"]
    assert load_safetensors(url, names=[], client=client) == {}
    assert list(load_safetensors(bucket.uri("m"), names="unlisted", client=client)) == ["unlisted"]
    with pytest.raises(KeyError, match="has no tensor named 'z'"):
        load_safetensors(url, names=["a", "z"], client=client)
    with pytest.raises(FileNotFoundError, match="there is no s3://.*/m/2"):
        iter_safetensors(url, client=client)


def test_a_folder_stands_for_its_index_or_else_its_files(bucket, client):
    def names():
        return [name for name, _ in iter_safetensors(bucket.uri("m/"), client=client)]

    put_model(bucket, "m/nested/3.safetensors", z=noise(1))
    with pytest.raises(FileNotFoundError, match="neither an object nor a folder with .safetensors files"):
        names()
    put_model(bucket, "m/1.safetensors", a=noise(1))
    put_model(bucket, "m/2.safetensors", b=noise(1))
    assert names() == ["a", "b"]
    put_model(bucket, "m/consolidated.safetensors", a=noise(1), b=noise(1))
    with pytest.raises(ValueError, match="'a' is in both 1.safetensors and consolidated.safetensors"):
        names()
    put_index(bucket, "m/x.safetensors.index.json", b="2.safetensors")
    assert names() == ["b"]
    put_index(bucket, "m/y.safetensors.index.json", b="1.safetensors")
    with pytest.raises(ValueError, match="holds several models"):
        names()
    put_index(bucket, "m/model.safetensors.index.json", a="2.safetensors")
    with pytest.raises(ValueError, match="puts 'a' in 2.safetensors, and it is not there"):
        names()


def test_the_meta_device_gives_shapes_alone(bucket, client):
    put_model(bucket, "model", a=noise(2, 3), b=noise(4))
    for found in [
        function(bucket.uri("model"), "meta", client=client) for function in (load_safetensors, iter_safetensors)
    ]:
        assert [(tensor.is_meta, tensor.shape) for tensor in dict(found).values()] == [(True, (2, 3)), (True, (4,))]


@pytest.mark.parametrize("read_ahead", [0, 3 * MIB])
def test_a_stream_reads_ahead_as_far_as_it_may_and_stays_on_its_version(bucket, client, monkeypatch, read_ahead):
    state = {f"{number:02}": noise(MIB // 4, seed=number) for number in range(12)}
    put_model(bucket, "model", **state)
    allocations = []
    empty = torch.empty
    monkeypatch.setattr(torch, "empty", lambda *shape, **options: allocations.append(1) or empty(*shape, **options))

    stream = iter_safetensors(bucket.uri("model"), read_ahead=read_ahead, client=client)
    put_model(bucket, "model", other=noise(1))
    for number, (name, tensor) in enumerate(stream, 1):
        assert torch.equal(tensor, state.pop(name))
        assert len(allocations) == min(number + read_ahead // MIB, 12)
    assert not state


def test_a_stream_can_be_abandoned(bucket, client):
    put_model(bucket, "model", **{str(number): noise(MIB, seed=number) for number in range(6)})
    for _ in range(3):
        stream = iter_safetensors(bucket.uri("model"), client=client)
        assert torch.equal(next(stream)[1], noise(MIB, seed=0))
        stream.close()


def file_of(header, data_bytes=0):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + bytes(data_bytes)


def entry(shape=(2,), offsets=(0, 8), dtype="F32"):
    return {"dtype": dtype, "shape": shape, "data_offsets": offsets}


MALFORMED = {
    "empty": (b"", "only 0 bytes"),
    "huge header": (b"\xff" * 100, "header claims 18446744073709551615 bytes"),
    "short header": (file_of({"a": entry()})[:-3], "header claims"),
    "pointer": (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS pointer"),
    "not json": (file_of(b"{nope"), "JSON is malformed"),
    "not text": (file_of(b'{"\xff": 1}'), "JSON is malformed"),
    "deep": (file_of(b"[" * 200_000), "JSON is malformed"),
    "list": (file_of([]), "not an object"),
    "no shape": (file_of({"a": {"dtype": "F32"}}), "'a' lacks a valid"),
    "negative": (file_of({"a": entry([-1, -2])}, 8), "'a' lacks a valid"),
    "fraction": (file_of({"a": entry([2.0])}, 8), "'a' lacks a valid"),
    "many dimensions": (file_of({"a": entry([1 << 62] * 50_000)}, 8), "'a' lacks a valid"),
    "empty and vast": (file_of({"a": entry([0, 1 << 62, 1 << 62], [0, 0])}), "'a' lacks a valid"),
    "dtype": (file_of({"a": entry(dtype="F6_E2M3")}, 8), "dtype 'F6_E2M3'"),
    "odd F4": (file_of({"a": entry([2, 1], [0, 1], "F4")}, 1), "not even"),
    "wrong size": (file_of({"a": entry([1 << 40])}, 8), "needs 4398046511104 bytes"),
    "backwards": (file_of({"a": entry(offsets=[8, 0])}, 8), "span -8"),
    "overlap": (file_of({"a": entry(), "b": entry(offsets=[4, 12])}, 12), "'b' overlaps"),
    "gap": (file_of({"a": entry(offsets=[4, 12])}, 12), "'a' follows a gap"),
    "cut short": (file_of({"a": entry([1 << 40], [0, 1 << 42])}, 8), "its tensors end at byte"),
    "trailing": (file_of({"a": entry()}, 9), "its tensors end at byte"),
}


@pytest.mark.parametrize("case", MALFORMED)
def test_a_malformed_file_is_named_with_its_fault(bucket, client, case):
    content, message = MALFORMED[case]
    bucket.put("bad.safetensors", content)
    with pytest.raises(ValueError, match=f"cannot load s3://.*/bad.safetensors as safetensors: .*{message}"):
        load_safetensors(bucket.uri("bad.safetensors"), client=client)


@pytest.mark.parametrize("content", [b"", b"{}", b'{"weight_map": []}', b'{"weight_map": {"a": 1}}'])
def test_a_malformed_index_is_named(bucket, client, content):
    bucket.put("index.json", content)
    with pytest.raises(ValueError, match="index.json as a safetensors index"):
        load_safetensors(bucket.uri("index.json"), client=client)
