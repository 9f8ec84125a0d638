"""crowfly.transformers, against Transformers on a local folder."""

import json
import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import huggingface_hub.constants
import pytest
import safetensors.torch
import torch
import transformers
from crowfly.torch import _model_folder, _model_version
from crowfly.torch._location import Location
from crowfly.transformers import from_pretrained, save_pretrained
from safetensors import SafetensorError, safe_open
from tiny_models import assert_same_tensors, bytes_under, download, new_model, new_tokenizer, upload
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaForCausalLM

TEMPLATE = "{% for message in messages %}{{ message.role }} : {{ message.content }}{% endfor %}"
SHARDED = {"max_shard_size": "200KB"}
TOKENS = torch.tensor([[1, 2, 3]])


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def s3(connect, gateway):
    """Otherwise files as small as these would be written through the gateway."""
    return connect(gateway, path="direct")


@pytest.fixture
def load(s3, bucket):
    return lambda *positional, **named: from_pretrained(bucket.uri("m"), *positional, client=s3, **named)


@pytest.fixture
def save(s3, bucket):
    return lambda model, *positional, **named: save_pretrained(model, bucket.uri("m"), *positional, client=s3, **named)


def names_in(bucket):
    return {key.removeprefix("m/") for key in bucket.keys()} - {".crowfly-save"}


def interrupted(model, step):
    """Its save takes the step once the weights are written."""
    own_save = model.save_pretrained
    model.save_pretrained = lambda *positional, **named: (own_save(*positional, **named), step())
    return model


def once_the_files_are_open(step):
    class Interrupted(LlamaForCausalLM):
        def tie_weights(self, *positional, **named):
            while steps:
                steps.pop()()
            return super().tie_weights(*positional, **named)

    steps = [step]
    return Interrupted


@pytest.mark.parametrize(
    ("settings", "saving"),
    [({"tie_word_embeddings": True}, {}), ({}, SHARDED), ({"kind": "mixtral", "num_local_experts": 4}, SHARDED)],
    ids=["tied", "sharded", "experts that are merged on loading"],
)
def test_models_go_both_ways_between_crowfly_and_transformers(load, save, bucket, cache, tmp_path, settings, saving):
    original = new_model(**settings)
    original.generation_config.update(do_sample=True, temperature=0.25)
    original.save_pretrained(stock := tmp_path / "stock", **saving)
    new_tokenizer(TEMPLATE).save_pretrained(stock)
    url = upload(stock, bucket)

    before = bucket.gateway.payload_bytes()
    model, tokenizer = load()
    assert bucket.gateway.payload_bytes() == before
    assert bytes_under(cache) < 20_000 < bytes_under(stock) / 20
    assert_same_tensors(model, original)
    assert torch.equal(model(TOKENS).logits, AutoModelForCausalLM.from_pretrained(stock)(TOKENS).logits)
    assert (model.lm_head.weight is model.model.embed_tokens.weight) == ("tie_word_embeddings" in settings)
    assert (type(model), model.name_or_path, model.generation_config.temperature) == (type(original), url, 0.25)
    assert tokenizer.apply_chat_template([{"role": "user", "content": "crow"}])["input_ids"] == [5, 6, 2]

    save(model, tokenizer, **saving)
    assert bucket.gateway.payload_bytes() == before
    assert names_in(bucket) == set(os.listdir(stock))
    copy = download(bucket, tmp_path / "copy")
    assert_same_tensors(AutoModelForCausalLM.from_pretrained(copy), original)
    assert AutoTokenizer.from_pretrained(copy).chat_template == TEMPLATE
    model.save_pretrained(stock, **saving)
    for file in stock.glob("model*"):
        assert (copy / file.name).read_bytes() == file.read_bytes()


def test_arguments_reach_transformers(load, save, s3, bucket):
    save(original := new_model(), new_tokenizer())
    model, tokenizer = load(dtype=torch.float32, use_cache=False, tokenizer_kwargs={"padding_side": "left"})
    assert_same_tensors(model, original.float())
    assert (model.config.use_cache, tokenizer.padding_side) == (False, "left")

    kind = transformers.AutoModelForSequenceClassification
    (model, report), tokenizer = load(kind, num_labels=3, output_loading_info=True, tokenizer_class=None)
    assert (model.score.out_features, set(report["missing_keys"]), tokenizer) == (3, {"score.weight"}, None)

    save(other := new_model(seed=1), variant="other", **SHARDED)
    generation = transformers.GenerationConfig(max_new_tokens=7)
    url = f"crowfly://{bucket.name}"
    model, _ = from_pretrained(url, subfolder="m", variant="other", generation_config=generation, client=s3)
    assert_same_tensors(model, other)
    assert model.generation_config.max_new_tokens == 7
    assert_same_tensors(load()[0], original.bfloat16())


def test_a_config_without_a_dtype_gets_that_of_the_weights_and_no_tokenizer_is_none(load, save, bucket):
    save(new_model())
    bucket.put("m/config.json", json.dumps(json.loads(bucket.get("m/config.json")) | {"dtype": None}))
    model, tokenizer = load()
    assert (model.dtype, tokenizer) == (torch.bfloat16, None)


def test_a_models_own_code_runs_only_if_it_is_trusted(load, save, bucket, tmp_path, monkeypatch):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    monkeypatch.syspath_prepend(tmp_path)  # So that the path is restored.
    save(original := new_model())
    bucket.put("m/own.py", "import transformers\nclass Own(transformers.LlamaForCausalLM): pass\n")
    own = {"architectures": ["Own"], "auto_map": {"AutoModelForCausalLM": "own.Own"}}
    bucket.put("m/config.json", json.dumps(json.loads(bucket.get("m/config.json")) | own))
    assert type(load(trust_remote_code=False)[0]) is LlamaForCausalLM
    model, _ = load(trust_remote_code=True)
    assert type(model).__name__ == "Own"
    assert_same_tensors(model, original)


def test_what_cannot_be_loaded_is_named(load, save, s3, bucket):
    with pytest.raises(FileNotFoundError, match="/m is not a folder"):
        load()
    with pytest.raises(FileNotFoundError, match="s3://absent/m: there is no bucket"):
        from_pretrained("s3://absent/m", client=s3)
    with pytest.raises(ValueError, match="revision 'v2'"):
        load(revision="v2")
    bucket.put("m/pytorch_model.bin", b"pickle")
    bucket.put("m/README.md", b"")
    with pytest.raises(FileNotFoundError, match=r"no \.safetensors files.*pytorch_model\.bin"):
        load()
    bucket.put("m/model.safetensors", b"version https://git-lfs")
    with pytest.raises(FileNotFoundError, match=r"no config\.json"):
        load()
    bucket.put("m/config.json", b"{}")
    with pytest.raises(ValueError, match=r"m/model\.safetensors as safetensors: it is a Git LFS pointer"):
        load()
    save(new_model())
    with pytest.raises(ValueError, match="on the disk"):
        load(device_map={"": "disk"})
    for config, cause in [(b"{}", "pass one as model_class"), (b"[", "not a model's config")]:
        bucket.put("m/config.json", config)
        with pytest.raises(ValueError, match=cause):
            load()


def test_only_needed_files_are_fetched_and_only_into_a_private_folder(load, save, bucket, cache):
    save(new_model(), new_tokenizer())
    kept = names_in(bucket) | {"1_Pooling/config.json", ".crowfly.json"}
    odd = [
        "../out.json",
        "../../../out.json",
        "a/../../out.json",
        "/out.json",
        "./out.json",
        "config.json/out.json",
        "a/",
    ]
    for name in [*odd, "x" * 300, "checkpoint-5/config.json", "runs/events", "model.gguf", "1_Pooling/config.json"]:
        assert bucket.request("PUT", f"m/{name}", body=b"{}").status == 200
    bucket.put("m/optimizer.pt", bytes(5001))
    folder = Path(load()[1].name_or_path)
    assert {os.path.relpath(path, folder) for path in cache.parent.rglob("*") if path.is_file()} == kept
    with pytest.raises(SafetensorError):
        safe_open(folder / "model.safetensors", "pt")

    [top] = cache.iterdir()
    assert top.stat().st_mode & 0o777 == 0o700
    top.chmod(0o777)
    with pytest.raises(PermissionError, match="only you"):
        load()


def test_what_a_library_may_read_by_itself_is_whole_or_the_load_is_refused(load, save, bucket, monkeypatch):
    monkeypatch.setattr(_model_version, "SMALL_FILE_BYTES", 10)
    monkeypatch.setattr(_model_folder, "_PIECE_BYTES", 100)
    save(new_model(), new_tokenizer())
    layer = safetensors.torch.save({"linear.weight": torch.ones(8, 8)})
    names = ["3_Dense/model.safetensors", "2_Dense/pytorch_model.bin", "head.safetensors", "head.pth", "a/b/c/am.mvn"]
    files = dict.fromkeys(names, layer) | {"modules.json": b"[]", "scratch.safetensors": b""}
    for name, data in files.items():
        bucket.put(f"m/{name}", data)
    tokenizer = load()[1]
    assert tokenizer("the crow").input_ids == [1, 2]
    assert {name: Path(tokenizer.name_or_path, name).read_bytes() for name in files} == files

    monkeypatch.setattr(_model_folder, "_MOST_FETCHED_BYTES", 50_000)
    bucket.put("m/3_Dense/model.safetensors", bytes(50_000))
    with pytest.raises(ValueError, match=r"The largest is 3_Dense/model\.safetensors"):
        load()


def test_only_what_affects_the_model_names_its_folder_or_fails_a_load(load, save, bucket, monkeypatch):
    def folder(*positional):
        return Path(load(*positional)[1].name_or_path)

    def write_others():
        for name in ("train.log", "LICENSE", "eval/results.json", "scores/mmlu.json", "notes.txt"):
            bucket.put(f"m/{name}", os.urandom(8))

    def contents_then_write(where):
        listed = contents(where)
        if where.prefix == "m/":
            write_others()
        return listed

    save(new_model(), new_tokenizer())
    names, contents = [folder().name], Location.contents
    with monkeypatch.context() as patch:
        patch.setattr(Location, "contents", contents_then_write)
        assert folder().name == names[0]
    bucket.put("m/chat_template.jinja", b"new")
    assert (load()[1].chat_template, folder().name) == ("new", names[0])
    assert (folder() / "notes.txt").read_bytes() == bucket.get("m/notes.txt")
    # Once a model has code, there is no telling what it reads.
    for name in ("1_Pooling/config.json", "mask.pt", "quant_config.json", "own.py", "notes.txt"):
        bucket.put(f"m/{name}", b"{}")
        names.append(folder().name)
    assert len(set(names)) == len(names)


def test_changes_to_the_local_folder_are_set_aside(load, save, cache):
    save(new_model(), new_tokenizer())
    tokenizer = load()[1]
    size, tokenizer.chat_template = len(tokenizer), "mine"
    tokenizer.add_tokens(["rook"])
    tokenizer.save_pretrained(tokenizer.name_or_path)
    for _ in range(2):
        again = load()[1]
        assert (len(again), again.chat_template) == (size, None)
    [aside] = cache.rglob("changed-*")
    assert len(AutoTokenizer.from_pretrained(aside)) == size + 1


def test_a_folder_with_two_versions_or_part_of_one_is_refused(load, save, bucket, tmp_path):
    save(new_model())
    (new := new_model(seed=1)).save_pretrained(tmp_path / "new", **SHARDED)
    upload(tmp_path / "new", bucket)
    with pytest.raises(ValueError, match=r"both model\.safetensors and .*index.*--overwrite --delete"):
        load()
    bucket.request("DELETE", "m/model.safetensors.index.json")
    with pytest.raises(ValueError, match=r"both model\.safetensors and model-0"):
        load()
    bucket.request("DELETE", "m/model.safetensors")
    upload(tmp_path / "new", bucket)
    assert_same_tensors(load()[0], new)
    bucket.request("DELETE", shard := next(key for key in bucket.keys() if "00002-of" in key))
    with pytest.raises(FileNotFoundError, match=f"there is no {bucket.uri(shard)}"):
        load()


def test_loads_that_start_together_share_a_folder_and_complete_it(load, save):
    save(original := new_model(), new_tokenizer(), **SHARDED)

    class NoModel:
        """Transformers cannot build two models at once."""

        from_pretrained = staticmethod(lambda *_, **__: original)

    with ThreadPoolExecutor(4) as pool:
        [folder] = {tokenizer.name_or_path for _, tokenizer in pool.map(load, [NoModel] * 4)}
    Path(folder, "config.json").unlink()
    assert_same_tensors(load()[0], original)


@pytest.mark.parametrize("has_versions", [False, True])
def test_a_save_removes_what_it_supersedes_and_nothing_else(load, save, bucket, has_versions):
    if has_versions:
        bucket.put_bucket_versioning(VersioningConfiguration={"Status": "Enabled"})
    save(new_model(), new_tokenizer({"default": TEMPLATE, "tools": "old"}), **SHARDED)
    assert {"model.safetensors.index.json", "additional_chat_templates/tools.jinja"} < names_in(bucket)
    others = {"README.md", "training_args.bin", "model.bin", "pytorch_model.bin", "quantize_config.json"}
    others |= {"data.tiktoken", "tokenizer.model.bak", "vocab.txt", "model-1-of-2.safetensors"}
    for name in (*others, "consolidated.safetensors", "params.json", "added_tokens.json"):
        bucket.put(f"m/{name}", safetensors.torch.save({}))
    others |= {"config.json", "generation_config.json"}
    others |= {"tokenizer.json", "tokenizer_config.json"}

    save(new_model(seed=1), new_tokenizer())
    assert names_in(bucket) == others | {"model.safetensors"}
    bucket.put("m/params.json", b"{}")  # With no weights of Mistral's, it is somebody else's.
    others.add("params.json")
    save(last := new_model(seed=2), max_shard_size="500KB")
    shards = {f"model-0000{number}-of-00002.safetensors" for number in (1, 2)}
    assert names_in(bucket) == others | shards | {"model.safetensors.index.json"}
    assert_same_tensors(load()[0], last)


@pytest.mark.parametrize("name", ["hf_quant_config.json", "consolidated.backup.safetensors", "tekken.json"])
def test_a_save_is_refused_beside_a_file_that_would_spoil_it(save, bucket, name):
    bucket.put(f"m/{name}", b"{}")
    with pytest.raises(FileExistsError, match=name):
        save(new_model(), new_tokenizer())
    assert names_in(bucket) == {name}


def test_a_save_that_fails_or_dies_leaves_the_old_model(load, save, s3, bucket):
    save(old := new_model(), **SHARDED)
    names = names_in(bucket)
    with pytest.raises(ZeroDivisionError):
        save(interrupted(new_model(seed=1), lambda: 1 / 0), **SHARDED)
    assert names_in(bucket) == names

    with pytest.MonkeyPatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(s3, "delete_objects", lambda **_: {})  # As a process that is killed cleans nothing up.
        save(interrupted(new_model(seed=1), lambda: 1 / 0), **SHARDED)
    assert names_in(bucket) > names
    assert_same_tensors(load()[0], old)
    save(new_model(seed=2), **SHARDED)
    assert names_in(bucket) == names


@pytest.mark.parametrize("is_first", [True, False], ids=["new folder", "used folder"])
def test_of_two_saves_that_overlap_one_commits(load, save, s3, bucket, is_first, monkeypatch):
    if not is_first:
        save(new_model())
    winner = new_model(seed=1)
    # The loser's files survive, so it is the marker that stops it.
    monkeypatch.setattr(s3, "delete_objects", lambda **_: {})
    with pytest.raises(RuntimeError, match="not committed"):
        save(interrupted(new_model(seed=2), lambda: save(winner, **SHARDED)))
    assert_same_tensors(load()[0], winner)


def test_a_load_fails_if_a_file_is_replaced_meanwhile(load, save, bucket):
    save(new_model(), **SHARDED)
    other = new_model(seed=1)
    with pytest.raises(RuntimeError, match="has changed since this load began"):
        load(once_the_files_are_open(lambda: save(other, **SHARDED)))
    model, _ = load(once_the_files_are_open(lambda: bucket.put("m/README.md", b"new")))
    assert_same_tensors(model, other)


def test_what_cannot_be_saved_is_refused_and_other_ranks_save_nothing(save, bucket, connect, other_server):
    model = new_model()
    with pytest.raises(ValueError, match="push_to_hub"):
        save(model, push_to_hub=True)
    with pytest.raises(ValueError, match="only a gateway"):
        save_pretrained(model, bucket.uri("m"), client=connect(bucket.gateway, endpoint_url=other_server.url))
    save(model, new_tokenizer(), is_main_process=False)
    with pytest.raises(ValueError, match="on meta"):
        save(model.to("meta"))
    assert bucket.keys() == []


def test_memory_is_about_that_of_the_model(load, save):
    def growth(work):
        def status(field):
            return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) << 10

        Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
        before = status("VmRSS")
        work()
        return status("VmHWM") - before

    save(new_model())
    load()
    config = new_model(num_hidden_layers=4).config
    config.intermediate_size = 1 << 17  # Each matrix is too large for malloc to keep when it is freed.
    with torch.device("meta"):
        model = LlamaForCausalLM(config).bfloat16()
    model.to_empty(device="cpu")
    size = sum(parameter.data.fill_(1).nbytes for parameter in model.parameters())
    assert growth(lambda: save(model)) < 0.25 * size
    assert 0.9 * size < growth(load) < 1.25 * size
