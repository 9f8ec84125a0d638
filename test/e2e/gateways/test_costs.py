"""What a request makes the database read must not grow with the bucket."""

import pytest

from harness.process import wait_until

ROWS = 30_000
COLUMNS = "bucket, key, row, version, size, etag, modified_at, checksum, parts, upload, attributes, tags, lock"


@pytest.mark.parametrize("is_analysed", [False, True], ids=["planned while empty", "analysed"])
def test_pages_and_lookups_read_few_rows(start_fleet, postgres, is_analysed):
    fleet = start_fleet(1, "--snapshot-every", "0", jbofs="a")
    bucket, database = fleet.bucket, fleet.url.rsplit("/", 1)[1]

    def ask():
        bucket.put("0/new", b"data")
        assert bucket.get("0/new") == b"data"
        bucket.delete_object(Key="0/new")
        for page in ({}, {"Delimiter": "/"}, {"Prefix": "2/"}):
            bucket.list_objects_v2(MaxKeys=5, **page)
            bucket.list_object_versions(MaxKeys=5, **page)
        return bucket.list_object_versions(MaxKeys=5, KeyMarker="1/1", VersionIdMarker="null").get("Versions", [])

    ask()
    for table, row in (("objects", 2 * ROWS), ("history", ROWS)):
        postgres.sql(
            f"ALTER TABLE {table} SET (autovacuum_enabled = false); INSERT INTO {table} ({COLUMNS}) "
            f"SELECT 1, (n % 3 || '/' || n)::bytea, {row} + n, {row} + n, 0, 'etag', 0, '', 0, '', '', '', '' "
            f"FROM generate_series(1, {ROWS}) n; {f'ANALYZE {table}' * is_analysed}",
            database,
        )
    assert len(ask()) == 5

    # A connection reports its counts as it ends.
    fleet.gateways[0].stop()
    wait_until(lambda: not postgres.sql(f"SELECT 1 FROM pg_stat_activity WHERE usename = '{database}'"), "they have")
    counts = "SELECT sum(seq_tup_read + idx_tup_fetch) FROM pg_stat_user_tables WHERE relname IN ('objects', 'history')"
    assert 50 < int(postgres.sql(counts, database)[0][0]) < ROWS / 10
