"""Python libraries, each driven by a script in programs/ under the interpreter that has it."""

import json
import math
import struct
import sys
from pathlib import Path

import pytest

from harness.clients import CONDA, PYPI, Client
from harness.command import Command
from harness.objects import MIB, assert_same, random_bytes
from harness.tree import FILES, LARGE, assert_bucket_holds, assert_folder_holds, write_files

PROGRAMS = Path(__file__).with_name("programs")


def assert_the_direct_path_reads(bucket, prefix, folder):
    Command(bucket.gateway, folder.parent)("cp", "--path", "direct", "-r", bucket.uri(prefix), folder)
    assert_folder_holds(folder, FILES)


@pytest.mark.parametrize("kind", ["classic", "crt"])
def test_boto3_moves_a_tree_there_and_back(client, bucket, tree, work, tmp_path, kind):
    sent_by_botocore = int(client(Client, sys.executable)(PROGRAMS / "with_boto3.py", kind, bucket.name, tree, work))
    assert sent_by_botocore == 0 if kind == "crt" else sent_by_botocore > 2 * len(FILES)
    assert_folder_holds(work, FILES)
    assert bucket.head(LARGE, PartNumber=1)["PartsCount"] > 1
    assert_the_direct_path_reads(bucket, "", tmp_path / "direct")


def test_s3fs_uses_a_bucket_as_a_file_system(client, bucket, tree, work, tmp_path):
    client(Client, PYPI / "python")(PROGRAMS / "with_s3fs.py", bucket.name, tree, work)
    assert_folder_holds(work, FILES)
    assert_bucket_holds(bucket, "", {f"moved/{name}": data for name, data in FILES.items()})
    assert_the_direct_path_reads(bucket, "moved/", tmp_path / "direct")


def test_pyarrow_keeps_a_partitioned_data_set(client, bucket, work):
    client(Client, PYPI / "python")(PROGRAMS / "with_pyarrow.py", bucket.name)
    largest = "a data set/city=Z%C3%BCrich/year=2025/part-0.parquet"
    assert len([key for key in bucket.keys() if key.endswith(".parquet")]) == 9
    assert bucket.head(largest, PartNumber=1)["PartsCount"] > 1
    assert_same(
        Command(bucket.gateway, work).run("cat", "--path", "direct", bucket.uri(largest))[0], bucket.get(largest)
    )


# Only HTTP, because rustls refuses a server's certificate that is also its authority's, as the tests' is.
@pytest.mark.parametrize("either_gateway", ["gateway"], indirect=True)
@pytest.mark.parametrize("library", ["deltalake", "obstore", "polars"])
def test_a_library_with_a_client_in_rust_writes_and_reads(client, bucket, library):
    before = bucket.gateway.payload_bytes()
    client(Client, PYPI / "python")(PROGRAMS / f"with_{library}.py", bucket.name, AWS_ALLOW_HTTP="true")
    assert bucket.gateway.payload_bytes() - before > 2 * MIB


def test_duckdb_queries_partitions_that_it_wrote(client, bucket):
    client(Client, PYPI / "python")(PROGRAMS / "with_duckdb.py", bucket.name, AWS_REGION="", AWS_DEFAULT_REGION="")
    assert bucket.keys() == [f"set {number}/part=p%20{part}/data_0.parquet" for number in (0, 1) for part in (0, 1)]


def safetensors(shapes):
    """A file of 16-bit tensors with random bits."""
    header, data = {}, b""
    for name, shape in shapes.items():
        values = random_bytes(2 * math.prod(shape), seed=name)
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [len(data), len(data) + len(values)]}
        data += values
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    return struct.pack("<Q", len(text)) + text + data


@pytest.mark.current_cli
def test_the_model_streamer_loads_shards_written_through_either_path(client, bucket, work, tmp_path):
    model, settings = tmp_path / "model", {"config.json": b'{"layers": 2}'}
    first, second = "model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"
    shards = {
        first: safetensors({"embedding": [9000, 1024], "norm": [1024]}),
        second: safetensors({"bias": [3], "head": [1024, 5000]}),
    }
    write_files(model, shards | settings)
    Command(bucket.gateway, model)("cp", "--path", "direct", first, bucket.uri("org/model+v1/"))
    for name in (second, *settings):
        bucket.gateway.s3.upload_file(model / name, bucket.name, f"org/model+v1/{name}")

    python, arguments = client(Client, CONDA / "python"), [bucket.uri("org/model+v1"), model, work]
    loaded = python(PROGRAMS / "with_model_streamer.py", *arguments, RUNAI_STREAMER_S3_USE_VIRTUAL_ADDRESSING="0")
    assert loaded.split() == ["bias", "embedding", "head", "norm"]
    assert_folder_holds(work, settings)
