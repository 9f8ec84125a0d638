import fsspec
import webdataset
from sample import BUCKET, DATA

webdataset.gopen_schemes["s3"] = fsspec.filesystem("crowfly").open

for shard in range(2):
    with webdataset.TarWriter(f"s3://{BUCKET}/shard-{shard}.tar") as writer:
        writer.write({"__key__": f"sample{shard}", "bin": DATA[shard:]})
samples = webdataset.WebDataset(f"s3://{BUCKET}/shard-{{0..1}}.tar", shardshuffle=False)
assert [sample["bin"] for sample in samples] == [DATA, DATA[1:]]
