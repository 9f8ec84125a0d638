"""A real engine, on a real model."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from crowfly.transformers import from_pretrained, save_pretrained
from huggingface_hub import snapshot_download

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
REVISION = "12fd25f77366fa6b3b4b768ec3050bf629380bac"
# Imports take most of the time, so one process runs both engines, and only the first has a worker of its own.
PROGRAM = """
import json, sys
sys.modules["runai_model_streamer"] = None  # As if it were not installed.
import vllm
from vllm.model_executor.models.llama import LlamaForCausalLM

def generate(model, executor):
    limits = {"max_model_len": 128, "max_num_batched_tokens": 128, "max_num_seqs": 1}
    engine = vllm.LLM(model, distributed_executor_backend=executor, enforce_eager=True, **limits)
    question = [{"role": "user", "content": "What is the capital of France?"}]
    [answer] = engine.chat(question, vllm.SamplingParams(temperature=0, max_tokens=12))
    engine.llm_engine.engine_core.shutdown()
    return answer.outputs[0].text, engine.model_config.served_model_name

if __name__ == "__main__":
    vllm.ModelRegistry.register_model("LlamaForCausalLM", LlamaForCausalLM)  # Spares a process that inspects it.
    print("RESULT", json.dumps([*generate(sys.argv[1], "mp"), *generate(sys.argv[2], "uni")]))
"""
INHERITED = ("VLLM_", "GLOO_", "LMCACHE_", "HF_HUB_DISABLE_TELEMETRY", "DO_NOT_TRACK", "PYTHONPATH")
SETTINGS = {"HF_HUB_OFFLINE": "1", "VLLM_ENABLE_V1_MULTIPROCESSING": "0", "VLLM_WORKER_MULTIPROC_METHOD": "spawn"}


@pytest.mark.timeout(900)  # The first run downloads the model.
def test_vllm_generates_the_same_text_from_crowfly_as_from_a_local_folder(gateway, bucket, s3, tmp_path):
    (program := tmp_path / "generate.py").write_text(PROGRAM)
    patterns = {"allow_patterns": ["*.json", "*.txt", "*.safetensors"], "ignore_patterns": ["*/*"]}
    local = Path(snapshot_download(MODEL, revision=REVISION, **patterns))
    for file in local.iterdir():
        s3.upload_file(file, bucket.name, f"original/{file.name}")
    # So the one engine also shows that vLLM takes what crowfly.transformers saves.
    model, tokenizer = from_pretrained(bucket.uri("original"), cache_dir=tmp_path, client=s3)
    save_pretrained(model, url := bucket.uri("smol"), tokenizer, max_shard_size="100MB", client=s3)
    weights_mib = model.num_parameters() * 2 / (1 << 20)
    del model

    environment = {name: value for name, value in os.environ.items() if name.startswith(INHERITED)}
    environment |= gateway.client_environment() | SETTINGS | {"HOME": str(tmp_path)}
    before = gateway.payload_bytes()
    ran = subprocess.run([sys.executable, program, url, local], env=environment, text=True, capture_output=True)
    log = ran.stdout + ran.stderr
    assert ran.returncode == 0, log

    text, name, expected, _ = json.loads(re.search("RESULT (.*)", log)[1])
    assert (text, name) == (expected, url) and "Paris" in text
    assert gateway.payload_bytes() == before
    [read_mib] = re.findall(r"Worker.* Read ([\d.]+) MiB of s3://\S+ directly", log)
    assert float(read_mib) == pytest.approx(weights_mib, abs=0.1)
    assert 0 < sum(file.stat().st_size for file in tmp_path.rglob("*.safetensors")) < 1 << 20
