import re

from test_bench_script import FIGURE, bench


def test_each_load_gets_its_figures(tmp_path):
    flags = ["--rows=postgresql", "--servers=crowfly", "--trials=1", "--duration=1", "--objects=100"]
    output = bench(tmp_path, *flags)
    assert len(re.findall(rf"^\| .*/s\)( \| {FIGURE}){{2}} .* [\d,]+\.\d \|$", output, re.MULTILINE)) == 10, output
    assert re.search(r"^A model, not a measurement: .* serves \d+ such nodes", output, re.MULTILINE)
