"""With CROWFLY_TEST_CATALOG=postgresql, each Gateway's data folder has a database for its catalog."""

import os
import subprocess
from functools import cache

from postgres import Postgres, program

ON_POSTGRES = os.environ.get("CROWFLY_TEST_CATALOG") == "postgresql"

databases = {}


@cache
def server():
    """No test cuts its power, and without syncs a new database takes a moment."""
    return Postgres("fsync=off", "max_connections=200").start()


def database_of(data_folder):
    if data_folder not in databases:
        databases[data_folder] = server().new_database()
    return databases[data_folder]


def dump(data_folder, file):
    subprocess.run([program("pg_dump"), "-Fc", "-f", file, server().url(database_of(data_folder))], check=True)


def load(data_folder, file):
    subprocess.run([program("pg_restore"), "-O", "-1", "-d", server().url(database_of(data_folder)), file], check=True)


def lose(data_folder):
    databases.pop(data_folder, None)


def close():
    if server.cache_info().currsize:
        server().close()
