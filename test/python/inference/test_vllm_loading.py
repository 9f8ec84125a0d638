"""The plug-in, with vLLM's own configs, layers and loader but no engine. What a local folder gives is the reference."""

import json
import logging
import os
import pickle
import re
import shutil
import socket
import types
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import huggingface_hub.constants
import pytest
import safetensors.torch
import torch
from crowfly.torch import _agreement
from crowfly.transformers import save_pretrained
from crowfly.vllm import _arguments, _pickling, _weights
from tiny_models import bytes_under, download, new_model, new_tokenizer, upload
from vllm import EngineArgs, ModelRegistry, distributed
from vllm.config import VllmConfig, set_current_vllm_config
from vllm.model_executor.model_loader import get_model_loader
from vllm.model_executor.model_loader.reload.inplace import reload_weights
from vllm.model_executor.models.adapters import _load_st_projector
from vllm.utils.torch_utils import set_default_torch_dtype

FOLDER_NAME = re.compile(r"crowfly-[0-9a-f]{32}")
MODELS = {
    "llama": {"tie_word_embeddings": True},
    "mixtral": {"num_local_experts": 4},
    # Its loaders transpose.
    "gpt2": {"vocab_size": 512, "n_embd": 128, "n_layer": 1, "n_head": 4, "n_positions": 64},
    # Its loader reorders the heads.
    "bloom": {"vocab_size": 512, "hidden_size": 128, "n_layer": 1, "n_head": 4},
    # Its loaders compute with what they have just loaded.
    "mamba": {"vocab_size": 512, "hidden_size": 128, "num_hidden_layers": 1},
}


@pytest.fixture(scope="module", autouse=True)
def one_rank(tmp_path_factory):
    # Given a class, vLLM does not start a process to inspect it.
    for kind in ("Llama", "Mixtral", "Bloom", "Mamba", "GPT2"):
        name = "GPT2LMHeadModel" if kind == "GPT2" else f"{kind}ForCausalLM"
        ModelRegistry.register_model(name, ModelRegistry.models[name].load_model_cls())
    with set_current_vllm_config(VllmConfig()):
        distributed.init_distributed_environment(1, 0, f"file://{tmp_path_factory.mktemp('ranks')}/store", 0, "gloo")
        distributed.initialize_model_parallel(1, 1, backend="gloo")
    with mock.patch.dict(os.environ):  # vLLM's configs set variables.
        yield
    distributed.destroy_model_parallel()
    distributed.destroy_distributed_environment()


@pytest.fixture(autouse=True)
def environment(gateway, monkeypatch, tmp_path):
    for name, value in gateway.client_environment().items():
        if name.startswith("AWS_"):
            monkeypatch.setenv(name, value)
    monkeypatch.setenv("VLLM_CACHE_ROOT", str(tmp_path / "cache"))
    monkeypatch.setattr("boto3.DEFAULT_SESSION", None)
    monkeypatch.setattr("vllm.config.model.ObjectStorageModel", RunAi)


class RunAi:
    """Stands in for Run:ai's client, which no test here may use."""

    def __init__(self, url):
        raise NotImplementedError(f"left to Run:ai: {url}")


@pytest.fixture
def save(s3, bucket):
    def save(model, prefix="m"):
        save_pretrained(model, bucket.uri(prefix), new_tokenizer(), max_shard_size="300KB", client=s3)
        return bucket.uri(prefix)

    return save


@pytest.fixture
def mib_read(caplog):
    """What the latest load reported."""
    logging.getLogger("vllm.crowfly").addHandler(caplog.handler)
    yield lambda: [record for record in caplog.records if record.name == "vllm.crowfly"][-1].args[0]
    logging.getLogger("vllm.crowfly").removeHandler(caplog.handler)


def configure(model, **arguments):
    return EngineArgs(model=str(model), max_model_len=64, enforce_eager=True, **arguments).create_engine_config()


@contextmanager
def as_rank(rank, ranks):
    """No loader talks to other ranks, so this process can play each in turn."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(distributed.get_tp_group(), "world_size", ranks)
        patch.setattr(distributed.get_tp_group(), "rank_in_group", rank)
        yield


def loaded(config, model_config=None):
    loader, model_config = get_model_loader(config.load_config), model_config or config.model_config
    config.compilation_config.static_forward_context.clear()  # Of the layers of any earlier model.
    with set_current_vllm_config(config), set_default_torch_dtype(model_config.dtype):
        model = loader.create_model(config, model_config)
        for parameter in model.parameters():
            parameter.data.fill_(-7)
        loader.load_weights(model, model_config)
    return model


def assert_same_parameters(found, expected):
    found, expected = ({name: each.data for name, each in one.named_parameters()} for one in (found, expected))
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


@pytest.mark.parametrize("kind", MODELS)
def test_each_rank_gets_what_it_gets_from_a_local_folder(save, bucket, tmp_path, kind):
    url = save(new_model(kind, **MODELS[kind]))
    local = download(bucket, tmp_path / "local")
    before = bucket.gateway.payload_bytes()
    configs = [configure(model, tensor_parallel_size=2) for model in (url, local)]
    for rank in range(2):
        with as_rank(rank, 2):
            assert_same_parameters(*map(loaded, configs))
    assert bucket.gateway.payload_bytes() == before
    assert bytes_under(Path(configs[0].model_config.model)) < bytes_under(local) / 20


def test_a_rank_reads_its_share_of_the_rows_and_all_of_what_is_split_by_columns(save, mib_read):
    model = new_model(hidden_size=512, intermediate_size=2048, vocab_size=4096, num_key_value_heads=4)
    sizes = {name: tensor.nbytes / (1 << 20) for name, tensor in model.state_dict().items()}
    whole = sum(size for name, size in sizes.items() if re.search("o_proj|down_proj|norm", name))
    url = save(model)
    for ranks in (1, 4):
        with as_rank(ranks - 1, ranks):
            loaded(configure(url, tensor_parallel_size=ranks))
        assert mib_read() == pytest.approx(whole + (sum(sizes.values()) - whole) / ranks, abs=0.01)


def test_vllm_finds_an_untied_head_in_the_headers_and_converts_the_dtype(bucket, tmp_path):
    model = new_model()
    model.save_pretrained(local := tmp_path / "local")
    model.config.tie_word_embeddings = True
    model.config.save_pretrained(local)
    places = upload(local, bucket), local
    found, expected = (loaded(configure(place, dtype="float32", skip_tokenizer_init=True)) for place in places)
    assert_same_parameters(found, expected)
    assert torch.equal(found.lm_head.weight, model.lm_head.weight.float())


def test_weights_can_be_read_again_for_a_reload(save):
    config = configure(save(model := new_model()))
    weights = dict(get_model_loader(config.load_config).get_all_weights(config.model_config, torch.nn.Module()))
    assert {type(tensor) for tensor in weights.values()} == {torch.Tensor}
    torch.testing.assert_close(weights, dict(model.state_dict()), rtol=0, atol=0)


def test_a_reload_of_a_replaced_model_raises_before_vllm_drops_its_weights(save):
    config = configure(save(original := new_model()))
    model = loaded(config)
    begun = get_model_loader(config.load_config).get_all_weights(config.model_config, model)
    save(new_model(seed=1))
    with set_current_vllm_config(config), pytest.raises(RuntimeError, match="has changed since"):
        reload_weights(config, model, None, None, True)
    assert torch.equal(model.lm_head.weight, original.lm_head.weight)
    torch.testing.assert_close(dict(begun), dict(original.state_dict()), rtol=0, atol=0)


def test_an_embedding_model_gets_its_large_dense_layer(save, bucket, monkeypatch):
    monkeypatch.setattr("crowfly.torch._model_version.SMALL_FILE_BYTES", 10)
    url, weight = save(new_model()), torch.randn(4, 128)
    bucket.put("m/modules.json", json.dumps([{"path": "2_Dense", "type": "sentence_transformers.models.Dense"}]))
    bucket.put("m/2_Dense/config.json", json.dumps({"in_features": 128, "out_features": 4, "bias": False}))
    bucket.put("m/2_Dense/model.safetensors", safetensors.torch.save({"linear.weight": weight}))
    config = types.SimpleNamespace(model=configure(url).model_config.model, revision=None, head_dtype=torch.float32)
    [layer] = _load_st_projector(config)
    assert torch.equal(layer.weight, weight)


def test_a_generation_config_may_have_a_url_of_its_own(save, bucket):
    bucket.put("sampling/generation_config.json", json.dumps({"do_sample": True, "temperature": 0.25}))
    config = configure(save(new_model()), generation_config=bucket.uri("sampling"))
    assert config.model_config.try_get_generation_config()["temperature"] == 0.25


def test_the_folder_is_named_for_the_weights_and_config_and_the_model_is_served_as_its_url(save, bucket, monkeypatch):
    def name_of(url):
        config = EngineArgs(model=url).create_model_config()
        assert config.served_model_name == url and config.tokenizer == config.model
        return FOLDER_NAME.fullmatch(Path(config.model).name)[0]

    first = name_of(url := save(new_model()))
    bucket.put("m/README.md", b"words")
    bucket.put("m/chat_template.jinja", b"template")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    assert name_of(url + "/") == name_of(url.replace("s3:", "crowfly:")) == first
    bucket.put("m/config.json", json.dumps(json.loads(bucket.get("m/config.json")) | {"rms_norm_eps": 0.1}))
    second = name_of(url)
    shard = next(key for key in bucket.keys() if key.endswith(".safetensors"))
    bucket.put(shard, bucket.get(shard)[:-2] + b"ab")
    assert len({first, second, name_of(url)}) == 3
    assert EngineArgs(model=url, served_model_name="crow").create_model_config().served_model_name == "crow"


def test_a_draft_and_a_tokenizer_may_have_urls_of_their_own(save, bucket, tmp_path):
    new_model().save_pretrained(target := tmp_path / "target")
    new_tokenizer("own template").save_pretrained(tmp_path / "tokenizer")
    tokenizer, draft = upload(tmp_path / "tokenizer", bucket, "tokenizer"), new_model(seed=1)
    speculative = {"model": save(draft), "method": "draft_model", "num_speculative_tokens": 2}
    config = configure(target, tokenizer=tokenizer, speculative_config=speculative)
    assert config.model_config.model == config.model_config.served_model_name == str(target)
    assert Path(config.model_config.tokenizer, "chat_template.jinja").read_text() == "own template"
    found = loaded(config, config.speculative_config.draft_model_config)
    assert torch.equal(found.lm_head.weight, draft.lm_head.weight)


def test_another_node_makes_the_folder_from_the_pickled_config(save, bucket, tmp_path, monkeypatch):
    config = configure(save(model := new_model()))
    pickled, name = pickle.dumps(config), Path(config.model_config.model).name
    shutil.rmtree(tmp_path / "cache")
    monkeypatch.setenv("VLLM_CACHE_ROOT", str(tmp_path / "other"))
    config = pickle.loads(pickled)
    folder = Path(config.model_config.model)
    assert folder.name == name and folder.is_relative_to(tmp_path / "other") and (folder / "tokenizer.json").exists()
    assert torch.equal(loaded(config).lm_head.weight, model.lm_head.weight)

    save(new_model(seed=1))
    with pytest.raises(RuntimeError, match="has changed since this load began"):
        loaded(config)
    shutil.rmtree(tmp_path / "other")
    with pytest.raises(RuntimeError, match="has changed since this load began"):
        pickle.loads(pickled)


def test_ranks_that_listed_different_versions_do_not_both_load(save, monkeypatch):
    def load_as_a_new_rank(config):
        monkeypatch.setattr(_agreement, "_versions", {})
        loaded(config)

    monkeypatch.setattr(_agreement, "_scope_of", lambda url: url)
    first = configure(url := save(new_model()))
    load_as_a_new_rank(first)
    load_as_a_new_rank(first)
    loaded(second := configure(save(new_model(seed=1))))  # A later engine in the same process.
    with pytest.raises(RuntimeError, match=f"{url}/ was replaced while the ranks started"):
        load_as_a_new_rank(second)


def test_other_servers_and_other_loaders_are_left_to_vllm(save, other_server, monkeypatch, caplog):
    def assert_left(**arguments):
        with pytest.raises(NotImplementedError, match=f"left to Run:ai: {url}"):
            configure(url, **arguments)

    url = save(new_model())
    assert_left(load_format="runai_streamer")
    monkeypatch.setattr(logging.getLogger("vllm.crowfly"), "handlers", [caplog.handler])
    assert_left(model_loader_extra_config={"concurrency": 16})
    assert f"leaves {url} to vLLM, as the loader's extra config has concurrency" in caplog.text
    monkeypatch.setenv("AWS_ENDPOINT_URL", other_server.url)
    assert_left()
    assert [path.startswith("/_crowfly/") for _, path in other_server.requests] == [True]

    # With no endpoint, it is AWS's, and no client that could send a request is even made.
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    monkeypatch.setattr("crowfly.vllm._urls.for_any_server", lambda *_, **__: pytest.fail("made a client for AWS"))
    assert_left()
    monkeypatch.setattr("crowfly.client", lambda *_, **__: pytest.fail("made a client for AWS"))
    with pytest.raises(ValueError, match="name the gateway"):
        configure(url.replace("s3:", "crowfly:"))


def test_a_gateway_that_does_not_answer_is_named(monkeypatch, caplog):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    with socket.socket() as deaf, pytest.raises(NotImplementedError):
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint := f"http://127.0.0.1:{deaf.getsockname()[1]}")
        configure("s3://models/m")
    assert f"{endpoint} could not be asked" in caplog.text


def test_what_cannot_be_loaded_is_named(save, bucket):
    with pytest.raises(FileNotFoundError, match="/m is not a folder"):
        configure(bucket.uri("m"))
    bucket.put("m/config.json", new_model().config.to_json_string())
    with pytest.raises(FileNotFoundError, match=r"no \.safetensors files"):
        configure(bucket.uri("m"))
    with pytest.raises(ValueError, match="the load format is pt"):
        configure(f"crowfly://{bucket.name}/m", load_format="pt")
    url = save(new_model())
    for name in ("revision", "tokenizer_revision"):
        with pytest.raises(ValueError, match="revision 'v2'"):
            configure(url, **{name: "v2"})
    bucket.put("m/model.safetensors", b"old")
    with pytest.raises(ValueError, match="two versions of the weights"):
        configure(url)


def test_a_vllm_with_other_internals_is_left_alone(save, monkeypatch):
    monkeypatch.delattr(f"{_weights.LOADER}.DefaultModelLoader")
    for part in (_arguments, _pickling, _weights):
        part.patch(module := types.SimpleNamespace())
        assert vars(module) == {}
    with pytest.raises(NotImplementedError):
        configure(url := save(new_model()))
    with pytest.raises(ValueError, match="a loader that Crowfly does not know"):
        configure(url.replace("s3:", "crowfly:"))


def test_the_entry_point_imports_no_library(gateway, run_python):
    source = """
        import importlib.metadata, sys
        importlib.metadata.entry_points(group="vllm.general_plugins")["crowfly"].load()()
        print(*{"boto3", "botocore", "torch", "vllm"} & sys.modules.keys())
    """
    assert run_python(gateway, source).split() == []
