"""Transformers, safetensors and TensorBoard, unchanged, on a sidecar's mount."""

import os
import signal

import torch
from safetensors.torch import load, load_file, save_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.utils.tensorboard import SummaryWriter

from harness.process import PATIENCE_S, wait_until

TRAIN = """
    import os, sys
    os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1", DO_NOT_TRACK="1")
    import torch
    from transformers import AutoModelForCausalLM, GPT2Config, GPT2LMHeadModel
    from transformers import Trainer, TrainerCallback, TrainingArguments

    folder, resumes = sys.argv[1], sys.argv[2] == "resume"
    if not resumes:
        config = GPT2Config(vocab_size=8192, n_positions=8, n_embd=64, n_layer=1, n_head=1)
        GPT2LMHeadModel(config).save_pretrained(f"{folder}/base")
    model = AutoModelForCausalLM.from_pretrained(f"{folder}/base")

    class Report(TrainerCallback):
        def on_step_end(self, arguments, state, control, **more):
            print("step", state.global_step, flush=True)
            if state.global_step == 5 and not resumes:
                os.kill(os.getpid(), 9)

    samples = [dict.fromkeys(["input_ids", "labels"], torch.arange(8) + start) for start in range(64)]
    quiet = {"report_to": "none", "disable_tqdm": True}
    arguments = TrainingArguments(f"{folder}/run", max_steps=8, save_steps=2, save_total_limit=2, use_cpu=True, **quiet)
    Trainer(model, arguments, train_dataset=samples, callbacks=[Report()]).train(resume_from_checkpoint=resumes)
    saved = AutoModelForCausalLM.from_pretrained(f"{folder}/run/checkpoint-8").state_dict()
    assert all(torch.equal(saved[name], tensor) for name, tensor in model.state_dict().items())
"""


def steps_in(output):
    return [int(line.split()[1]) for line in output.splitlines() if line.startswith("step ")]


def test_save_file_streams_and_load_file_maps(bucket, start_mount):
    tensors = {"weight": torch.randn(1000, 1000), "bias": torch.arange(7)}
    bucket.put("model.safetensors", b"old")
    save_file(tensors, start_mount(bucket, "--spool-size", "0").path / "model.safetensors")
    assert bucket.keys() == ["model.safetensors"]
    for loaded in (load(bucket.get("model.safetensors")), load_file(start_mount(bucket).path / "model.safetensors")):
        assert all(torch.equal(loaded[name], tensor) for name, tensor in tensors.items())


def test_a_trainer_saves_is_killed_and_resumes_on_another_mount(gateway, bucket, start_mount, start_python, run_python):
    killed = start_python(gateway, TRAIN, start_mount(bucket).path, "begin")
    output, errors = killed.communicate(timeout=3 * PATIENCE_S)
    assert (killed.returncode, steps_in(output)) == (-signal.SIGKILL, [1, 2, 3, 4, 5]), errors
    mount = start_mount(bucket).path
    assert steps_in(run_python(gateway, TRAIN, mount, "resume")) == [5, 6, 7, 8]
    assert sorted(os.listdir(mount / "run")) == ["checkpoint-6", "checkpoint-8"]


def test_tensorboard_follows_a_writer_on_this_mount_and_on_another(bucket, start_mount):
    here, elsewhere = (start_mount(bucket).path / "logs" for _ in range(2))
    with SummaryWriter(here) as writer:
        readers = [EventAccumulator(str(folder)) for folder in (here, elsewhere)]
        for step in range(3):
            writer.add_scalar("loss", step, step)
            writer.flush()
            for reader in readers:

                def has_all(reader=reader, count=step + 1):
                    return reader.Reload().Tags()["scalars"] and len(reader.Scalars("loss")) == count

                wait_until(has_all, "the reader has each step")
