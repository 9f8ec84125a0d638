"""What a proxy needs to write the body of an S3 client's PUT: check-put, and a commit with an MD5."""

import hashlib

from harness.direct import DirectClient
from harness.objects import Bucket, b64, random_bytes
from harness.tenants import call, new_key, set_policy, statement

FROM_A_BROWSER = {"StringEquals": {"aws:UserAgent": "browser"}}


def check(server, put):
    return call(server, "check-put", target=f"{put.path}?{put.query_string()}", headers=put.headers)


def commit_with_md5(bucket, key, data, headers, **part):
    direct = DirectClient(bucket)
    message = direct.reserve(key, len(data), **part).write(data)
    return direct.call("commit", **message, headers=headers, md5=b64(hashlib.md5(data).digest())).json()["etag"]


def test_a_commit_with_an_md5_gets_the_etag_of_a_put(bucket):
    data = random_bytes(5000)
    etag = bucket.put_object(Key="plain", Body=data)["ETag"]
    assert commit_with_md5(bucket, "key", data, {}) == etag == bucket.head_object(Key="key")["ETag"]
    upload = bucket.create_multipart_upload(Key="key")["UploadId"]
    assert commit_with_md5(bucket, "key", data, {}, upload_id=upload, part_number=1) == etag

    direct = DirectClient(bucket)
    message = direct.reserve("key", 4).write(b"data")
    assert direct.call("commit", **message, md5=b64(b"short")).error == (400, "MalformedJSON")


def test_a_checked_put_is_described_and_stores_nothing(bucket):
    gateway = bucket.gateway
    upload = bucket.create_multipart_upload(Key="a b", ChecksumAlgorithm="SHA1")["UploadId"]
    query = {"uploadId": upload, "partNumber": 7}
    found = check(gateway, gateway.signed("PUT", f"/{bucket.name}/a b", query=query, body=b"data")).json()
    assert (found["bucket"], found["key"], found["upload_id"], found["part_number"]) == (bucket.name, "a b", upload, 7)
    assert found["checksum_algorithm"] == "SHA1"
    assert "Parts" not in bucket.list_parts(Key="a b", UploadId=upload)

    headers = {"x-amz-meta-a": "1", "x-amz-unheard-of": "2"}
    found = check(gateway, gateway.signed("PUT", f"/{bucket.name}/key", headers=headers)).json()
    assert found["headers"].keys() & {*headers, "authorization"} == {"x-amz-meta-a"}
    assert bucket.request("HEAD", "key").status == 404


def test_a_checked_put_is_refused_as_it_would_be(gateway):
    owner = new_key(gateway, direct="write")
    bucket = Bucket(owner)
    bucket.put("key", b"data")
    set_policy(bucket, statement("Deny", "PutObject", f"{bucket.name}/*", "*", Condition=FROM_A_BROWSER))
    path = f"/{bucket.name}/key"
    for headers in ({"if-none-match": "*"}, {"content-md5": "?"}, {"user-agent": "browser"}, {"content-length": None}):
        put = owner.signed("PUT", path, headers=headers)
        assert check(owner, put).error == owner.send(put).error != (200, None)
    forged = owner.signed("PUT", path)
    forged.path += "2"
    assert check(owner, forged).error == (403, "SignatureDoesNotMatch")
    assert check(owner, new_key(gateway, owner.tenant).signed("PUT", path)).error == (403, "AccessDenied")
    for other in (owner.signed("PUT", path, query={"tagging": ""}), owner.signed("PUT", f"/{bucket.name}")):
        assert check(owner, other).error == (400, "InvalidRequest")
