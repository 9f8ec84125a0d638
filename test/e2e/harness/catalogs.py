"""With CROWFLY_TEST_CATALOG=postgresql, each Gateway's data folder has a database for its catalog."""

import os
from functools import cache

from postgres import Postgres

ON_POSTGRES = os.environ.get("CROWFLY_TEST_CATALOG") == "postgresql"


@cache
def server():
    """No test cuts its power, and without syncs a new database takes a moment."""
    return Postgres("fsync=off", "max_connections=200").start()


@cache
def database_of(data_folder):
    return server().new_database()


def close():
    if server.cache_info().currsize:
        server().close()
