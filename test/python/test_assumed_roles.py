"""Keys from the gateway's AssumeRole work on the direct path, and are refreshed there."""

import textwrap

from comparing import crossing

from harness.objects import MIB, assert_same, random_bytes

DATA = random_bytes(2 * MIB)
# botocore refreshes keys that have under 15 minutes left, so it replaces these whenever they are used.
PROGRAM = """
    import json, os, pickle, sys
    import boto3, crowfly, fsspec, s3fs

    bucket, role = sys.argv[1], "arn:aws:iam::000000000000:role/job"
    os.mkdir(".aws")
    with open(".aws/config", "w") as config:
        print("[profile job]", f"role_arn = {role}", "credential_source = Environment", sep="\\n", file=config)
        print("duration_seconds = 900", file=config)
    crowfly.install(path="direct")

    session = boto3.Session(profile_name="job")
    s3 = session.client("s3")
    body = s3.get_object(Bucket=bucket, Key="given")["Body"]
    first, data = session.get_credentials().token, body.read(5)
    assert first and session.get_credentials().token != first
    s3.put_object(Bucket=bucket, Key="boto3", Body=(data := data + body.read()))
    pickle.loads(pickle.dumps(s3)).put_object(Bucket=bucket, Key="pickled", Body=data)
    fs = s3fs.S3FileSystem(profile="job")
    fs.pipe(f"{bucket}/s3fs", fs.cat(f"{bucket}/given"))

    crowfly.install()
    reading = {"Effect": "Allow", "Action": "s3:GetObject", "Resource": "*"}
    policy = json.dumps({"Version": "2012-10-17", "Statement": [reading]})
    keys = boto3.client("sts").assume_role(RoleArn=role, RoleSessionName="reader", Policy=policy)["Credentials"]
    options = {"key": keys["AccessKeyId"], "secret": keys["SecretAccessKey"], "token": keys["SessionToken"]}
    for protocol in ("s3", "crowfly"):
        narrow = fsspec.filesystem(protocol, **options)
        assert narrow.cat_file(f"{bucket}/given") == data
        try:
            narrow.pipe(f"{bucket}/forbidden", data)
        except PermissionError:
            print("refused")
"""


def test_boto3_s3fs_and_the_file_system_act_as_the_assumed_role(run_program, bucket, tmp_path):
    (tmp_path / "program.py").write_text(textwrap.dedent(PROGRAM))
    bucket.put("given", DATA)
    with crossing(bucket.gateway, 0):
        assert run_program(bucket.gateway, "program.py", bucket.name).split() == ["refused"] * 2
    assert bucket.keys() == ["boto3", "given", "pickled", "s3fs"]
    for key in bucket.keys():
        assert_same(bucket.get(key), DATA)
