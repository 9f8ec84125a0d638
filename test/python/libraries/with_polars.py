import fsspec
import polars as pl
from sample import BUCKET, COLUMNS

fs = fsspec.filesystem("crowfly")

with fs.open(f"{BUCKET}/a.parquet", "wb") as file:
    pl.DataFrame(COLUMNS).write_parquet(file)
with fs.open(f"{BUCKET}/a.parquet") as file:
    assert pl.read_parquet(file).to_dict(as_series=False) == COLUMNS
