import os

import pytest

pytest.register_assert_rewrite("harness")

from harness.catalogs import ON_POSTGRES  # noqa: E402
from harness.fixtures import *  # noqa: E402, F403
from harness.parts import is_in_part, patterns_of  # noqa: E402
from harness.pool import Pool  # noqa: E402
from harness.target import target_flags  # noqa: E402


@pytest.fixture
def start_pool(start_gateway, start_target, work):
    """start_pool("aabb", "--redundancy", "copies:2") gives a Pool with two JBOFs of two devices."""

    def start(jbofs, *flags, size="128MiB", lease="1s", tls=False):
        targets = [start_target(size=size, jbof=jbof) for jbof in jbofs]
        gateway = start_gateway(*target_flags(targets), "--lease", lease, *flags, tls=tls)
        return Pool(gateway, targets, work, start_target)

    return start


def pytest_addoption(parser):
    parser.addoption("--part", help="run only the tests that this file in test/e2e/parts chooses")


def expected_length(item):
    """A test with servers of its own waits for leases and repairs. One on the shared gateway takes a moment."""
    return (item.path.name == "test_model.py", "own" in item.fixturenames)


def pytest_collection_modifyitems(config, items):
    patterns = patterns_of(config.getoption("part")) if config.getoption("part") else ["*"]

    def is_wanted(item):
        if ON_POSTGRES and item.get_closest_marker("sqlite_only"):
            return False
        if item.get_closest_marker("needs_root") and os.geteuid() != 0 and os.environ.get("CI") != "true":
            return False
        return is_in_part(item.nodeid.partition("[")[0], patterns)

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = sorted(filter(is_wanted, items), key=expected_length, reverse=True)
