"""with_polars.py BUCKET: writes Parquet and CSV files, and scans them by pattern."""

import random
import sys

import polars as pl

top = f"s3://{sys.argv[1]}/a set"
chance = random.Random(0)
frame = pl.DataFrame({"id": range(2000), "text": [chance.randbytes(1000).hex() for _ in range(2000)]})

frame[:1000].write_parquet(f"{top}/half=1/data.parquet")
frame[1000:].lazy().sink_parquet(f"{top}/half=2/data.parquet")
assert pl.read_parquet(f"{top}/*/*.parquet").equals(frame)
second = pl.scan_parquet(f"{top}/", hive_partitioning=True).filter(half=2).select("id")
assert second.collect().equals(frame[1000:].select("id"))
frame.write_csv(f"{top}.csv")
assert pl.scan_csv(f"{top}.csv").collect().equals(frame)
