from pathlib import Path

import boto3
import crowfly
from sample import BUCKET, DATA

crowfly.install()

boto3.client("s3").put_object(Bucket=BUCKET, Key="a", Body=DATA)
boto3.resource("s3").Object(BUCKET, "a").download_file("a")
assert Path("a").read_bytes() == DATA
