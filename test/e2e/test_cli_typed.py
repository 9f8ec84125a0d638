"""Commands, values and files, as people type them."""

import base64
import json

import pytest

from harness.command import Command
from harness.objects import Bucket
from harness.tenants import new_tenant, policy, statement

KEY = b"\xfb\xff\xfe" * 10 + b"\x00\n"  # Its base64 has both signs, and it ends as a line does.
POLICY = policy(statement("Allow", "GetObject")) + "\n"


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["frobnicate", "s3://b"], "unknown command: frobnicate; give one of cp, mv, sync"),
        (["--region", "r", "-q", "snyc", "a", "b"], "unknown command: snyc; did you mean sync?"),
        (["s3", "ls"], "unknown command: s3;"),
        (["admin", "foo"], "unknown admin command: foo; give one of tenant"),
        (["admin", "key", "crate", "--help"], "unknown key command: crate; did you mean create?"),
        (["admin", "postgresql://u:hunter2@h/d"], "unknown admin command: ...;"),
        (["admin"], "give a command: tenant, key"),
    ],
)
def test_an_unknown_command_is_called_that(crowfly, arguments, said):
    assert said in crowfly.fails(*arguments, status=2)


def test_sizes_and_durations_take_fractions_and_several_units(crowfly, gateway):
    name = new_tenant(gateway)
    [tenant] = crowfly.json("admin", "tenant", "set", name, "--quota", "1.5GiB", "--restart-wait", "5min")
    assert tenant["quota_bytes"] == 3 << 29
    first, second = (
        crowfly.json("admin", "key", "create", "--tenant", name, "--expires", life)[0]["expires_ms"]
        for life in ("1.5h", "1d 1h30m")
    )
    assert round((second - first) / 3_600_000) == 24
    assert '--quota: it cannot be "1,5GiB"' in crowfly.fails("admin", "tenant", "set", name, "--quota=1,5GiB", status=2)


def test_every_usual_spelling_of_a_key_is_that_key(tls_gateway, work):
    bucket, crowfly = Bucket(tls_gateway), Command(tls_gateway, work)
    (work / "key").write_bytes(KEY)
    crowfly("cp", "-", bucket.uri("k"), "--sse-c-key-file", "key", feed=b"data")
    for text in (
        f"{KEY.hex()[:60]}\n{KEY.hex()[60:]}\n",  # xxd -p
        f" {KEY.hex(' ').upper()}\n",  # od -An -tx1
        "\ufeff" + KEY.hex() + "\r\n",
        base64.b64encode(KEY).decode().rstrip("="),
        base64.urlsafe_b64encode(KEY).decode() + "\n",
    ):
        (work / "key").write_bytes(text.encode())
        assert crowfly("cat", bucket.uri("k"), "--sse-c-key-file", "key") == "data"
    for saved, cause in [(KEY.hex().encode("utf-16"), "key is in UTF-16"), (b"k" * 32 + b"\n", "key must hold 32")]:
        (work / "key").write_bytes(saved)
        assert cause in crowfly.fails("cat", bucket.uri("k"), "--sse-c-key-file", "key", status=2)


@pytest.mark.parametrize("line", ["k" * 31 + "\n", "k" * 30 + "\r\n"])
def test_a_key_that_includes_its_line_end_reads_but_encrypts_nothing_new(tls_gateway, work, line):
    bucket, crowfly = Bucket(tls_gateway), Command(tls_gateway, work)
    bucket.put("k", b"data", SSECustomerAlgorithm="AES256", SSECustomerKey=line)
    (work / "line").write_bytes(line.encode())
    (work / "key").write_bytes(KEY)
    assert crowfly("cat", bucket.uri("k"), "--sse-c-key-file", "line") == "data"
    crowfly("cp", bucket.uri("k"), "file", "--sse-c-key-file", "line")
    assert "line end" in crowfly.fails("cp", "file", bucket.uri("new"), "--sse-c-key-file", "line", status=2)
    crowfly("cp", bucket.uri("k"), bucket.uri("k"), "--sse-c-source-key-file", "line", "--sse-c-key-file", "key")
    assert crowfly("cat", bucket.uri("k"), "--sse-c-key-file", "key") == "data"


def test_a_policy_file_is_read_as_utf_8_or_its_encoding_is_named(crowfly, gateway, work):
    command = ["admin", "key", "create", "--tenant", new_tenant(gateway), "--policy", "p.json"]
    (work / "p.json").write_bytes(POLICY.replace("\n", "\r\n").encode("utf-8-sig"))
    assert json.loads(crowfly.json(*command)[0]["policy"]) == json.loads(POLICY)
    for encoding in ("utf-16", "utf-16-be", "utf-16-le"):
        (work / "p.json").write_bytes(POLICY.encode(encoding))
        assert "p.json is in UTF-16" in crowfly.fails(*command, status=2)
    (work / "p.json").write_bytes("".encode("utf-8-sig"))
    assert "p.json is empty" in crowfly.fails(*command, status=2)


@pytest.mark.parametrize("end", ["", "source-", "destination-"])
def test_an_empty_profile_is_refused(crowfly, bucket, end):
    server = [f"--{end}endpoint-url", bucket.gateway.url, f"--{end}profile", ""]
    errors = crowfly.fails("sync", bucket.uri("a"), bucket.uri("b"), *server, status=2)
    assert f"--{end}profile: must not be empty" in errors
