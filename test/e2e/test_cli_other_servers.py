"""The crowfly command against a server that is not Crowfly, and may misbehave."""

import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harness.command import Command, files_in
from harness.objects import ALGORITHMS, MIB, checksum, random_bytes
from harness.process import clean_environment

DATA = random_bytes(2 * MIB)


def reply(body=b"", status=200, **headers):
    fields = {"content_length": len(body), "etag": '"v"', "connection": "close"} | headers
    head = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in fields.items() if value is not None)
    return f"HTTP/1.1 {status} X\r\n{head}\r\n".encode() + body


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers["content-length"] or 0))
        if self.path.startswith("/_crowfly/"):
            raw = reply(b"<Error><Code>InvalidBucketName</Code></Error>", 400)
        else:
            self.server.seen.append((self.headers, body))
            raw = self.server.replies.pop(0) if len(self.server.replies) > 1 else self.server.replies[0]
        with suppress(ConnectionError):
            self.wfile.write(raw)

    do_GET = do_HEAD = do_PUT = answer


class Mock(ThreadingHTTPServer):
    """Sends its replies as they are, the last one over and over."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder, self.replies, self.seen = folder, [], []

    def client_environment(self):
        keys = {"AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "s", "AWS_SESSION_TOKEN": "token"}
        return clean_environment(self.folder) | keys | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.server_port}"}


@pytest.fixture
def mock(tmp_path):
    with Mock(tmp_path) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        server.shutdown()


@pytest.fixture
def crowfly(mock, work):
    return Command(mock, work)


def test_it_falls_back_and_says_why_unless_told_to_go_direct(crowfly, mock):
    mock.replies = [reply()]
    output, errors = crowfly.run("cp", "-", "s3://b/k", feed=DATA)
    assert b"through the gateway" in output
    assert errors.count("not_crowfly") == 1
    [(headers, body)] = mock.seen
    assert (body == DATA, headers["x-amz-checksum-crc32c"]) == (True, checksum("CRC32C", DATA))
    assert headers["x-amz-security-token"] == "token"
    for arguments in (["cp", "s3://b/k", ".", "--path", "direct"], ["layout", "s3://b/k"], ["admin", "status"]):
        assert "does not answer as a Crowfly gateway" in crowfly.fails(*arguments)
    assert len(mock.seen) == 1


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_download_is_checked_against_any_checksum_that_the_server_gives(crowfly, mock, work, algorithm):
    stated = {f"x_amz_checksum_{algorithm}": checksum(algorithm, DATA)}
    mock.replies = [reply(DATA, **stated), reply(DATA[::-1], **stated)]
    crowfly("cp", "s3://b/k", "good")
    assert algorithm in crowfly.fails("cp", "s3://b/k", "bad")
    assert files_in(work) == {"good": DATA}


@pytest.mark.parametrize(
    "replies",
    [
        [reply(b"2\r\nab\r\n3;x\r\ncde\r\n0\r\n\r\n", content_length=None, transfer_encoding="chunked")],
        [reply(b"abcde", content_length=None)],
        [b"HTTP/1.1 103 Early Hints\r\n\r\n" + reply(b"abcde")],
        [b"", reply(status=503), reply(b"abcde")],
        [reply(b"ab", content_length=5), reply(b"cde", 206, content_range="bytes 2-4/5")],
    ],
    ids=["chunked", "until closed", "interim reply", "passing failures", "resumed"],
)
def test_every_form_of_reply_gives_the_same_bytes(crowfly, mock, replies):
    mock.replies = list(replies)
    assert crowfly("cat", "s3://b/k") == "abcde"


@pytest.mark.parametrize(
    ("raw", "cause"),
    [
        (b"SSH-2.0-other\r\n\r\n", "not valid HTTP"),
        (reply(x_long="a" * 100_000), "not valid HTTP"),
        (reply(b"ab", content_length=5), "ignored the range"),
        (reply(status=301, location="/elsewhere"), "301"),
        (reply(b"x" * 33 * MIB, 403), "longer than 32 MiB"),
    ],
    ids=["not HTTP", "long head", "always cut short", "redirect", "long error"],
)
def test_a_bad_reply_fails_the_download(crowfly, mock, work, raw, cause):
    mock.replies = [raw]
    assert cause in crowfly.fails("cp", "s3://b/k", ".")
    assert files_in(work) == {}


@pytest.mark.parametrize(
    ("source", "asked"),
    [
        ({}, None),
        ({"x_amz_server_side_encryption": "aws:kms"}, "AES256"),
        ({"x_amz_server_side_encryption": "AES256", "server": "AmazonS3"}, None),
    ],
    ids=["plain", "encrypted", "a server that always encrypts"],
)
def test_a_copy_asks_for_encryption_if_its_source_has_it(crowfly, mock, source, asked):
    mock.replies = [reply(**source), reply(b"<CopyObjectResult><ETag>e</ETag></CopyObjectResult>")]
    crowfly("cp", "s3://b/from", "s3://b/to")
    headers, _ = mock.seen[-1]
    assert (headers["x-amz-copy-source"], headers["x-amz-server-side-encryption"]) == ("/b/from", asked)


def test_a_listing_must_be_of_what_was_asked_for(crowfly, mock):
    mock.replies = [reply(b"<ListBucketResult><Contents><Key>other</Key><Size>1</Size></Contents></ListBucketResult>")]
    assert "does not start with p/" in crowfly.fails("rm", "-r", "s3://b/p")
    mock.replies = [reply(b"<html>Welcome</html>")]
    assert "an S3 server?" in crowfly.fails("ls")


def test_a_failed_request_fails_bench_though_its_retry_succeeds(crowfly, mock):
    page = reply(b"<ListBucketResult><Contents><Key>k</Key><Size>1</Size></Contents></ListBucketResult>")
    mock.replies = [page, page, reply(status=503), page]
    assert "no figure" in crowfly.fails("bench", "list", "s3://b", "--existing", "--duration", "10ms")
