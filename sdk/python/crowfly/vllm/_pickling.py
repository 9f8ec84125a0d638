"""Makes a model's local folder wherever its config is unpickled, which is how it reaches other nodes' workers."""

from typing import Any

from crowfly._model_paths import folder_of

_PATH_FIELDS = ("model", "tokenizer", "hf_config_path", "generation_config")


def patch(module: Any) -> None:
    if (kind := getattr(module, "ModelConfig", None)) is None:
        return
    reduce = kind.__reduce_ex__

    def reduce_with_versions(config: Any, protocol: int) -> Any:
        fields = vars(config)
        folders = {name: path for name in _PATH_FIELDS if (path := fields.get(name)) and folder_of(path) == path}
        if not folders:
            return reduce(config, protocol)
        from crowfly.torch._model_folder import version_in

        versions = {name: version_in(folder) for name, folder in folders.items()}
        return _with_folders, (type(config), versions), {name: fields[name] for name in fields if name not in folders}

    kind.__reduce_ex__ = reduce_with_versions


def _with_folders(kind: type, versions: dict[str, Any]) -> Any:
    """The other fields follow, as the pickle's state."""
    from crowfly.torch._model_folder import fetch_folder
    from crowfly.vllm._urls import cache_folder

    config: Any = object.__new__(kind)
    vars(config).update({name: str(fetch_folder(version, cache_folder())) for name, version in versions.items()})
    return config
