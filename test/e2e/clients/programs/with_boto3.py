"""with_boto3.py classic|crt BUCKET TREE FOLDER: uploads the tree, and downloads it into the folder.

Prints how many requests botocore sent for the transfers. With the CRT it sends none.
"""

import os
import sys
from pathlib import Path

import boto3
import botocore.session
from boto3.s3.transfer import S3Transfer, TransferConfig
from s3transfer import crt

kind, bucket, tree, folder = sys.argv[1], sys.argv[2], Path(sys.argv[3]), Path(sys.argv[4])
# boto3 does not tell the CRT of a client's endpoint_url. Without this variable, transfers would go to AWS.
endpoint = os.environ["AWS_ENDPOINT_URL"]
s3 = boto3.client("s3")


def crt_without_tls():
    """boto3's own CRT client always speaks TLS, so a plain endpoint needs one that is put together here."""
    session = botocore.session.Session()
    keys = crt.BotocoreCRTCredentialsWrapper(session.get_credentials()).to_crt_credentials_provider()
    serializer = crt.BotocoreCRTRequestSerializer(session, {"endpoint_url": endpoint})
    return crt.CRTTransferManager(crt.create_s3_crt_client(s3.meta.region_name, keys, use_ssl=False), serializer)


if kind == "crt" and endpoint.startswith("http:"):
    transfer = S3Transfer(manager=crt_without_tls())
else:
    transfer = S3Transfer(s3, TransferConfig(preferred_transfer_client=kind))

sent = []
for operation in ("PutObject", "UploadPart", "GetObject"):
    s3.meta.events.register(f"before-send.s3.{operation}", lambda request, **_: sent.append(request.url))

with transfer:
    for file in tree.rglob("*"):
        if file.is_file():
            transfer.upload_file(str(file), bucket, str(file.relative_to(tree)))
    for entry in s3.list_objects_v2(Bucket=bucket)["Contents"]:
        file = folder / entry["Key"]
        file.parent.mkdir(parents=True, exist_ok=True)
        transfer.download_file(bucket, entry["Key"], str(file))
print(len(sent))
