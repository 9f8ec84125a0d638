import crowfly
import fsspec
import numpy as np
import xarray as xr
from sample import BUCKET, DATA

crowfly.install()

data = xr.Dataset({"reading": ("time", np.frombuffer(DATA, "u1"))})
for store in (f"s3://{BUCKET}/a", fsspec.get_mapper(f"crowfly://{BUCKET}/b")):
    data.to_zarr(store, mode="w", encoding={"reading": {"chunks": len(DATA)}})
    assert xr.open_zarr(store, chunks=None).equals(data)
