"""Runs each row of the manual's table of libraries, as the program in libraries/ that has the row's name."""

import re
import sys
from pathlib import Path

import pytest

from harness.clients import PYPI
from harness.objects import MIB
from harness.process import ROOT

PROGRAMS = Path(__file__).with_name("libraries")
TABLE = (ROOT / "docs/using/python.md").read_text().partition("| library | the line |")[2].partition("\n\n")[0]
CELLS = [row.split("|")[1:] for row in TABLE.splitlines()[2:]]
ROWS = {name.split()[-1].lower(): (line.strip(" `"), notes) for name, line, notes, _ in CELLS}
# Files of metadata are under 1 MiB, so they are written with plain PUTs.
MOST_METADATA_BYTES = 16 << 10


def test_the_rows_and_the_programs_are_the_same_libraries():
    assert sorted(f"with_{library}.py" for library in ROWS) == sorted(file.name for file in PROGRAMS.glob("with_*"))


@pytest.mark.parametrize("library", ROWS)
def test_the_line_makes_the_library_go_direct(run_program, gateway, bucket, library):
    (line, notes), program = ROWS[library], PROGRAMS / f"with_{library}.py"
    assert line in program.read_text().splitlines()
    assert all(command in program.read_text() for command in re.findall(r"`(python .*?)`", notes))
    before = gateway.payload_bytes()
    # This suite's own Python has datasets, and no s3fs.
    run_program(gateway, program, bucket.name, python=sys.executable if library == "datasets" else PYPI / "python")
    assert gateway.payload_bytes() - before < MOST_METADATA_BYTES
    assert sum(each["Size"] for each in bucket.list_objects_v2()["Contents"]) > 2 * MIB
