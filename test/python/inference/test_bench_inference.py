"""That scripts/bench --inference runs. Its figures are no concern of the tests.

The row first-token is left out. It starts its engines as test_lmcache_engine.py does.
"""

import re
import subprocess
import sys

from harness.process import ROOT


def test_every_library_gets_a_figure_and_nothing_is_left(tmp_path):
    flags = ["--rows=weights,kv", "--servers=crowfly", "--trials=1", f"--folder={tmp_path}"]
    sizes = ["--layers=1", "--width=64", "--chunk-kib=512", "--batch-mib=1", "--lookups=4"]
    command = [sys.executable, ROOT / "test/bench/compare_inference.py", *flags, *sizes]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    assert re.search(r"^\| Weights .*\(MB/s\)(?: \| [\d,]+){2} \| \d+\.\d\d× \|$", output, re.MULTILINE)
    assert len(re.findall(r"^\| .* KV chunks.*/s\)(?: \| [\d,]+){3} \| \d+\.\d\d×", output, re.MULTILINE)) == 3
    assert "and 1 request(s)" in output
    assert list(tmp_path.iterdir()) == []
