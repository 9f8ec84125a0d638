import crowfly
import dask.dataframe as dd
from sample import BUCKET, COLUMNS

crowfly.install()

dd.from_dict(COLUMNS, npartitions=2).to_parquet(f"s3://{BUCKET}/set")
assert dd.read_parquet(f"s3://{BUCKET}/set").compute().to_dict("list") == COLUMNS
assert dd.read_parquet(f"crowfly://{BUCKET}/set").compute().to_dict("list") == COLUMNS
