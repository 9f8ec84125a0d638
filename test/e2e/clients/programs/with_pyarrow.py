"""with_pyarrow.py BUCKET: writes a partitioned Parquet data set, queries it, and replaces one partition."""

import os
import random
import sys

import pyarrow as pa
import pyarrow.dataset as ds
from pyarrow.fs import FileType, S3FileSystem

scheme, address = os.environ["AWS_ENDPOINT_URL"].split("://")
fs = S3FileSystem(endpoint_override=address, scheme=scheme, region=os.environ["AWS_REGION"])
base = f"{sys.argv[1]}/a data set"
chance = random.Random(0)
# The first city has enough rows for an upload of several parts.
cities = ["Zürich"] * 12_000 + ["São Paulo", "a+b", "100%", "a/b"] * 100
table = pa.table(
    {
        "id": range(len(cities)),
        "reading": [chance.randbytes(1000) for _ in cities],
        "city": cities,
        "year": [2025 + (city != "Zürich" and row % 3 == 0) for row, city in enumerate(cities)],
    }
)
partitioning = ds.partitioning(pa.schema([table.field("city"), table.field("year")]), flavor="hive")
where = {"filesystem": fs, "format": "parquet", "partitioning": partitioning}


def read(**query):
    return ds.dataset(base, **where).to_table(**query).sort_by("id")


ds.write_dataset(table, base, max_rows_per_group=2000, **where)
assert read().equals(table)
wanted = (ds.field("city") == "São Paulo") & (ds.field("year") == 2026)
assert read(columns=["id"], filter=wanted).equals(table.filter(wanted).select(["id"]))

kept = table.filter(wanted).slice(0, 3)
ds.write_dataset(kept, base, basename_template="new-{i}.parquet", existing_data_behavior="delete_matching", **where)
assert read().equals(pa.concat_tables([table.filter(~wanted), kept]).sort_by("id"))

fs.create_dir(f"{base}/empty folder")
assert fs.get_file_info(f"{base}/empty folder").type == FileType.Directory
fs.delete_dir(f"{base}/empty folder")
assert fs.get_file_info(f"{base}/empty folder").type == FileType.NotFound
