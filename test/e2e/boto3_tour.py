"""boto3_tour.py NEW_BUCKET OTHER_BUCKET: the main flows, for whichever boto3 the interpreter has."""

import io
import os
import sys

import boto3

s3 = boto3.resource("s3", endpoint_url=os.environ["AWS_ENDPOINT_URL"])
bucket = s3.create_bucket(Bucket=sys.argv[1])
large = bytes(range(251)) * 70_000

bucket.put_object(Key="dir/a b+é", Body=b"small", Metadata={"a": "1"})
small = bucket.Object("dir/a b+é")
assert (small.get(Range="bytes=1-3")["Body"].read(), small.metadata) == (b"mal", {"a": "1"})

bucket.upload_fileobj(io.BytesIO(large), "large")
downloaded = io.BytesIO()
bucket.download_fileobj("large", downloaded)
assert downloaded.getvalue() == large
s3.Bucket(sys.argv[2]).copy({"Bucket": bucket.name, "Key": "large"}, "copy")

assert [(entry.key, entry.size) for entry in bucket.objects.page_size(1)] == [("dir/a b+é", 5), ("large", len(large))]
bucket.objects.delete()
bucket.delete()
assert bucket.name not in [other.name for other in s3.buckets.all()]
