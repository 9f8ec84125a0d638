"""That scripts/bench runs. Its figures are no concern of the tests."""

import re
import subprocess

import pytest

from harness.process import BIN, ROOT, clean_environment


@pytest.mark.release_build
def test_every_row_gets_a_figure_and_nothing_is_left(tmp_path):
    flags = ["--servers=crowfly", "--trials=1", "--duration=2", "--memory-mib=64", f"--folder={tmp_path}"]
    environment = clean_environment(tmp_path) | {"CROWFLY_BIN": str(BIN)}
    done = subprocess.run([ROOT / "scripts/bench", *flags], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert len(re.findall(r"^\| .*/s\) \| [1-9][\d,]* \|$", done.stdout, re.MULTILINE)) == 5
    assert len(re.findall(r"^\| (?:up|down)load, \w+ \| [1-9]\d* \| [1-9]\d* \|", done.stdout, re.MULTILINE)) == 4
    assert len(re.findall(r"^\| ec:4\+2.* \| [1-9][\d,]* \| \d+% of ", done.stdout, re.MULTILINE)) == 3
    assert list(tmp_path.iterdir()) == []
