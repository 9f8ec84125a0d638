import os

import pytest

# vLLM reads some of these on import. Without the first, it aims a socket at a public address to learn its own.
os.environ.update(
    VLLM_HOST_IP="127.0.0.1",
    GLOO_SOCKET_IFNAME="lo",
    VLLM_NO_USAGE_STATS="1",
    LMCACHE_TRACK_USAGE="false",
    HF_HUB_DISABLE_TELEMETRY="1",
    DO_NOT_TRACK="1",
    AWS_EC2_METADATA_DISABLED="true",
    VLLM_CPU_KVCACHE_SPACE="1",
    VLLM_CPU_OMP_THREADS_BIND="nobind",
)

pytest.register_assert_rewrite("tiny_models")
