import crowfly
import numpy as np
import zarr
from sample import BUCKET, DATA

crowfly.install()

values = np.frombuffer(DATA, "u1")
layout = {"shape": (6 << 20,), "chunks": (1 << 19,), "shards": (3 << 20,), "dtype": "u1"}
for url in (f"s3://{BUCKET}/a", f"crowfly://{BUCKET}/b"):
    for _ in range(2):
        array = zarr.create_array(url, **layout, overwrite=True)
        assert not array[:9].any()
        array[: len(values)] = values
    array = zarr.open_array(url, mode="r")
    assert (array[5 : 1 << 20] == values[5 : 1 << 20]).all() and not array[len(values) :].any()
    assert array.nchunks_initialized > 0

zarr.create_array(f"crowfly://{BUCKET}/[b]", **layout, overwrite=True)
zarr.open_group(f"crowfly://{BUCKET}", mode="a").create_array("*", **layout, overwrite=True)
assert zarr.open_array(url, mode="r")[:9].any()
