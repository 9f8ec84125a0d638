"""One version of a model's folder: the names, sizes and ETags of the files that an engine may want."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import crowfly
from crowfly._core.handles import Handle
from crowfly.torch._location import Listed, Location

SMALL_FILE_BYTES = 64 << 20
_LISTING_ATTEMPTS = 5
_MOST_DEPTH = 2

_OTHER_WEIGHTS = re.compile(r"pytorch_model.*\.bin(\..*)?|.*\.(gguf|onnx|onnx_data|h5|msgpack|ot|tflite|pth|ckpt)")
# Subfolders hold chat templates, pooling layers and code, but also logs and a trainer's earlier checkpoints.
_WANTED_IN_SUBFOLDERS = (".json", ".jinja", ".py", ".txt", ".model", ".safetensors", ".bin", ".pt")
_TRAINERS_CHECKPOINT = re.compile(r"checkpoint-[0-9]+/")
TOKENIZER_FILE = re.compile(
    r"tokenizer(_config)?\.json|tokenizer\.model.*|tekken\.json|vocab\.(json|txt)|merges\.txt|[^/]*\.tiktoken"
    r"|(spiece|spm|sentencepiece\.bpe)\.model|(special_tokens_map|added_tokens)\.json"
    r"|chat_template\.(jinja|json)|additional_chat_templates/.*"
)
_NOT_WEIGHTS_OR_CONFIG = re.compile(rf"{TOKENIZER_FILE.pattern}|generation_config\.json|.*\.(md|png|jpe?g|pdf)")


def _is_safe(component: str) -> bool:
    """Whether it can name a local file or folder. That leaves out `..`, and with it whatever is hidden."""
    return 0 < len(component.encode()) <= 255 and not component.startswith(".")


def _is_wanted(name: str, size: int, depth: int) -> bool:
    if not _is_safe(name) or (size > SMALL_FILE_BYTES and not name.endswith(".safetensors")):
        return False
    return name.endswith(_WANTED_IN_SUBFOLDERS) if depth else not _OTHER_WEIGHTS.fullmatch(name)


def _walk(top: Location, folder: str = "") -> Iterator[tuple[str, Listed]]:
    objects, subfolders = (top / folder).contents()
    depth = folder.count("/")
    wanted = {name: listed for name, listed in objects.items() if _is_wanted(name, listed.size, depth)}
    yield from ((folder + name, listed) for name, listed in wanted.items())
    # A folder of models is not a model, and may be a whole bucket.
    if depth < _MOST_DEPTH and (wanted or depth):
        for name in subfolders:
            if _is_safe(name[:-1]) and name[:-1] not in wanted and not _TRAINERS_CHECKPOINT.fullmatch(name):
                yield from _walk(top, folder + name)


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class ModelVersion:
    """It holds no secret, and means the same on every node."""

    url: str
    endpoints: list[str]
    files: dict[str, Listed]

    @classmethod
    def current(cls, folder: Location) -> Self:
        """A listing takes several requests, so it counts only once the next has found the same."""
        files = dict(_walk(folder))
        for _ in range(_LISTING_ATTEMPTS):
            earlier, files = files, dict(_walk(folder))
            if files == earlier:
                break
        else:
            raise RuntimeError(f"{folder} keeps changing: load it once it has been written")
        if not files:
            raise FileNotFoundError(f"{folder} is not a folder that holds a model's files")
        return cls(str(folder / ""), list(folder.client._store.urls), files)

    @classmethod
    def from_json(cls, text: bytes) -> Self:
        fields = json.loads(text)
        return cls(fields["url"], fields["endpoints"], {name: Listed(*each) for name, each in fields["files"].items()})

    def to_json(self) -> bytes:
        return json.dumps(vars(self)).encode()

    @property
    def digest(self) -> str:
        """Of the weights and the config, wherever they are kept."""
        return _digest({name: each for name, each in self.files.items() if not _NOT_WEIGHTS_OR_CONFIG.fullmatch(name)})

    @property
    def full_digest(self) -> str:
        return _digest(vars(self))

    @property
    def weights(self) -> list[str]:
        """The files whose tensors stay where they are until they are loaded."""
        large = {name for name, listed in self.files.items() if listed.size > SMALL_FILE_BYTES}
        return [name for name in self.files if name.endswith(".safetensors") and ("/" not in name or name in large)]

    def require_weights(self) -> None:
        if not any(name.endswith(".safetensors") for name in self.files):
            raise FileNotFoundError(
                f"{self.url} has no .safetensors files, and Crowfly loads no other format, such as pytorch_model.bin "
                "or GGUF. Load the model from a local copy, and save it with crowfly.transformers.save_pretrained"
            )

    def new_client(self) -> crowfly.Client:
        """With this process's own keys."""
        return crowfly.client("s3", endpoint_url=self.endpoints)

    def open(self, client: crowfly.Client, names: Iterable[str]) -> dict[str, Handle]:
        names = list(names)
        files = Location.of(self.url, client).open_all(names)
        for name in names:
            if name not in files or (files[name].size, files[name].etag) != self.files[name]:
                raise self._replaced()
        return files

    def require_unchanged(self, client: crowfly.Client) -> None:
        """A tool that copies one file at a time may have been halfway when this version was listed."""
        if ModelVersion(self.url, self.endpoints, dict(_walk(Location.of(self.url, client)))).digest != self.digest:
            raise self._replaced()

    def _replaced(self) -> RuntimeError:
        return RuntimeError(f"{self.url} has changed since this load began: start again, to load what it holds now")
