import duckdb
import fsspec
from sample import BUCKET

duckdb.register_filesystem(fsspec.filesystem("crowfly"))

duckdb.sql("SET autoinstall_known_extensions = false")
rows = "SELECT range AS id, sha256(range::TEXT) AS text FROM range(100000)"
duckdb.sql(f"COPY ({rows}) TO 'crowfly://{BUCKET}/set/a.parquet'")
stored = f"SELECT * FROM 'crowfly://{BUCKET}/set/*.parquet'"
assert duckdb.sql(f"SELECT count(*) FROM ({stored} INTERSECT {rows})").fetchall() == [(100000,)]
