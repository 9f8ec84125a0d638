import crowfly
import fsspec
from sample import BUCKET, DATA

crowfly.install()

with fsspec.open(f"s3://{BUCKET}/a", "wb") as file:
    file.write(DATA)
assert fsspec.filesystem("s3a").cat(f"{BUCKET}/a") == DATA
