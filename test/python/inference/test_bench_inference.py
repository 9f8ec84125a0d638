"""That scripts/bench --inference runs. Its figures are no concern of the tests."""

import re
import subprocess
import sys

from harness.process import ROOT


def test_both_loaders_get_a_figure_and_nothing_is_left(tmp_path):
    flags = ["--rows=weights", "--servers=crowfly", "--trials=1", "--layers=1", "--width=64", f"--folder={tmp_path}"]
    command = [sys.executable, ROOT / "test/bench/compare_inference.py", *flags]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    assert re.search(r"^\| Weights .*\(MB/s\)(?: \| [\d,]+){2} \| \d+\.\d\d× \|$", output, re.MULTILINE)
    assert list(tmp_path.iterdir()) == []
