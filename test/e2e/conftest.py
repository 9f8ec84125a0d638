import pytest

pytest.register_assert_rewrite("harness")

from harness.catalogs import ON_POSTGRES  # noqa: E402
from harness.fixtures import *  # noqa: E402, F403
from harness.pool import Pool  # noqa: E402
from harness.target import target_flags  # noqa: E402


@pytest.fixture
def start_pool(start_gateway, start_target, work):
    """start_pool("aabb", "--redundancy", "copies:2") gives a Pool with two JBOFs of two devices."""

    def start(jbofs, *flags, size="128MiB", lease="1s"):
        targets = [start_target(size=size, jbof=jbof) for jbof in jbofs]
        return Pool(start_gateway(*target_flags(targets), "--lease", lease, *flags), targets, work)

    return start


def pytest_collection_modifyitems(config, items):
    if ON_POSTGRES:
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("sqlite_only")])
        items[:] = [item for item in items if not item.get_closest_marker("sqlite_only")]
