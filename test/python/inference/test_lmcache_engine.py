"""Real vLLM and a real LMCache server, on the CPU."""

import shutil

import pytest
from comparing import crossing
from huggingface_hub import snapshot_download

from cached_engine import CHUNK_TOKENS, MODEL, cached_engine, long_prompt
from harness.caches import new_cache


@pytest.mark.timeout(1200)
def test_after_both_restart_a_prefix_comes_straight_from_the_devices(gateway, tmp_path):
    bucket = new_cache(gateway, 1 << 30)
    model = snapshot_download(MODEL, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    on_another_node = shutil.copytree(model, tmp_path / "copy")
    prompt, settings = long_prompt(60), (f"s3://{bucket.name}", bucket.gateway.client_environment())
    with crossing(bucket.gateway, 0):
        with cached_engine(model, *settings, tmp_path / "first") as engine:
            computed = engine.generate(prompt, 12)
            chunks = computed.prompt_tokens // CHUNK_TOKENS
            engine.await_stored(chunks)
        with cached_engine(on_another_node, *settings, tmp_path / "second") as engine:
            cached = engine.generate(prompt, 12)
            stats = engine.stats()
    assert (computed.cached_tokens, cached.cached_tokens, chunks) == (0, 2 * CHUNK_TOKENS, 2)
    assert cached.text == computed.text != ""
    assert stats["read_bytes"] == sum(bucket.head(key)["ContentLength"] for key in bucket.keys()) > 10e6
