"""That scripts/bench --python runs. Its figures are no concern of the tests."""

import re
import sys

import pytest

from harness.installs import run
from harness.process import ROOT


@pytest.mark.timeout(900)  # It starts some eighty processes.
def test_every_library_gets_a_figure_in_every_row_and_nothing_is_left(tmp_path):
    sizes = ["--object-mib=9", "--samples=20", "--checkpoint-mib=9", "--memory-mib=2"]
    program = ROOT / "test/bench/compare_libraries.py"
    output = run(sys.executable, program, "--servers=crowfly", "--trials=1", *sizes, f"--folder={tmp_path}")
    assert len(re.findall(r"^\| .*/s\)(?: \| [\d,]+){4} \| \d+\.\d\d×", output, re.MULTILINE)) == 6
    assert len(re.findall(r"^\| \w+, 2 MiB(?: \| -?\d+){4} \|$", output, re.MULTILINE)) == 3
    assert list(tmp_path.iterdir()) == []
