"""The calls that boto3 lacks. Usage: beyond_boto3.py BUCKET"""

import sys

import crowfly

bucket = sys.argv[1]
s3 = crowfly.client("s3")

keys = [f"shards/{number}" for number in range(3)]
for key in keys:
    with s3.open_writer(Bucket=bucket, Key=key, ContentType="application/octet-stream") as writer:
        writer.write(b"head")
        writer.write(bytes(2 << 20))
        writer.write(b"tail")

buffer = bytearray(4 << 20)  # Or an array, or a tensor.
size = s3.get_into(Bucket=bucket, Key=keys[0], Buffer=buffer)
print(s3.get_ranges(Bucket=bucket, Key=keys[0], Ranges=[(0, 4), (size - 4, 4)]))
print([len(body) for body in s3.get_many(Bucket=bucket, Keys=keys)])

with s3.open_reader(Bucket=bucket, Key=keys[0]) as reader:
    reader.seek(-4, 2)
    print(reader.read())

print(s3.stats()["fallbacks"] or "no fallback")
