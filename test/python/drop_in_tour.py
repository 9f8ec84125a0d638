"""Each call of the drop-in client, for whichever boto3 the interpreter has. It takes a bucket's name."""

import io
import os
import pickle
import sys
from pathlib import Path

import boto3
import crowfly

data, names = os.urandom(2 << 20), {"Bucket": sys.argv[1], "Key": "k"}
s3 = pickle.loads(pickle.dumps(crowfly.client("s3", endpoint_url=os.environ["AWS_ENDPOINT_URL"])))

s3.put_object(**names, Body=data, Metadata={"a": "b"})
response = s3.get_object(**names, Range="bytes=1-")
assert (response["Metadata"], response["Body"].read(2), response["Body"].read()) == ({"a": "b"}, data[1:3], data[3:])
s3.download_file(**names, Filename="file")
s3.upload_file("file", **names)
s3.upload_fileobj(s3.get_object(**names)["Body"], **names)
target = io.BytesIO()
s3.download_fileobj(**names, Fileobj=target)
assert target.getvalue() == Path("file").read_bytes() == data

upload = names | {"Key": "parts"}
upload["UploadId"] = s3.create_multipart_upload(**upload)["UploadId"]
part = {"PartNumber": 1, "ETag": s3.upload_part(**upload, PartNumber=1, Body=data)["ETag"]}
s3.complete_multipart_upload(**upload, MultipartUpload={"Parts": [part]})
assert s3.stats()["fallbacks"] == {}

crowfly.install(path="direct")
resource = boto3.resource("s3", endpoint_url=os.environ["AWS_ENDPOINT_URL"])
assert resource.Object(*names.values()).get()["Body"].read() == data

sent = []
s3.meta.events.register("before-send.s3.PutObject", lambda request, **_: sent.extend(request.headers))
s3.put_object(**names | {"Key": "small"}, Body=b"small")
assert {"content-md5", "x-amz-checksum-crc32"} & {name.lower() for name in sent}, "a plain PUT lost its digest"
