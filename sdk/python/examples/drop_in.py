"""boto3 code with one line changed. Usage: drop_in.py BUCKET"""

import sys
import tempfile
from pathlib import Path

import crowfly

bucket = sys.argv[1]
s3 = crowfly.client("s3")  # was boto3.client("s3")

s3.put_object(Bucket=bucket, Key="weights.bin", Body=bytes(4 << 20), Metadata={"step": "1000"})
response = s3.get_object(Bucket=bucket, Key="weights.bin", Range="bytes=-1024")
print(f"step {response['Metadata']['step']}: read {len(response['Body'].read())} bytes")

with tempfile.TemporaryDirectory() as folder:
    s3.download_file(bucket, "weights.bin", Path(folder) / "weights.bin")
    s3.upload_file(Path(folder) / "weights.bin", bucket, "copy.bin")

try:
    s3.get_object(Bucket=bucket, Key="absent")
except s3.exceptions.NoSuchKey as error:
    print(error)

print(s3.stats()["fallbacks"] or "no fallback")
