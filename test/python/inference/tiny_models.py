"""Small random models, and moving their folders."""

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

WORDS = ["<unk>", "the", "crow", "flies", "straight", "user", ":"]
SIZES = {"vocab_size": 512, "hidden_size": 128, "num_hidden_layers": 2, "num_attention_heads": 4}


def new_model(kind="llama", seed=0, **settings):
    """No two of its tensors are alike, not even norms and biases."""
    defaults = SIZES | {"intermediate_size": 256, "num_key_value_heads": 2, "max_position_embeddings": 64}
    config = transformers.AutoConfig.for_model(kind, **(defaults if kind in ("llama", "mixtral") else {}) | settings)
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
    generator = torch.Generator().manual_seed(seed)
    for parameter in model.parameters():
        parameter.data.normal_(0, 0.1, generator=generator)
    return model


def new_tokenizer(chat_template=None):
    core = Tokenizer(models.WordLevel({word: number for number, word in enumerate(WORDS)}, "<unk>"))
    core.pre_tokenizer = pre_tokenizers.Whitespace()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core, unk_token="<unk>", chat_template=chat_template)


def assert_same_tensors(found, expected):
    torch.testing.assert_close(dict(found.state_dict()), dict(expected.state_dict()), rtol=0, atol=0)


def upload(folder, bucket, prefix="m"):
    for path in folder.rglob("*"):
        if path.is_file():
            bucket.put(f"{prefix}/{path.relative_to(folder)}", path.read_bytes())
    return bucket.uri(prefix)


def download(bucket, folder, prefix="m/"):
    for key in bucket.keys():
        (path := folder / key.removeprefix(prefix)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(bucket.get(key))
    return folder


def bytes_under(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
