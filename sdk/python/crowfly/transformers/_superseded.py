"""Which of a folder's files a save removes: only those with which the folder would still load as the old model."""

import fnmatch
import re
from collections.abc import Collection

# A whole file or a shard, or else an index. Either may be of a variant, such as fp16.
_WEIGHTS = re.compile(
    r"(?P<stem>[^/]+?)(?:(?:\.safetensors)?-[0-9]{5,}-of-[0-9]{5,})?\.safetensors"
    r"(?:\.index(?P<variant>\.[^./]+)?\.json)?"
)
# Transformers applies these to whichever tokenizer it finds beside them.
_TOKENIZER_PARTS = re.compile(
    r"(tokenizer|special_tokens_map|added_tokens)\.json|chat_template\.jinja|additional_chat_templates/[^/]+\.jinja"
)


def _stem_of(name: str) -> str | None:
    match = _WEIGHTS.fullmatch(name)
    return match["stem"] + (match["variant"] or "") if match else None


def superseded(url: str, others: Collection[str], saved: Collection[str], *, is_quantized: bool) -> list[str]:
    """Raises if one of the `others` would spoil what is saved, but is not known to be the old model's."""
    stems = set(filter(None, map(_stem_of, saved)))
    removed = {name for name in others if _stem_of(name) in stems}
    doubtful = set()
    if "model" in stems:
        removed.add("generation_config.json")
        # vLLM prefers Mistral's files to Transformers'.
        if mistrals := fnmatch.filter(others, "consolidated*.safetensors"):
            removed |= {"params.json", *(name for name in others if _stem_of(name) == "consolidated")}
            doubtful.update(mistrals)
        if not is_quantized:
            doubtful.add("hf_quant_config.json")  # vLLM would take the new weights to be quantized.
    if "tokenizer_config.json" in saved or "tekken.json" in saved:
        removed.update(filter(_TOKENIZER_PARTS.fullmatch, others))
        doubtful.add("tekken.json")
        if "chat_template.jinja" in saved:
            removed.add("chat_template.json")  # Processors prefer it.
    if obstacles := sorted(doubtful.intersection(others) - removed):
        raise FileExistsError(
            f"cannot save {url}: loaders would apply its {', '.join(obstacles)} to the new model. "
            "Delete or move that, or save to a new folder"
        )
    return [name for name in others if name in removed]
