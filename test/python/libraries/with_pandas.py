import crowfly
from sample import BUCKET, COLUMNS

crowfly.install()

import pandas as pd  # noqa: E402

frame, top = pd.DataFrame(COLUMNS), f"s3://{BUCKET}"
frame.to_csv(f"{top}/a.csv", index=False)
assert pd.read_csv(f"{top}/a.csv").equals(frame)
frame.to_parquet(f"{top}/a b.parquet")
assert pd.read_parquet(f"{top}/a b.parquet").equals(frame)
assert pd.read_parquet(f"{top}/a b.parquet", storage_options={"anon": False}).equals(frame)
frame.assign(odd=frame["id"] % 2).to_parquet(f"{top}/set", partition_cols=["odd"])
assert list(pd.read_parquet(f"{top}/set/", filters=[("odd", "=", 1)])["text"]) == COLUMNS["text"][1::2]
frame.to_parquet(f"{top}/a%20c.parquet")  # pyarrow decodes escapes, where it can.
assert pd.read_parquet(f"{top}/a c.parquet").equals(frame)
frame.to_parquet(f"{top}/100%.parquet")
assert pd.read_parquet(f"{top}/100%25.parquet").equals(frame)
frame.to_orc(f"{top}/a.orc")
assert pd.read_orc(f"{top}/a.orc").equals(frame)
