"""Both connectors and the secondary tier, with vLLM's own classes but no workers: it cannot offload on a CPU."""

import json
import shutil
import time
from contextlib import ExitStack
from unittest import mock

import numpy as np
import pytest
import torch
from comparing import crossing
from crowfly.kv import UnknownWeightsError, _weights
from crowfly.kv._vllm_identity import Identity
from huggingface_hub import ResolvedRevision
from kv_caches import damage, point_at
from vllm import ModelRegistry, SamplingParams
from vllm.config import KVTransferConfig
from vllm.distributed.kv_transfer.kv_connector.factory import KVConnectorFactory
from vllm.distributed.kv_transfer.kv_connector.v1.base import KVConnectorRole
from vllm.engine.arg_utils import EngineArgs
from vllm.lora.request import LoRARequest
from vllm.model_executor.models.llama import LlamaForCausalLM
from vllm.v1.engine.core import EngineCore
from vllm.v1.kv_cache_interface import FullAttentionSpec, KVCacheConfig, KVCacheGroupSpec, KVCacheTensor
from vllm.v1.kv_offload.base import LookupResult, make_offload_key
from vllm.v1.kv_offload.tiering.base import TransferJob
from vllm.v1.request import Request

from harness.objects import MIB, Bucket, random_bytes
from harness.process import wait_until

LLAMA = {"architectures": ["LlamaForCausalLM"], "model_type": "llama", "hidden_size": 256, "num_attention_heads": 4}
LLAMA |= {"num_hidden_layers": 1, "max_position_embeddings": 1024, "dtype": "bfloat16"}
KEYS = [make_offload_key(bytes([number]) * 32, 0) for number in range(3)]
HIT, MISS = LookupResult.HIT, LookupResult.MISS

ModelRegistry.register_model("LlamaForCausalLM", LlamaForCausalLM)  # Spares a process that inspects it.


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(_weights, "_process_start", time.time)  # Each engine starts after its files were written.
    (folder := tmp_path / "model").mkdir()
    (folder / "config.json").write_text(json.dumps(LLAMA))
    (folder / "model.safetensors").write_bytes(b"weights")
    return folder


def config_of(model, connector="OffloadingConnector", module="crowfly.kv.vllm", extra=None, **arguments):
    transfer = KVTransferConfig(
        kv_connector=connector,
        kv_connector_module_path=module,
        kv_role="kv_both",
        kv_connector_extra_config=extra or {},
    )
    defaults = {"skip_tokenizer_init": True, "enforce_eager": True, "block_size": 128, "kv_transfer_config": transfer}
    return EngineArgs(model=str(model), **defaults | arguments).create_engine_config()


def name_of(model, **arguments):
    return Identity(config_of(model, **arguments), None).name


def connector_of(config):
    spec = FullAttentionSpec(block_size=128, num_kv_heads=4, head_size=64, dtype=torch.bfloat16)
    tensor = KVCacheTensor(8 * spec.page_size_bytes, ["layer"], 8 * spec.page_size_bytes, spec.page_size_bytes)
    kv_cache = KVCacheConfig(8, [tensor], [KVCacheGroupSpec(["layer"], spec)])
    return KVConnectorFactory.create_connector(config, KVConnectorRole.SCHEDULER, kv_cache)


def request_of(name, **arguments):
    return Request(name, [1, 2, 3], SamplingParams(), None, **arguments)


def call_workers(method):
    EngineCore.collective_rpc(mock.Mock(), method)


def test_the_name_follows_the_weights_and_the_settings_but_not_the_path(model, tmp_path):
    name = name_of(model)
    assert name_of(shutil.copytree(model, tmp_path / "elsewhere")) == name
    others = [
        name_of(model, **arguments)
        for arguments in (
            {"dtype": "float32"},
            {"block_size": 64},
            {"tensor_parallel_size": 2},
            {"hf_overrides": {"rms_norm_eps": 0.5}},
        )
    ]
    for group, setting in (("cache_config", "cache_dtype"), ("model_config", "quantization")):
        setattr(getattr(config := config_of(model), group), setting, "fp8")  # A CPU may refuse these as arguments.
        others.append(Identity(config, None).name)
    (model / "model.safetensors").write_bytes(b"Weights")
    assert len({name, name_of(model), *others}) == 8


def test_a_model_from_the_hub_goes_by_its_commit(model):
    config = config_of(model)
    config.model_config.model, names = "lab/model", set()
    for revision in (ResolvedRevision("a" * 40), "a" * 40, ResolvedRevision("b" * 40)):
        config.model_config.revision = revision
        names.add(Identity(config, None).name)
    assert len(names) == 2
    config.model_config.revision = "main"
    with pytest.raises(UnknownWeightsError, match="which commit"):
        Identity(config, None)


def test_a_model_from_crowfly_goes_by_its_folders_name(model, tmp_path):
    (model / "model.safetensors").unlink()
    places = [tmp_path / node / f"crowfly-{digit * 32}" for node, digit in (("a", "0"), ("b", "0"), ("a", "1"))]
    first, same, other = (name_of(shutil.copytree(model, place)) for place in places)
    assert first == same != other


def test_unknown_weights_are_refused_unless_they_are_given_a_name(model):
    with pytest.raises(UnknownWeightsError, match=r'load format is dummy\. Set "crowfly\.weights"'):
        name_of(model, load_format="dummy")
    assert len({name_of(model, load_format="dummy", extra={"crowfly.weights": name}) for name in "aab"}) == 2


def test_lmcache_gets_a_salt_for_each_engine_adapter_and_tenant(model):
    def start(**arguments):
        config = config_of(model, "LMCacheMPConnector", "crowfly.kv.lmcache_connector", **arguments)
        with mock.patch("lmcache.integration.vllm.lmcache_mp_connector.LMCacheMPSchedulerAdapter") as server:
            server.return_value.lmcache_tokens_per_chunk = 256
            server.return_value.check_lookup_result.return_value = 0
            connector = connector_of(config)
        assert config.kv_transfer_config.kv_load_failure_policy == "recompute"
        return connector

    def salt(connector, **arguments):
        connector.get_num_new_matched_tokens(request_of(str(len(connector.request_trackers)), **arguments), 0)
        return connector.scheduler_adapter.maybe_submit_lookup_request.call_args.kwargs["cache_salt"]

    engine, twin, lora = start(), start(), LoRARequest("sql", 1, "/adapters/sql")
    assert salt(engine) == salt(twin)
    assert salt(engine, lora_request=lora) == salt(engine, lora_request=lora) != salt(twin, lora_request=lora)
    salts = [salt(engine), salt(engine, cache_salt="tenant"), salt(engine, lora_request=lora)]
    salts += [salt(start(dtype="float32")), *(salt(engine, prompt_embeds=torch.zeros(3, 256)) for _ in range(2))]
    call_workers("synchronize_device")
    assert salt(engine) == salts[0]
    call_workers("reload_weights")
    assert {tracker.max_offload_tokens for tracker in engine.request_trackers.values()} == {0}
    salts.append(salt(engine))
    engine.reset_cache()
    assert len({*salts, salt(engine)}) == 8


class Offloading:
    """The tier that vLLM's connector has made, and one request."""

    def __init__(self, connector, **arguments):
        self.connector = connector
        (self.tier,) = connector.scheduler.manager.secondary_tiers
        self.rows = np.asarray(self.tier._primary_kv_view).view(np.uint8)
        connector.on_new_request(request_of("request", **arguments))
        self.context = connector.scheduler._req_status["request"].req_context

    def look_up(self):
        def settled():
            results = [self.tier.lookup(key, self.context) for key in KEYS]
            self.tier.on_schedule_end(None)
            return LookupResult.RETRY not in results and results

        return wait_until(settled, "the lookups end")

    def transfer(self, rows, is_load):
        submit = self.tier.submit_load if is_load else self.tier.submit_store
        submit(TransferJob(7, KEYS, np.array(rows), is_load, self.context))
        assert self.tier.has_pending_work()
        self.tier.drain_jobs()
        (result,) = self.tier.get_finished_jobs()
        assert result.job_id == 7 and not self.tier.has_pending_work()
        return result

    def store(self):
        chunks = [random_bytes(self.tier.block_size_bytes, seed) for seed in range(3)]
        self.rows[:3] = [np.frombuffer(chunk, np.uint8) for chunk in chunks]
        assert self.transfer([0, 1, 2], is_load=False).success
        return chunks


@pytest.fixture
def start_engine(model, monkeypatch):
    with ExitStack() as engines:

        def start(bucket, module="crowfly.kv.vllm", **arguments):
            point_at(bucket.gateway, monkeypatch)
            tier = {"type": "CrowflyTier", "module_path": "crowfly.kv.vllm", "url": f"s3://{bucket.name}"}
            extra = {"spec_name": "TieringOffloadingSpec", "cpu_bytes_to_use": MIB}
            connector = connector_of(config_of(model, module=module, extra=extra | {"secondary_tiers": [tier]}))
            engines.callback(connector.shutdown)
            engine = Offloading(connector, **arguments)
            engines.callback(delattr, engine, "rows")
            return engine

        yield start


def test_another_engine_loads_the_chunks_into_its_own_rows(start_engine, bucket, model):
    writer, reader = start_engine(bucket), start_engine(bucket)
    assert writer.look_up() == [MISS] * 3
    with crossing(bucket.gateway, 0):
        chunks = writer.store()
        assert reader.look_up() == [HIT] * 3
        result = reader.transfer([5, 1, 3], is_load=True)
    assert (result.success, result.transfer_bytes) == (True, 3 * len(chunks[0]))
    assert [reader.rows[row].tobytes() for row in (5, 1, 3)] == chunks
    assert not reader.rows[[0, 2, 4, 6]].any()
    assert start_engine(bucket, lora_request=LoRARequest("sql", 1, "/adapters/sql")).look_up() == [MISS] * 3
    reader.connector.reset_cache()
    assert not reader.transfer([5, 1, 3], is_load=True).success
    (model / "model.safetensors").write_bytes(b"Weights")
    assert start_engine(bucket).look_up() == [MISS] * 3


def test_a_damaged_chunk_is_recomputed_and_a_lost_gateway_is_a_miss(start_engine, start_gateway):
    bucket = Bucket(start_gateway("--embedded-size", "64MiB"))
    engine = start_engine(bucket)
    damage(bucket.gateway, engine.store()[1])
    assert engine.look_up() == [HIT] * 3
    result = engine.transfer([3, 4, 5], is_load=True)
    assert (result.success, result.successful_keys) == (False, [KEYS[0], KEYS[2]])
    assert engine.look_up() == [HIT, MISS, HIT]
    engine.store()
    assert engine.transfer([3, 4, 5], is_load=True).success
    bucket.gateway.kill()
    result = engine.transfer([3, 4, 5], is_load=True)
    assert (result.success, result.successful_keys, engine.look_up()) == (False, None, [MISS] * 3)


def test_the_tier_refuses_a_connector_that_does_not_name_the_weights(start_engine, bucket):
    with pytest.raises(ValueError, match="kv_connector_module_path"):
        start_engine(bucket, module=None)
