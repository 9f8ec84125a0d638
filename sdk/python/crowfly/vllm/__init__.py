"""The plug-in with which vLLM loads models from Crowfly. vLLM finds it by an entry point.

A model's URL is replaced by a local folder that has its small files, and vLLM treats it as any local model. Only its
reads of the weights come back here. Nothing of PyTorch, boto3 or vLLM is imported until it is needed.
"""

import functools

from crowfly._import_hook import when_imported
from crowfly.vllm import _arguments, _pickling, _weights


@functools.cache
def register() -> None:
    """vLLM calls this in each of its processes."""
    when_imported("vllm.engine.arg_utils", _arguments.patch)
    when_imported("vllm.config.model", _pickling.patch)
    when_imported(_weights.LOADER, _weights.patch)
