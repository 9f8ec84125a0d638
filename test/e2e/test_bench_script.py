"""That scripts/bench runs. Its figures are no concern of the tests."""

import re
import subprocess

import pytest

from harness.process import BIN, ROOT, clean_environment


def bench(folder, *flags):
    environment = clean_environment(folder) | {"CROWFLY_BIN": str(BIN)}
    command = [ROOT / "scripts/bench", *flags, f"--folder={folder}"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert list(folder.iterdir()) == []
    return done.stdout


@pytest.mark.release_build
def test_every_row_gets_a_figure_and_nothing_is_left(tmp_path):
    output = bench(tmp_path, "--servers=crowfly", "--trials=1", "--duration=2", "--memory-mib=64", "--objects=1")
    assert len(re.findall(r"^\| .*/s\) \| [1-9][\d,]* \|$", output, re.MULTILINE)) == 5
    assert len(re.findall(r"^\| (?:up|down)load, \w+ \| [1-9]\d* \| [1-9]\d* \|", output, re.MULTILINE)) == 4
    assert len(re.findall(r"^\| ec:4\+2.* \| [1-9][\d,]* \| \d+% of ", output, re.MULTILINE)) == 3
    assert len(re.findall(r"^\| [\d,]+ objects \| [1-9][\d,]* \|$", output, re.MULTILINE)) == 2


@pytest.mark.release_build
def test_a_round_of_the_soak_fails_no_request_and_leaves_no_dead_space(tmp_path):
    output = bench(tmp_path, "--soak", "--duration=1")
    assert re.search(r"^\| descriptors( \| [1-9]\d*){5} \|$", output, re.MULTILINE)
