"""A stopped gateway's catalog.db, through a plain SQLite, which knows nothing of its pages' checksums."""

import sqlite3
from contextlib import closing

from awscrt.checksums import crc32c

PAGE, TRAILER = 4096, 12


def ask(file, statement):
    with closing(sqlite3.connect(file)) as catalog, catalog:
        assert catalog.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        rows = catalog.execute(statement).fetchall()
    if not statement.startswith("SELECT"):
        write_checksums(file)
    return rows


def write_checksums(file):
    content = bytearray(file.read_bytes())
    if content[20] != TRAILER:
        return
    for end in range(PAGE - TRAILER, len(content), PAGE):
        content[end : end + 4] = crc32c(content[end + TRAILER - PAGE : end]).to_bytes(4, "little")
    file.write_bytes(content)
