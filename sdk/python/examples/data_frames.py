"""pandas on crowfly:// URLs. Usage: data_frames.py BUCKET"""

import sys

import pandas as pd
from crowfly.fsspec import CrowflyFileSystem

bucket = sys.argv[1]
runs = pd.DataFrame({"model": ["small", "small", "large"], "loss": [2.5, 2.0, 1.5]})
runs.to_parquet(f"crowfly://{bucket}/runs", partition_cols=["model"])
print(pd.read_parquet(f"crowfly://{bucket}/runs", filters=[("model", "=", "small")])["loss"].min())

fs = CrowflyFileSystem()
with fs.transaction:
    fs.write_text(f"{bucket}/notes/best.txt", "large")
print(fs.cat(f"{bucket}/notes/*.txt"))
