"""The files in test/e2e/parts, each of which chooses some of the tests.

A line is a shell pattern for FILE::FUNCTION, or a whole file's name. It takes the tests that it matches or, after a
"!", leaves them out. The last line that matches a test decides.
"""

from fnmatch import fnmatchcase

from harness.process import ROOT

PARTS = ROOT / "test/e2e/parts"


def patterns_of(part):
    return [line for line in (PARTS / part).read_text().splitlines() if line and not line.startswith("#")]


def matches(test, pattern):
    return any(fnmatchcase(name, pattern.removeprefix("!")) for name in (test, test.partition("::")[0]))


def is_in_part(test, patterns):
    return next((not pattern.startswith("!") for pattern in reversed(patterns) if matches(test, pattern)), False)
