"""crowfly sync from folders, from Crowfly, and from a server that misbehaves. The clients suite has MinIO."""

import hashlib
import http.server
import os
import threading
from urllib.parse import parse_qs, urlsplit

import pytest

from harness.objects import MIB, Bucket, assert_same, etag_of, multipart_etag_of, random_bytes

FILES = {"empty": b"", "a b/é+%.txt": b"text", "a b/c/large": random_bytes(9 * MIB + 1), "whole": random_bytes(MIB)}


def sync(crowfly, *arguments, **options):
    *copies, summary = crowfly.json("sync", *arguments, **options)
    assert summary["copied"] == len(copies)
    return sorted(copy["destination"].split("/", 3)[3] for copy in copies)


@pytest.fixture
def folder(work):
    for name, data in FILES.items():
        (work / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (work / "in" / name).write_bytes(data)
    return work / "in"


def test_a_folder_goes_by_the_direct_path_and_only_once(crowfly, bucket, folder):
    assert sync(crowfly, "in", bucket.uri("p"), "--dry-run") == sorted(f"p/{name}" for name in FILES)
    assert bucket.keys() == []
    before = bucket.gateway.payload_bytes()
    assert sync(crowfly, "in", bucket.uri("p")) == sorted(f"p/{name}" for name in FILES)
    assert bucket.gateway.payload_bytes() == before
    for name, data in FILES.items():
        assert_same(bucket.get(f"p/{name}"), data)
    assert bucket.head("p/whole")["Metadata"] == {}
    assert crowfly("sync", f"{folder}/", bucket.uri("p/")) == "copied 0, 0 B; 4 up to date; 0 failed\n"


def test_only_files_whose_bytes_changed_are_copied(crowfly, bucket, folder):
    crowfly("cp", "-r", "in", bucket.uri(""))
    assert sync(crowfly, "in", bucket.uri("")) == []
    (folder / "a b/é+%.txt").write_bytes(b"next")
    os.utime(folder / "a b/é+%.txt", (1, 1))  # Older than the copy.
    (folder / "whole").touch()
    assert sync(crowfly, "in", bucket.uri(""), "--overwrite") == ["a b/é+%.txt"]
    (folder / "a b/é+%.txt").write_bytes(b"more")
    os.utime(folder / "a b/é+%.txt", (1, 1))
    assert sync(crowfly, "in", bucket.uri("")) == []
    assert sync(crowfly, "in", bucket.uri(""), "--checksum") == ["a b/é+%.txt"]
    assert bucket.get("a b/é+%.txt") == b"more"


def test_shares_are_apart_and_together_are_everything(crowfly, bucket, work):
    (work / "in").mkdir()
    for n in range(300):
        (work / "in" / str(n)).write_text(str(n))
    shares = [sync(crowfly, "in", bucket.uri(""), "--split", f"{n}/3", "--dry-run") for n in (1, 2, 3)]
    assert sorted(name for share in shares for name in share) == sorted(map(str, range(300)))
    assert all(70 < len(share) < 130 for share in shares)
    assert sync(crowfly, "in", bucket.uri(""), "--split", "2/3") == shares[1] == bucket.keys()
    assert sync(crowfly, "in", bucket.uri("")) == sorted(shares[0] + shares[2])


def test_a_file_that_cannot_be_stored_is_named_and_the_rest_go_on(crowfly, bucket, folder):
    (folder / os.fsdecode(b"latin-\xe9")).write_bytes(b"x")
    os.mkfifo(folder / "pipe")
    output, errors = crowfly.run("sync", "in", bucket.uri(""), status=1)
    assert "latin-" in errors and "UTF-8" in errors and "pipe" in errors and output.endswith(b"; 2 failed\n")
    assert bucket.keys() == sorted(FILES)


def test_between_buckets_metadata_and_tags_are_kept(crowfly, bucket, gateway):
    source = Bucket(gateway)
    source.put("d/key", b"data", Metadata={"a": "b"}, ContentType="text/x", Tagging="x=1%202")
    source.put("d/folder/", b"")
    assert sync(crowfly, source.uri("d"), bucket.uri("")) == ["folder/", "key"]
    assert (bucket.head("key")["Metadata"], bucket.head("key")["ContentType"]) == ({"a": "b"}, "text/x")
    assert bucket.get_object_tagging(Key="key")["TagSet"] == [{"Key": "x", "Value": "1 2"}]


def test_a_rewrite_of_the_same_bytes_is_noticed_however_soon_it_comes(crowfly, bucket, gateway):
    source = Bucket(gateway)
    for details in ({}, {"Metadata": {"a": "b"}}, {"Metadata": {"a": "b"}, "ServerSideEncryption": "AES256"}):
        source.put("key", b"data", **details)
        assert sync(crowfly, source.uri(), bucket.uri()) == ["key"]
        assert {name: bucket.head("key")[name] for name in details} == details
    heads = gateway.metric("crowfly_gateway_requests_total", operation="HeadObject")
    assert sync(crowfly, source.uri(), bucket.uri()) == []
    assert gateway.metric("crowfly_gateway_requests_total", operation="HeadObject") == heads + 1


def test_a_copy_that_lacks_metadata_or_tags_is_made_again(crowfly, bucket, gateway):
    source = Bucket(gateway)
    for key in ("alike", "bare", "untagged"):
        source.put(key, b"data", Metadata={"a": "b"}, Tagging="x=1")
    bucket.put("alike", b"data", Metadata={"a": "b"}, Tagging="x=1")
    bucket.put("bare", b"data")
    assert sync(crowfly, source.uri(""), bucket.uri(""), "--no-tags", "--overwrite") == ["bare", "untagged"]
    assert sync(crowfly, source.uri(""), bucket.uri(""), "--checksum") == ["bare", "untagged"]
    assert sync(crowfly, source.uri(""), bucket.uri(""), "--checksum") == []


def test_an_overlap_is_found_under_another_name_for_the_gateway(crowfly, bucket, gateway):
    keys = {"CROWFLY_SOURCE_ACCESS_KEY_ID": gateway.access_key, "CROWFLY_SOURCE_SECRET_ACCESS_KEY": gateway.secret_key}
    crowfly.environment |= keys
    source = ["--source-endpoint-url", f"http://localhost:{gateway.port}/"]
    assert "overlap" in crowfly.fails("sync", bucket.uri(""), bucket.uri("inner"), *source, status=2)


@pytest.mark.parametrize(
    ("arguments", "status", "named"),
    [
        (["in", "out"], 2, "must start with s3://"),
        (["in", "{}", "--split", "0/2"], 2, "I/N"),
        (["in", "{}", "--split", "3/2"], 2, "I/N"),
        (["in", "{}", "--split", "1/"], 2, "I/N"),
        (["{}", "{}inner"], 2, "overlap"),
        (["s3://other", "{}", "--source-endpoint-url", "http://127.0.0.1:1"], 2, "keys of its own"),
        (["missing", "{}"], 1, "missing is not a folder"),
        (["in", "s3://no-such-bucket"], 1, "NoSuchBucket"),
        (["s3://no-such-bucket", "{}"], 1, "NoSuchBucket"),
    ],
)
def test_a_mistake_is_named(crowfly, bucket, folder, arguments, status, named):
    assert named in crowfly.fails("sync", *(one.format(bucket.uri("")) for one in arguments), status=status)


PARTS = [random_bytes(MIB), random_bytes(3 * MIB), b"end"]
WHOLE = b"".join(PARTS)
# Each key's ETag, and the bytes that the server then gives.
ROTTEN = {
    "cut": (etag_of(b"data"), b"data"),
    "good": (etag_of(b"data"), b"data"),
    "good-parts": (multipart_etag_of(PARTS), WHOLE),
    "opaque": (f'"{hashlib.sha1(b"").hexdigest()}"', b"data"),
    "rotten": (etag_of(b"data"), b"date"),
    "rotten-parts": (multipart_etag_of(PARTS), WHOLE[:-1] + b"x"),
}


class RottenServer(http.server.BaseHTTPRequestHandler):
    def answer(self):
        url = urlsplit(self.path)
        query, key = parse_qs(url.query, keep_blank_values=True), url.path.removeprefix("/old").strip("/")
        status, (etag, body) = 200, ROTTEN.get(key, ("", b""))
        if "Credential=theirs/" not in self.headers["Authorization"]:
            status = 403
        elif not key:
            rows = (f"<Key>{k}</Key><ETag>{tag}</ETag><Size>{len(data)}</Size>" for k, (tag, data) in ROTTEN.items())
            contents = "".join(f"<Contents>{row}</Contents>" for row in rows)
            body = f"<ListBucketResult>{contents}</ListBucketResult>".encode()
        elif "tagging" in query:
            status, body = 501, b"<Error><Code>NotImplemented</Code></Error>"
        elif "partNumber" in query:
            body = PARTS[int(query["partNumber"][0]) - 1]
        self.send_response(status)
        self.send_header("ETag", etag)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return b"" if key == "cut" and not query else body

    def do_HEAD(self):
        self.answer()

    def do_GET(self):
        self.wfile.write(self.answer())


def test_bytes_that_do_not_match_their_etag_are_not_stored(crowfly, bucket):
    crowfly.environment |= {"CROWFLY_SOURCE_ACCESS_KEY_ID": "theirs", "CROWFLY_SOURCE_SECRET_ACCESS_KEY": "secret"}
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), RottenServer) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            source = ["--source-endpoint-url", f"http://127.0.0.1:{server.server_port}"]
            errors = crowfly.fails("sync", "s3://old", bucket.uri(""), *source)
        finally:
            server.shutdown()
    assert bucket.keys() == ["good", "good-parts", "opaque"]
    assert "s3://old/cut" in errors and errors.count("do not match its ETag") == 2 and "ETag of 1 object " in errors
