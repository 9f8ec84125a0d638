"""with_deltalake.py BUCKET: makes a Delta table, changes it, reads an earlier version, and removes its old files."""

import random
import sys

import pyarrow as pa
from deltalake import DeltaTable, write_deltalake

url = f"s3://{sys.argv[1]}/table"
chance = random.Random(0)
rows = pa.table({"id": range(2000), "odd": [0, 1] * 1000, "reading": [chance.randbytes(1000) for _ in range(2000)]})
# A token with no value is what many programs pass for a key that has none.
options = {"storage_options": {"aws_session_token": ""}}


def read(**version):
    found = DeltaTable(url, **version, **options).to_pyarrow_table(engine="datafusion")
    return sorted(found.to_pylist(), key=lambda row: row["id"])


write_deltalake(url, rows[:1500], partition_by="odd", **options)
write_deltalake(url, rows[1500:], mode="append", **options)
table = DeltaTable(url, **options)
table.delete("id < 10")
assert read(version=1) == rows.to_pylist()
table.optimize.compact()
table.create_checkpoint()
assert table.vacuum(retention_hours=0, enforce_retention_duration=False, dry_run=False)
assert read() == rows[10:].to_pylist()
