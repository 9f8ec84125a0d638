"""That scripts/bench runs. Its figures are no concern of the tests."""

import os
import re
import subprocess

import pytest

from harness.process import BIN, ROOT, clean_environment


def bench(folder, *flags):
    environment = clean_environment(folder) | {"CROWFLY_BIN": str(BIN), "MPLCONFIGDIR": f"{folder}-matplotlib"}
    environment["XDG_CACHE_HOME"] = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    command = [ROOT / "scripts/bench", *flags, f"--folder={folder}"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert list(folder.iterdir()) == []
    return done.stdout


SMALL = [
    "--servers=crowfly",
    "--trials=1",
    "--memory-mib=64",
    "--objects=1",
    "--grow-to=2000",
    "--targets=1",
    "--writers=2",
    "--tenants=3",
    "--keys=300",
    "--model-mib=8",
    "--files=20",
    "--nodes=2",
]
FIGURE = r"[1-9][\d,]*"


@pytest.mark.parametrize(
    ("rows", "seconds", "lines", "charts"),
    [
        (
            "peers",
            1,
            {rf".*s\) \| {FIGURE} ": 12, rf".* \| (iperf3|fio) \| {FIGURE} \| \d+% ": 3},
            ["peers.svg"],
        ),
        (
            "scale-out,gateway-cost,engine-cost,slow-target,storm,growth",
            1,
            {
                rf"1 × target, none( \| {FIGURE} \(\d+%\)){{4}}": 1,
                r"(CPU for a GB|Requests for|A command|A GB).* \| -?\d": 5,
                r"\d [KM]iB( \| \d+\.\d+){3}×": 2,
                r"2 processes.* \| \d+% \| none": 1,
                rf"(GET/s|PUT/s|Keys|The gateway's peak).* \| {FIGURE} \| {FIGURE} ": 4,
            },
            ["scale-out.svg"],
        ),
        (
            "redundancy,restart,memory",
            2,
            {
                rf"ec:4\+2.* \| {FIGURE} \| \d+% of ": 2,
                rf"{FIGURE} objects \| {FIGURE} ": 2,
                rf"(up|down)load, \w+ \| {FIGURE} \| {FIGURE} ": 4,
            },
            [],
        ),
        (
            "shares,encryption,tenants",
            1,
            {
                r"(GET|PUT), (gateway|direct), \d+ MB/s \| \d+\.\d\d ": 4,
                rf"32 MiB( \| {FIGURE}){{3}} ": 1,
                rf"random keys( \| {FIGURE}){{2}} ": 1,
            },
            [],
        ),
        (
            "rebuild,restore",
            1,
            {
                r"Bytes written for each one lost \| 1\.\d\d ": 1,
                rf"(An idle|Direct readers|Objects of|They are).* \| ({FIGURE}|\d\.\d\d) ": 4,
                rf"{FIGURE} \| \d+ \| {FIGURE} \| \d+\.\d ": 1,
            },
            [],
        ),
        ("postgresql", 1, {rf".*/s\)( \| {FIGURE}){{2}} \| -?[\d,]+\.\d \|$": 9}, []),
        (
            "mount,endpoint,crowd",
            1,
            {
                rf"(Sequential|Random|A folder|The same).* \| {FIGURE} ": 5,
                rf"(GET|PUT), \d at once( \| {FIGURE}){{2}} ": 3,
                r"with(out)? peers \| .* \| [1-9]\.\d\d × its size ": 2,
            },
            [],
        ),
    ],
    ids=["peers", "scale", "faults", "tenants", "recovery", "postgresql", "sidecar"],
)
def test_every_row_gets_a_figure_and_nothing_is_left(tmp_path, tmp_path_factory, rows, seconds, lines, charts):
    drawn = tmp_path_factory.mktemp("charts")
    output = bench(tmp_path, *SMALL, f"--rows={rows}", f"--duration={seconds}", f"--charts={drawn}")
    assert {line: len(re.findall(rf"^\| {line}", output, re.MULTILINE)) for line in lines} == lines, output
    assert [chart.name for chart in drawn.iterdir()] == charts
    assert re.search(r"^Background PUTs a second.*: Crowfly [1-9]", output, re.MULTILINE), output


def test_two_builds_are_compared_on_each_catalog_and_each_runs_its_own_programs(tmp_path, tmp_path_factory):
    other = tmp_path_factory.mktemp("other")
    names = ["crowfly", "crowfly-gateway", "crowfly-target"]
    for name in names:
        (other / name).write_text(f'#!/bin/sh\n: >"$0.ran"\nexec "{BIN / name}" "$@"\n')
        (other / name).chmod(0o755)
    output = bench(tmp_path, *SMALL, f"--against={other}", "--rows=small-get", "--duration=1")
    assert re.findall(r"^\| on (\w+) ", output, re.MULTILINE) == ["SQLite", "PostgreSQL"]
    assert len(re.findall(rf"^\| Gateway GET.*( \| {FIGURE}){{2}} \| \d+\.\d\d ", output, re.MULTILINE)) == 2, output
    assert sorted(file.stem for file in other.glob("*.ran")) == names


def test_a_round_of_the_soak_fails_no_request_and_leaves_no_dead_space(tmp_path):
    output = bench(tmp_path, "--soak", "--duration=1")
    assert re.search(r"^\| descriptors( \| [1-9]\d*){5} \|$", output, re.MULTILINE)
