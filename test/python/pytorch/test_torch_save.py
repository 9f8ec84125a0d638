"""torch.save and torch.load on the client's own files."""

import pytest
import torch
from tensors import assert_same_state, noise

from harness.objects import MIB


def state_of(step):
    return {"large": noise(3 * MIB, seed=step), "step": step} | {
        str(size): noise(size).bfloat16() for size in range(50)
    }


def save(state, client, bucket, **options):
    with client.open_writer(Bucket=bucket.name, Key="model.pt") as file:
        torch.save(state, file, **options)


def load(client, bucket):
    with client.open_reader(Bucket=bucket.name, Key="model.pt") as file:
        return torch.load(file, weights_only=True)


@pytest.mark.parametrize("is_zip", [True, False], ids=["zip", "legacy"])
def test_a_state_comes_back_and_never_crosses_the_gateway(gateway, bucket, client, is_zip):
    before = gateway.payload_bytes()
    save(state_of(1), client, bucket, _use_new_zipfile_serialization=is_zip)
    assert_same_state(load(client, bucket), state_of(1))
    assert gateway.payload_bytes() == before


def test_a_state_comes_back_over_plain_s3(bucket, plain_client):
    save(state_of(1), plain_client, bucket)
    assert_same_state(load(plain_client, bucket), state_of(1))


def test_a_save_that_cannot_be_pickled_commits_nothing(bucket, client):
    save(state_of(1), client, bucket)
    with pytest.raises(TypeError, match="cannot pickle"):
        save(state_of(2) | {"bad": (step for step in [2])}, client, bucket)
    assert_same_state(load(client, bucket), state_of(1))


def test_a_save_that_is_interrupted_midway_commits_nothing(bucket, client):
    class Interrupted:
        def __init__(self, file):
            self.file, self.flush = file, file.flush

        def write(self, data):
            if self.file.tell() > MIB:
                raise KeyboardInterrupt
            return self.file.write(data)

    # PyTorch may replace the exception with its own, as it tries to end the archive.
    with pytest.raises((KeyboardInterrupt, RuntimeError)), client.open_writer(Bucket=bucket.name, Key="a") as file:
        torch.save(state_of(1), Interrupted(file))
    assert bucket.keys() == []
