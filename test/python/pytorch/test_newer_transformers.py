"""crowfly.transformers with Accelerate, and with a newer Transformers than vLLM allows in the inference suite."""

import pytest
import torch
import transformers
from crowfly.transformers import from_pretrained, save_pretrained


@pytest.mark.parametrize("max_shard_size", ["1GB", "100KB"])
def test_a_tied_model_is_saved_and_loaded_with_a_device_map(connect, bucket, tmp_path, max_shard_size):
    s3, url = connect(bucket.gateway, path="direct"), bucket.uri("m")
    config = transformers.GPT2Config(vocab_size=512, n_positions=8, n_embd=64, n_layer=2, n_head=1)
    original = transformers.GPT2LMHeadModel(config)
    before = bucket.gateway.payload_bytes()
    save_pretrained(original, url, max_shard_size=max_shard_size, client=s3)

    model, tokenizer = from_pretrained(url, dtype=torch.float16, device_map="auto", cache_dir=tmp_path, client=s3)
    torch.testing.assert_close(model.state_dict(), original.half().state_dict(), rtol=0, atol=0)
    assert model.lm_head.weight is model.transformer.wte.weight and tokenizer is None
    assert bucket.gateway.payload_bytes() == before

    with pytest.raises(ValueError, match="on the disk"):
        from_pretrained(url, device_map="auto", max_memory={"cpu": "400KB"}, cache_dir=tmp_path, client=s3)
