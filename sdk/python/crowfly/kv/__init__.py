"""KV caches of inference engines, kept in a bucket. It needs neither boto3 nor PyTorch.

The modules lmcache, vllm and sglang adapt it to those engines.
"""

from crowfly.kv._cache import Cache
from crowfly.kv._counters import Stats
from crowfly.kv._weights import UnknownWeightsError, weights_digest

__all__ = ["Cache", "Stats", "UnknownWeightsError", "weights_digest"]
