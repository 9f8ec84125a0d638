"""The crowfly command's everyday work."""

import json
import re

import pytest

from harness.command import Command, files_in
from harness.objects import MIB, Bucket, assert_same, checksum, random_bytes

PATHS = pytest.mark.parametrize("path", ["direct", "gateway"])
TREE = {"empty": b"", "a b/c+d%20é": b"odd", "deep/er/large": random_bytes(9 * MIB), "-r": b"dash"}


def test_a_file_goes_up_and_down_without_crossing_the_gateway(either_gateway, work):
    bucket, crowfly, data = Bucket(either_gateway), Command(either_gateway, work), random_bytes(20 * MIB + 1)
    (work / "model").write_bytes(data)
    before = either_gateway.payload_bytes()
    assert "direct over NVMe/TCP" in crowfly("cp", "model", bucket.uri())
    (work / "model").unlink()
    [copied] = crowfly.json("cp", bucket.uri("model"), ".")
    assert (copied["path"], copied["transport"], copied["bytes"]) == ("direct", "tcp", len(data))
    assert either_gateway.payload_bytes() == before
    assert_same((work / "model").read_bytes(), data)
    assert_same(bucket.get("model", ChecksumMode="ENABLED"), data)


@PATHS
@pytest.mark.parametrize("size", [0, 5, 8 * MIB, 40 * MIB + 3])
def test_standard_input_and_output(either_gateway, work, path, size):
    bucket, crowfly, data = Bucket(either_gateway), Command(either_gateway, work), random_bytes(size)
    [copied] = crowfly.json("--path", path, "cp", "-", bucket.uri("k"), feed=data)
    assert (copied["path"], copied["bytes"]) == (path, size)
    assert bucket.head("k", ChecksumMode="ENABLED")["ChecksumCRC32C"] == checksum("CRC32C", data)
    output, errors = crowfly.run("cp", bucket.uri("k"), "-", "--path", path, "--json")
    assert_same(output, data)
    assert json.loads(errors)["path"] == path


def test_a_stream_of_another_length_than_stated_is_not_stored(crowfly, bucket):
    assert "1024 bytes" in crowfly.fails("cp", "-", bucket.uri("k"), "--size", "1KiB", feed=b"short")
    assert bucket.keys() == []


@PATHS
def test_cat_joins_objects_and_takes_ranges(crowfly, bucket, path):
    bucket.put("a", b"0123456789")
    assert crowfly("cat", bucket.uri("a"), bucket.uri("a"), "--path", path) == "0123456789" * 2
    assert crowfly("cat", bucket.uri("a"), "--offset", "3", "--length", "2", "--path", path) == "34"
    assert "NoSuchKey" in crowfly.fails("cat", bucket.uri("b"), "--path", path)


def test_destinations_are_named_as_the_aws_cli_names_them(crowfly, bucket, work):
    (work / "file").write_bytes(b"x")
    for destination in (f"s3://{bucket.name}", bucket.uri("folder/"), bucket.uri("renamed")):
        crowfly("cp", "./file", destination, "--content-type", "a/b", "--metadata", "who=me=too")
    crowfly("cp", bucket.uri("folder/file"), bucket.uri("copies/"))
    assert bucket.keys() == ["copies/file", "file", "folder/file", "renamed"]
    head = bucket.head("copies/file")
    assert (head["ContentType"], head["Metadata"]) == ("a/b", {"who": "me=too"})
    for destination in ("new/folder/", "new", "other"):
        crowfly("cp", bucket.uri("folder/file"), destination)
    assert set(files_in(work)) == {"file", "new/folder/file", "new/file", "other"}


@pytest.mark.parametrize("path", ["auto", "direct", "gateway"])
def test_a_tree_goes_up_across_and_down(crowfly, bucket, work, path):
    for name, data in TREE.items():
        (work / "tree" / name).parent.mkdir(parents=True, exist_ok=True)
        (work / "tree" / name).write_bytes(data)
    assert len(crowfly.json("cp", "-r", "tree", bucket.uri("up"), "--path", path)) == len(TREE)
    bucket.put("up/marker/", b"")
    bucket.put("upper", b"not in the folder")
    crowfly("cp", "--recursive", bucket.uri("up"), bucket.uri("across/"))
    assert crowfly("cp", "-rq", bucket.uri("across"), "down", "--path", path) == ""
    assert files_in(work / "down") == TREE
    crowfly("rm", "-r", bucket.uri("up"))
    assert [key for key in bucket.keys() if key.startswith("up")] == ["upper"]


def test_small_files_of_a_tree_share_their_requests(start_gateway, work):
    bucket = Bucket(start_gateway())
    for number in range(200):
        (work / str(number)).write_text(str(number))
    copies = Command(bucket.gateway, work).json("cp", "-r", ".", bucket.uri(), "--content-type", "a/b")
    assert {(copy["action"], copy["path"]) for copy in copies} == {("upload", "direct")} and len(copies) == 200
    assert bucket.gateway.metric("crowfly_gateway_requests_total") < 40
    assert (bucket.get("7"), bucket.head("7")["ContentType"]) == (b"7", "a/b")


def test_buckets_are_made_listed_and_removed(crowfly, work):
    name = f"s3://made-{work.parent.name.replace('_', '-')}"
    crowfly("mb", name)
    assert name[5:] in [entry["bucket"] for entry in crowfly.json("ls")]
    assert crowfly("ls", name) == ""
    for number in range(1005):
        (work / f"{number:04}").touch()
    crowfly("cp", "-r", "-j", "16", ".", f"{name}/a/b")
    assert [entry["key"] for entry in crowfly.json("ls", "-r", name)] == [f"a/b/{n:04}" for n in range(1005)]
    assert crowfly("ls", f"{name}/a/").split() == ["PRE", "b/"]
    assert re.fullmatch(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d +0 0007\n", crowfly("ls", f"{name}/a/b/0007"))
    assert crowfly.json("rm", f"{name}/a/b/0007") == [{"action": "delete", "url": f"{name}/a/b/0007"}]
    assert "no key" in crowfly.fails("ls", f"{name}/a/b/0007")
    assert "BucketNotEmpty" in crowfly.fails("rb", name)
    crowfly("rb", "--force", name)
    error = json.loads(crowfly.fails("ls", name, "--json"))
    assert (error["code"], error["http_status"]) == ("NoSuchBucket", 404)


def test_layout_names_the_blocks_that_hold_the_object(start_cluster, work):
    bucket, targets = start_cluster()
    crowfly, data = Command(bucket.gateway, work), random_bytes(3 * MIB)
    crowfly("cp", "-", bucket.uri("k"), "--size", "3MiB", feed=data)
    [layout] = crowfly.json("layout", bucket.uri("k"))
    assert (layout["size"], layout["layout"]["size"], len(layout["extents"])) == (len(data), len(data), 3)
    table = [line.split() for line in crowfly("layout", bucket.uri("k")).splitlines()[2:]]
    for extent, row in zip(layout["extents"], table, strict=True):
        [target] = [target for target in targets if target.nqn == extent["subsystem"]]
        with target.file.open("rb") as device:
            device.seek(extent["first_block"] * 4096)
            assert_same(device.read(MIB), data[extent["shard"] * MIB :][:MIB])
        assert row[4:7] == [target.nqn, "1", f"{extent['first_block']}-{extent['first_block'] + 255}"]

    [status] = crowfly.json("admin", "status")
    assert (status["objects"], status["payload_bytes"]) == (1, 0)
    text = crowfly("admin", "status")
    assert all(target.url in text for target in targets)


def test_a_terminal_gets_progress_and_no_control_character_of_a_key(crowfly, bucket):
    key = "a\x1b]0;title\x07\r\n\x7f\x9b\u202eb"
    bucket.put(key, random_bytes(5 * MIB))
    assert b"of 5.0 MiB" in crowfly.on_terminal("cp", bucket.uri(key), "out")
    assert crowfly.run("cp", bucket.uri(key), "out")[1] == ""
    for arguments in (["ls", bucket.uri()], ["ls", "--json", bucket.uri()], ["cat", bucket.uri(key + "?")], [key]):
        shown = crowfly.on_terminal(*arguments)
        assert re.fullmatch(rb"[ -~]*title[ -~]*\r\n", shown), shown
    assert crowfly.json("ls", bucket.uri())[0]["key"] == key


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["admin"],
        ["sync"],
        ["cp", "a"],
        ["cp", "a", "b"],
        ["cp", ".", "s3://b/k"],
        ["cp", "-", "s3://b/"],
        ["cp", "s3://b/folder/", "."],
        ["cp", "-r", "s3://b/a", "s3://b/a/inner"],
        ["cp", "-r", "s3://b/a", "-"],
        ["cp", "a", "s3://b/k", "--path", "fast"],
        ["cp", "a", "s3://b/k", "--metadata", "no-value"],
        ["cat", "s3://b/k", "--offset=-1"],
        ["rm", "s3://b"],
        ["rm", "-r", "s3:///"],
        ["rb", "--force", "s3://b/k"],
        ["bench", "get", "s3://b", "--duration", "0"],
        ["bench", "get", "s3://b", "--size", "1TiB"],
    ],
    ids=" ".join,
)
def test_bad_usage_is_status_2(crowfly, arguments):
    assert "--help" in crowfly.fails(*arguments, status=2)


def test_a_bad_value_names_its_option(crowfly):
    assert "--path: fast" in crowfly.fails("ls", "--path", "fast", status=2)


def test_help_needs_no_configuration(gateway, work):
    crowfly = Command(gateway, work, AWS_ENDPOINT_URL="", AWS_ACCESS_KEY_ID="")
    for command in ([], ["cp"], ["rm"], ["bench"], ["admin", "status"]):
        assert "--endpoint-url" in crowfly(*command, "--help")
    assert "AWS_ENDPOINT_URL" in crowfly.fails("ls")
    assert "AWS_ACCESS_KEY_ID" in crowfly.fails("ls", "--endpoint-url", gateway.url)


def test_a_profile_is_enough(gateway, bucket, work):
    (work / "config").write_text(
        f"[profile lab]\nendpoint_url = {gateway.url}\nregion = eu-west-1\n"
        f"aws_access_key_id = {gateway.access_key}\naws_secret_access_key = {gateway.secret_key}\n"
    )
    crowfly = Command(gateway, work, AWS_CONFIG_FILE="config", AWS_ENDPOINT_URL="", AWS_SECRET_ACCESS_KEY="wrong")
    assert bucket.name in crowfly("ls", "--profile", "lab")
    assert "SignatureDoesNotMatch" in crowfly.fails("ls", "--endpoint-url", gateway.url)


@pytest.mark.parametrize(
    ("work_name", "path", "figure"),
    [("get", "direct", "bytes"), ("get", "gateway", "bytes"), ("put", "direct", "bytes"), ("list", "gateway", "keys")],
)
def test_bench_reports_what_it_did_and_deletes_only_its_own(crowfly, bucket, work_name, path, figure):
    bucket.put("crowfly-bench-mine", b"x")
    flags = ["--size", "4KiB", "--objects", "3", "--concurrency", "2", "--duration", "100ms", "--path", path]
    [result] = crowfly.json("bench", work_name, bucket.uri(), *flags)
    assert result["path"] == path
    assert result[figure] == result["operations"] * (3 if figure == "keys" else 4096) > 0
    assert result[f"{figure}_per_second"] == pytest.approx(result[figure] / result["seconds"])
    assert 0 < result["latency_ms"]["p50"] <= result["latency_ms"]["p99"] <= result["latency_ms"]["max"]
    assert "operations/s" in crowfly("bench", "get", bucket.uri(), "--existing", "-d", "10ms")
    assert bucket.keys() == ["crowfly-bench-mine"]
