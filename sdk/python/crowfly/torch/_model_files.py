"""What each file in a model's folder is to a library, as far as its name tells.

A model's own code may read any file. So a file is left out only if it is known to be of no use, and never for its size.
"""

import enum
import re
from collections.abc import Collection


class Role(enum.Enum):
    MODEL = enum.auto()  # It may change what the model computes from its tokens.
    TEXT = enum.auto()  # It says how text becomes tokens, or how tokens are sampled.
    EXTRA = enum.auto()  # Nothing is known to read it, so it may change during a load.


TOKENIZER_FILE = re.compile(
    r"tokenizer(_config)?\.json|tokenizer\.model.*|tekken\.json|vocab\.(json|txt)|merges\.txt|[^/]*\.tiktoken"
    r"|(spiece|spm|sentencepiece\.bpe)\.model|(special_tokens_map|added_tokens)\.json"
    r"|chat_template\.(jinja|json)|additional_chat_templates/.*"
)
_UNUSED_FOLDER = re.compile(
    r"checkpoint-[0-9]+|global_step[0-9]+|runs|logs|wandb|eval|onnx|openvino|coreml|metal|original"
)
_RECORD = re.compile(
    r".*\.(md|log|pdf)|(LICEN[CS]E|NOTICE|README)([-.].*)?|events\.out\.tfevents\..*|(.*_)?results(_.*)?\.json"
    r"|trainer_state\.json|training_args\.bin|(optimizer|scheduler|scaler)\.(pt|bin)|rng_state.*\.pth"
)
_OTHER_RUNTIMES = re.compile(r".*\.(gguf|nemo)|(tf|flax|rust|openvino)_model.*|model\.onnx.*|consolidated.*\.pth")
_PICKLED_WEIGHTS = re.compile(r"pytorch_model.*\.bin(\..*)?|model\.(bin|pt|pth|ckpt)")
_ONLY_FOR_OWN_CODE = re.compile(
    r".*\.(png|jpe?g|gif|svg|webp|mp[34]|wav|[ct]sv|jsonl|parquet|arrow|tar|t?gz|zip|onnx|onnx_data|tflite|h5|msgpack)"
)
_TENSORS_OR_CODE = re.compile(r".*\.(safetensors|bin|pt|pth|ckpt|npy|npz|py)")
_SETTINGS = (".json", ".yaml", ".yml")


def is_local_name(component: str) -> bool:
    """Whether it can name a local file or folder. That leaves out `..`, and with it whatever is hidden."""
    return 0 < len(component.encode()) <= 255 and not component.startswith(".")


def is_needed_folder(name: str) -> bool:
    return is_local_name(name) and not _UNUSED_FOLDER.fullmatch(name)


def has_own_code(names: Collection[str]) -> bool:
    return any(name.endswith(".py") and "/" not in name for name in names)


def needed_files(names: Collection[str], *, with_own_code: bool) -> list[str]:
    """Of the files in one folder."""
    unused = [_RECORD, _OTHER_RUNTIMES] + ([] if with_own_code else [_ONLY_FOR_OWN_CODE])
    if any(name.startswith(("model", "consolidated")) and name.endswith(".safetensors") for name in names):
        unused.append(_PICKLED_WEIGHTS)
    return [name for name in names if is_local_name(name) and not any(each.fullmatch(name) for each in unused)]


def roles_of(names: Collection[str]) -> dict[str, Role]:
    """Of all the needed files, by their paths in the model's folder."""
    is_all_read = has_own_code(names)
    # The subfolders that are parts of the model, such as a pooling layer, and the folder itself.
    parts = {""} | {
        name.rpartition("/")[0] for name in names if name.endswith("config.json") or _TENSORS_OR_CODE.fullmatch(name)
    }

    def role_of(name: str) -> Role:
        if TOKENIZER_FILE.fullmatch(name) or name == "generation_config.json":
            return Role.TEXT
        if _TENSORS_OR_CODE.fullmatch(name) or (name.endswith(_SETTINGS) and name.rpartition("/")[0] in parts):
            return Role.MODEL
        return Role.MODEL if is_all_read and not _ONLY_FOR_OWN_CODE.fullmatch(name) else Role.EXTRA

    return {name: role_of(name) for name in names}
