"""A renamed test must not drop out of a part unnoticed."""

import re
from pathlib import Path

import pytest

from harness.parts import PARTS, is_in_part, matches, patterns_of

HERE = Path(__file__).parent


@pytest.mark.parametrize("part", sorted(file.name for file in PARTS.iterdir()))
def test_every_line_of_a_part_matches_a_test(part):
    tests = [
        f"{file.relative_to(HERE)}::{function}"
        for file in HERE.rglob("test_*.py")
        for function in re.findall(r"^def (test_\w+)", file.read_text(), re.MULTILINE)
    ]
    assert [line for line in patterns_of(part) if not any(matches(test, line) for test in tests)] == []


def test_the_last_line_that_matches_decides():
    patterns = ["test_a*.py", "!test_ab.py", "test_ab.py::*kept"]
    tests = ["test_a.py::test_x", "test_ab.py::test_x", "test_ab.py::test_kept", "test_b.py::test_kept"]
    assert [is_in_part(test, patterns) for test in tests] == [True, False, True, False]
