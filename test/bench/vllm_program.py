"""Runs vLLM with the arguments that its own argument has as JSON, and answers each line of its input with a line."""

import json
import os
import sys
import time

from vllm import LLM, ModelRegistry, SamplingParams
from vllm.model_executor.models.llama import LlamaForCausalLM


def main() -> None:
    with os.fdopen(os.dup(1), "w", buffering=1) as answers:
        os.dup2(2, 1)  # vLLM logs to both.
        ModelRegistry.register_model("LlamaForCausalLM", LlamaForCausalLM)  # Spares a process that inspects it.
        engine = LLM(**json.loads(sys.argv[1]))
        print("ready", file=answers)
        for line in sys.stdin:
            prompt, tokens = json.loads(line)
            started = time.perf_counter()
            (result,) = engine.generate(prompt, SamplingParams(temperature=0, max_tokens=tokens), use_tqdm=False)
            seconds = time.perf_counter() - started
            answer = result.outputs[0].text, len(result.prompt_token_ids or ()), result.num_cached_tokens, seconds
            print(json.dumps(answer), file=answers)


if __name__ == "__main__":
    main()
