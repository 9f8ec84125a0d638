"""vLLM on the CPU, and an LMCache server that keeps its chunks in Crowfly. The tests use this too."""

import json
import os
import random
import select
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from servers import Failure

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHUNK_TOKENS = 256
PATIENCE_S = 400
# Without the first, vLLM aims a socket at a public address to learn its own. The next five turn off telemetry.
VARIABLES = {
    "VLLM_HOST_IP": "127.0.0.1",
    "VLLM_NO_USAGE_STATS": "1",
    "LMCACHE_TRACK_USAGE": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "DO_NOT_TRACK": "1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "GLOO_SOCKET_IFNAME": "lo",
    "VLLM_CPU_KVCACHE_SPACE": "1",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",  # Spares a process, and the time of its imports.
    "VLLM_WORKER_MULTIPROC_METHOD": "spawn",
}


class Answer(NamedTuple):
    text: str
    prompt_tokens: int
    cached_tokens: int
    seconds: float


def long_prompt(sentences: int, seed: int = 0) -> str:
    """Of about ten tokens a sentence. The answer depends on its start, and no two seeds share a prefix."""
    choose = random.Random(seed).choice
    animals, places = ["fox", "owl", "crow", "hare", "toad"], ["mill", "barn", "well", "gate", "pond"]
    filler = " ".join(f"The {choose(animals)} went to the old {choose(places)} at dawn." for _ in range(sentences))
    return f"Story {seed}. The secret word is lantern. {filler} The secret word is"


class Program:
    """Ends with all its children."""

    def __init__(self, command: Sequence[object], variables: Mapping[str, str], log: Path, answers: bool) -> None:
        self.log = log
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("AWS_", "CROWFLY_"))}
        given = {name: value for name, value in variables.items() if name.startswith(("AWS_", "CROWFLY_"))}
        with log.open("wb") as file:
            self.process = subprocess.Popen(
                [sys.executable, *map(str, command)],
                env=inherited | given | VARIABLES | {"HF_HUB_OFFLINE": "1"},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE if answers else file,
                stderr=file,
                text=True,
                process_group=0,
            )

    def failure(self, what: str) -> Failure:
        return Failure(f"{self.log.stem} {what}:\n{self.log.read_text(errors='replace')[-6000:]}")

    def close(self) -> None:
        with self.process:
            self.process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(20)
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)


class CachedEngine:
    def __init__(self, engine: Program, server: Program, http_port: int) -> None:
        self._engine, self._server, self._http_port = engine, server, http_port
        self._read_line()

    def generate(self, prompt: str, tokens: int) -> Answer:
        print(json.dumps([prompt, tokens]), file=self._engine.process.stdin, flush=True)
        return Answer(*json.loads(self._read_line()))

    def stats(self) -> dict[str, Any]:
        """The adapter's."""
        (adapter,) = json.loads(self._ask("/status"))["storage_manager"]["l2_adapters"]
        return dict(adapter)

    def await_stored(self, chunks: int) -> None:
        """Until so many have been stored since the server started."""
        deadline = time.monotonic() + PATIENCE_S
        while (stats := self.stats())["stored"] < chunks:
            if time.monotonic() > deadline or stats["errors"] + stats["skipped"] > stats["unreadable"]:
                raise self._server.failure(f"did not store {chunks} chunks, and has {stats}")
            time.sleep(0.1)

    def _ask(self, path: str) -> bytes:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://127.0.0.1:{self._http_port}{path}", timeout=PATIENCE_S) as reply:
            return bytes(reply.read())

    def _read_line(self) -> str:
        output, deadline = self._engine.process.stdout, time.monotonic() + PATIENCE_S
        assert output is not None
        while not select.select([output], [], [], 1)[0]:
            if self._server.process.poll() is not None:
                raise self._server.failure("has ended")
            if time.monotonic() > deadline:
                raise self._engine.failure("hangs")
        if not (line := output.readline()):
            self._engine.process.wait(PATIENCE_S)  # It is still saying why.
            raise self._engine.failure("has ended")
        return str(line)


def free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        return [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@contextmanager
def cached_engine(
    model: Path, url: str, variables: Mapping[str, str], folder: Path, max_tokens: int = 2048
) -> Iterator[CachedEngine]:
    """Starts both programs, and logs in `folder`. `variables` name the gateway and its keys."""
    folder.mkdir(parents=True)
    port, http_port = free_ports(2)
    adapter = {"type": "plugin", "module_path": "crowfly.kv.lmcache", "class_name": "CrowflyL2Adapter"}
    server_command = ["-m", "lmcache.cli.main", "server", "--host=127.0.0.1", f"--port={port}"]
    server_command += ["--http-host=127.0.0.1", f"--http-port={http_port}", "--disable-observability"]
    server_command += ["--l1-size-gb=1", "--eviction-policy=LRU", f"--chunk-size={CHUNK_TOKENS}"]
    server_command += ["--supported-transfer-mode=auto"]  # The default needs a GPU.
    server_command += ["--l2-adapter", json.dumps(adapter | {"adapter_params": {"url": url}})]
    transfer = {
        "kv_connector": "LMCacheMPConnector",
        "kv_connector_module_path": "crowfly.kv.lmcache_connector",
        "kv_role": "kv_both",
        "kv_connector_extra_config": {"lmcache.mp.host": "tcp://127.0.0.1", "lmcache.mp.port": port},
    }
    arguments = {
        "model": str(model),
        "enforce_eager": True,
        "max_model_len": max_tokens,
        "kv_transfer_config": transfer,
    }
    # On a CPU, vLLM's worker cannot start in a process that has already imported LMCache, and so Numba.
    arguments["distributed_executor_backend"] = "mp"
    engine_command = [Path(__file__).with_name("vllm_program.py"), json.dumps(arguments)]
    with ExitStack() as running:
        # Side by side, since the server is ready long before the engine asks for it.
        server = Program(server_command, variables, folder / "lmcache.log", answers=False)
        running.callback(server.close)
        engine = Program(engine_command, variables, folder / "vllm.log", answers=True)
        running.callback(engine.close)
        yield CachedEngine(engine, server, http_port)
