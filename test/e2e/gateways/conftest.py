from contextlib import ExitStack

import pytest

from harness.database_relay import DatabaseRelay
from harness.fleet import Fleet
from postgres import Postgres


@pytest.fixture
def start_postgres():
    """start_postgres("fsync=off", primary=other) gives the test a server of its own. Name it before start_fleet."""
    with ExitStack() as servers:

        def start(*settings, **options):
            server = Postgres(*settings, **options)
            servers.callback(server.close)
            return server.start()

        yield start


@pytest.fixture(scope="session")
def postgres():
    """Shared by tests that run one after another: do not stop it."""
    server = Postgres("fsync=off").start()
    yield server
    server.close()


@pytest.fixture
def relay(postgres):
    with DatabaseRelay(postgres) as relay:
        yield relay


@pytest.fixture
def start_fleet(postgres, own, start_target, work):
    """start_fleet(3, "--lease", "2s") gives so many gateways on three JBOFs, and a bucket."""

    def start(count, *flags, url=None, jbofs="abc"):
        targets = [start_target(size="512MiB", jbof=jbof) for jbof in jbofs]
        fleet = Fleet(own, work, url or postgres.url(postgres.new_database()), targets, flags)
        return fleet.start(count) if count else fleet

    return start
