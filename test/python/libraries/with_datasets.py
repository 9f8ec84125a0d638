import crowfly
import datasets
from sample import BUCKET, COLUMNS

crowfly.install()

# The hub stays offline. This switch would refuse any URL.
datasets.config.HF_HUB_OFFLINE = datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False
datasets.Dataset.from_dict(COLUMNS).to_parquet(f"s3://{BUCKET}/train-0.parquet")
assert datasets.load_dataset("parquet", data_files=f"s3://{BUCKET}/train-*", split="train").to_dict() == COLUMNS
