"""pandas, pyarrow and Hugging Face datasets on crowfly:// URLs."""

import subprocess
import sys
from pathlib import Path

import datasets
import pandas as pd
import pyarrow as pa
import pyarrow.dataset
import pytest
from file_systems import fs, options, top  # noqa: F401

from harness.objects import random_bytes

# ruff: noqa: F811

# Large enough that its files are written direct too.
ROWS = [
    {"id": number, "part": f"p {number % 2}", "text": "x" + random_bytes(2000, number).hex()} for number in range(800)
]


@pytest.fixture
def all_direct(gateway):
    before = gateway.payload_bytes()
    yield
    assert gateway.payload_bytes() == before


@pytest.fixture
def offline(monkeypatch, tmp_path):
    """Only the hub's own switch is set: that of datasets refuses to download from any URL, ours included."""
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)


def save(frame, url, options):
    if url.endswith(".parquet"):
        frame.to_parquet(url, index=False, storage_options=options)
    elif url.endswith(".jsonl"):
        frame.to_json(url, orient="records", lines=True, storage_options=options)
    else:
        frame.to_csv(url, index=False, storage_options=options)


@pytest.mark.parametrize("name", ["a b+%#?.csv", "table.csv.gz", "table.parquet"])
def test_pandas_writes_and_reads_a_table(bucket, top, options, all_direct, name):
    frame, url = pd.DataFrame(ROWS), f"crowfly://{top}/{name}"
    save(frame, url, options)
    read = pd.read_parquet if name.endswith(".parquet") else pd.read_csv
    pd.testing.assert_frame_equal(read(url, storage_options=options), frame)
    assert bucket.keys() == [name]
    with pytest.raises(FileNotFoundError):
        read(f"{url}.missing", storage_options=options)


@pytest.mark.parametrize("name", ["table.csv", "table.csv.gz"])
def test_a_table_that_pandas_fails_to_finish_is_not_stored(bucket, top, options, name):
    class Unprintable:
        def __str__(self):
            raise KeyError

    with pytest.raises(KeyError):
        save(pd.DataFrame({"a": [1, 2, Unprintable()]}), f"crowfly://{top}/{name}", options)
    assert bucket.keys() == []


def test_pyarrow_writes_filters_and_replaces_partitions(fs, bucket, top, all_direct):
    table = pa.Table.from_pylist(ROWS)
    layout = {"filesystem": fs, "format": "parquet", "partitioning": ["part"], "partitioning_flavor": "hive"}
    pyarrow.dataset.write_dataset(table, f"{top}/set", **layout)
    again = {"basename_template": "new-{i}.parquet", "existing_data_behavior": "delete_matching"}
    pyarrow.dataset.write_dataset(table.filter(pyarrow.dataset.field("part") == "p 1"), f"{top}/set", **layout, **again)
    assert bucket.keys() == ["set/part=p%200/part-0.parquet", "set/part=p%201/new-0.parquet"]
    found = pyarrow.dataset.dataset(f"{top}/set", filesystem=fs, partitioning="hive")
    assert found.to_table(filter=pyarrow.dataset.field("part") == "p 1").sort_by("id").to_pylist() == ROWS[1::2]
    assert found.count_rows() == len(ROWS)


@pytest.mark.parametrize("streaming", [False, True], ids=["downloaded", "streamed"])
@pytest.mark.parametrize(("kind", "ending"), [("parquet", "parquet"), ("csv", "csv.gz"), ("json", "jsonl")])
def test_datasets_loads_files_by_pattern(top, options, offline, all_direct, kind, ending, streaming):
    for number, rows in enumerate([ROWS[:400], ROWS[400:]]):
        save(pd.DataFrame(rows), f"crowfly://{top}/data/train-{number}.{ending}", options)
    files = f"crowfly://{top}/data/train-*.{ending}"
    loaded = datasets.load_dataset(kind, data_files=files, split="train", streaming=streaming, storage_options=options)
    assert list(loaded) == ROWS


def test_datasets_saves_to_disk_and_loads_from_it(top, options, offline):
    splits = {"train": datasets.Dataset.from_list(ROWS), "test": datasets.Dataset.from_list(ROWS[:3])}
    url = f"crowfly://{top}/saved"
    datasets.DatasetDict(splits).save_to_disk(url, num_shards={"train": 2, "test": 1}, storage_options=options)
    loaded = datasets.load_from_disk(url, storage_options=options)
    assert (list(loaded["train"]), list(loaded["test"])) == (ROWS, ROWS[:3])


def test_the_example_runs(gateway, top):
    example = Path(__file__).parents[2] / "sdk/python/examples/data_frames.py"
    variables = gateway.client_environment() | {"PYTHONPATH": ":".join(sys.path)}
    run = subprocess.run([sys.executable, example, top], env=variables, stdout=subprocess.PIPE, text=True, check=True)
    assert run.stdout == f"2.0\n{{'{top}/notes/best.txt': b'large'}}\n"
