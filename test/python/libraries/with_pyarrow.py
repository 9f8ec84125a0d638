import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
from sample import BUCKET, COLUMNS

fs = fsspec.filesystem("crowfly")

pq.write_table(pa.table(COLUMNS), f"{BUCKET}/a.parquet", filesystem=fs)
assert pq.read_table(f"{BUCKET}/a.parquet", filesystem=fs).to_pydict() == COLUMNS
