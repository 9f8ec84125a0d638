"""The HiCache back end, made by SGLang's factory. SGLang's pools and its arguments need Triton, so those are mocks."""

import ast
import sys
import time
import types
from contextlib import ExitStack
from pathlib import Path

import pytest
import torch
from comparing import crossing
from crowfly.kv import UnknownWeightsError, _sglang_identity, _weights
from kv_caches import damage, point_at
from sglang.srt import runtime_context
from sglang.srt.mem_cache.hicache_storage import HiCacheStorageConfig, PoolHitPolicy, PoolName, PoolTransfer
from sglang.srt.mem_cache.storage.backend_factory import StorageBackendFactory

from harness.objects import Bucket

KEYS = ["aa", "bb", "cc"]
PAGE = 4


class Pool:
    """Eight pages, whose keys and values lie apart."""

    layout, dtype, page_size, storage_format_tag = "page_first", torch.bfloat16, PAGE, None

    def __init__(self):
        self.kv_buffer = torch.rand(2, 8 * PAGE, 4096).to(self.dtype)

    def get_hybrid_pool_buffer(self):
        return list(self.kv_buffer)

    def get_page_buffer_meta(self, indices):
        pieces = [half[start : start + PAGE] for start in indices[::PAGE] for half in self.kv_buffer]
        return [piece.data_ptr() for piece in pieces], [piece.nbytes for piece in pieces]


def tokens_of(*pages):
    return torch.cat([torch.arange(page * PAGE, (page + 1) * PAGE) for page in pages])


def defaults_of(group):
    """From SGLang's source, so that the back end can ask only for arguments that exist."""
    source = Path(runtime_context.__file__).parent / f"arg_groups/fields/{group}.py"
    fields = [node for node in ast.walk(ast.parse(source.read_text())) if isinstance(node, ast.AnnAssign)]
    return types.SimpleNamespace(**{field.target.id: getattr(field.value, "value", None) for field in fields})


@pytest.fixture
def arguments(tmp_path, monkeypatch):
    """The server's, which a test may change."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(_weights, "_process_start", time.time)  # Each engine starts after its files were written.
    (model := tmp_path / "model").mkdir()
    (model / "model.safetensors").write_bytes(b"weights")
    groups = {name: defaults_of(name) for name in ("model", "lora", "serving")}
    groups["model"].model_path = str(model)
    for name, group in groups.items():
        monkeypatch.setattr(runtime_context, f"get_{name}", lambda group=group: group)
    return types.SimpleNamespace(**groups, folder=model)


@pytest.fixture
def start_rank(arguments, monkeypatch):
    with ExitStack() as ranks:

        def start(bucket, extra=None, **fields):
            point_at(bucket.gateway, monkeypatch)
            settings = {"backend_name": "crowfly", "module_path": "crowfly.kv.sglang", "class_name": "CrowflyStorage"}
            settings |= {"url": f"s3://{bucket.name}", "timeout_s": 30} | (extra or {})
            defaults = {"tp_rank": 0, "tp_size": 2, "pp_rank": 0, "pp_size": 1, "attn_cp_rank": 0, "attn_cp_size": 1}
            defaults |= {"is_mla_model": False, "enable_storage_metrics": False, "is_page_first_layout": True}
            config = HiCacheStorageConfig(**defaults | {"model_name": "m-dtype_bf16"} | fields, extra_config=settings)
            storage = StorageBackendFactory.create_backend("dynamic", config, pool := Pool())
            ranks.callback(storage.close)
            storage.register_mem_pool_host(pool)
            storage.register_mem_host_pool_v2(pool, PoolName.KV)
            assert config.extra_config["interface_v1"] == (extra or {}).get("interface_v1", 1)
            return storage

        yield start


def test_another_engine_reads_the_pages_into_its_own_pool(start_rank, bucket):
    writer, reader = start_rank(bucket), start_rank(bucket)
    expected = reader.mem_pool_host.kv_buffer.clone()
    expected[:, tokens_of(6, 2, 4)] = writer.mem_pool_host.kv_buffer[:, tokens_of(0, 1, 5)]
    with crossing(bucket.gateway, 0):
        assert writer.batch_set_v1(KEYS, tokens_of(0, 1, 5)) == [True] * 3
        assert reader.batch_exists(["aa", "bb", "absent", "cc"]) == 2
        assert reader.batch_get_v1(KEYS, tokens_of(6, 2, 4)) == [True] * 3
    assert torch.equal(reader.mem_pool_host.kv_buffer, expected)


def test_flat_pages_are_kept_apart_from_those_in_place(start_rank, bucket):
    storage, page = start_rank(bucket, {"interface_v1": 0}), torch.rand(100).bfloat16()
    assert storage.set("aa", page) and storage.exists("aa") and not start_rank(bucket).exists("aa")
    assert torch.equal(storage.get("aa", torch.zeros_like(page)), page)
    assert storage.batch_get(["absent"], [torch.zeros_like(page)]) == [None]
    assert storage.batch_set_v1(["bb"], tokens_of(0)) == [False]


def test_other_pools_limit_the_usable_prefix(start_rank, bucket):
    storage, keys = start_rank(bucket), [*KEYS, "dd"]
    for name in (PoolName.INDEXER, PoolName.MAMBA):
        storage.register_mem_host_pool_v2(Pool(), name)
    assert all(storage.batch_set_v1(keys, tokens_of(0, 1, 2, 3)))
    indexer = PoolTransfer(PoolName.INDEXER, tokens_of(0, 1, 2), keys=KEYS)
    states = [PoolTransfer(PoolName.MAMBA, tokens_of(0), keys=[key]) for key in ("bb", "dd")]
    assert storage.batch_set_v2([indexer, *states]) == {"indexer": [True] * 3, "mamba": [True] * 2}
    last_state = PoolTransfer(PoolName.MAMBA, tokens_of(7), keys=["bb"], hit_policy=PoolHitPolicy.TRAILING_PAGES)
    result = storage.batch_exists_v2(keys, [indexer, last_state])
    assert (result.kv_hit_pages, result.restorable_prefix_pages) == (2, [2])
    assert result.extra_pool_hit_pages == {"kv": 4, "indexer": 3, "mamba": 4}
    assert storage.batch_get_v2([last_state]) == {"mamba": [True]}
    memory = storage.registered_pools[PoolName.MAMBA].kv_buffer
    assert torch.equal(memory[:, tokens_of(7)], memory[:, tokens_of(0)])


def test_ranks_dtypes_adapters_and_weights_are_kept_apart(start_rank, bucket, arguments, monkeypatch):
    assert all(start_rank(bucket).batch_set_v1(KEYS, tokens_of(0, 1, 2)))
    assert start_rank(bucket, model_name="/another/node/m-dtype_bf16").exists("aa")
    for fields in ({"tp_rank": 1}, {"tp_size": 4}, {"pp_rank": 1}, {"model_name": "m-dtype_fp8"}):
        assert not start_rank(bucket, **fields).exists("aa")
    adapter = types.SimpleNamespace(lora_path=str(arguments.folder))
    for group, name, value in ((arguments.model, "quantization", "fp8"), (arguments.lora, "lora_paths", [adapter])):
        with monkeypatch.context() as patch:
            patch.setattr(group, name, value)
            assert not start_rank(bucket).exists("aa")
    (arguments.folder / "model.safetensors").write_bytes(b"Weights")
    assert not start_rank(bucket).exists("aa")


def test_a_model_from_the_hub_goes_by_its_commit_or_by_a_given_name(start_rank, bucket, arguments, tmp_path):
    arguments.model.model_path, arguments.model.download_dir = "lab/model", str(tmp_path)
    with pytest.raises(UnknownWeightsError, match='Set "weights" in'):
        start_rank(bucket)
    assert start_rank(bucket, {"weights": "v1"}).set("aa", b"1")
    assert [start_rank(bucket, {"weights": name}).exists("aa") for name in ("v1", "v2")] == [True, False]
    (refs := tmp_path / "models--lab--model/refs").mkdir(parents=True)
    for commit in ("a" * 40, "b" * 40):
        (snapshot := refs.parent / "snapshots" / commit).mkdir(parents=True)
        (snapshot / "config.json").touch()
        (refs / "main").write_text(commit)
        assert not (storage := start_rank(bucket)).exists("aa") and storage.set("aa", b"1")
    arguments.model.revision = "a" * 40
    assert start_rank(bucket).exists("aa")


def test_an_update_of_the_weights_ends_the_caching(start_rank, bucket, monkeypatch):
    class Scheduler:
        def record_weight_version_change(self, new_version):
            pass

    monkeypatch.setitem(sys.modules, "sglang.srt.managers.scheduler", types.SimpleNamespace(Scheduler=Scheduler))
    _sglang_identity._watch_weight_updates.cache_clear()
    storage = start_rank(bucket)
    assert storage.set("aa", b"1")
    try:
        Scheduler().record_weight_version_change(new_version=None)
        assert (storage.exists("aa"), storage.get("aa", bytearray(1)), storage.set("bb", b"2")) == (False, None, False)
    finally:
        _sglang_identity.weights_updated.clear()


def test_damage_and_a_lost_gateway_are_misses(start_rank, start_gateway):
    bucket = Bucket(start_gateway("--embedded-size", "64MiB"))
    storage = start_rank(bucket)
    assert all(storage.batch_set_v1(KEYS, tokens_of(0, 1, 2)))
    damage(bucket.gateway, storage.mem_pool_host.kv_buffer[1, PAGE].view(torch.uint8).numpy())
    assert storage.batch_get_v1(KEYS, tokens_of(3, 4, 5)) == [True, False, True]
    bucket.gateway.kill()
    assert (storage.batch_exists(KEYS), storage.batch_set_v1(KEYS, tokens_of(0, 1, 2))) == (0, [False] * 3)
