"""The drop-in client: the core behind the interface of boto3's S3 client."""
