import io
import os
import pickle
import re
import subprocess
import sys
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor

import crowfly
import pytest
import torch
from botocore.exceptions import ClientError
from crowfly.torch import IterableDataset, MapDataset, Sample, _agreement
from ranks import run_ranks
from s3torchconnector import S3ClientConfig, S3ReaderConstructor
from torch.utils.data import DataLoader

from harness.objects import MIB, Bucket, random_bytes

KINDS = [MapDataset, IterableDataset]
MANY = 1100


def key_and_body(sample):
    return sample.key, sample.read()


def items_of(dataset):
    return list(DataLoader(dataset, batch_size=None, collate_fn=lambda item: item))


def epoch(dataset, **options):
    return [item for batch in DataLoader(dataset, batch_size=64, collate_fn=list, **options) for item in batch]


def requests_to(gateway):
    return gateway.metric("crowfly_gateway_requests_total")


@pytest.fixture(scope="module")
def corpus(gateway):
    """A bucket with more than a page of objects under train/, and those objects in order."""
    bucket = Bucket(gateway)
    objects = [(f"train/{number:04} é+%.bin", random_bytes(number * 7 % 5000, number)) for number in range(MANY)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda pair: bucket.put(*pair), [*objects, ("test/0", b"other")]))
    return bucket, objects


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("source", ["from_prefix", "from_objects"])
def test_an_epoch_is_in_order_and_takes_a_request_for_each_thousand(gateway, client, corpus, kind, source):
    bucket, objects = corpus
    urls = bucket.uri("train/") if source == "from_prefix" else (bucket.uri(key) for key, _ in objects)
    requests, payload = requests_to(gateway), gateway.payload_bytes()
    assert epoch(getattr(kind, source)(urls, transform=key_and_body, client=client)) == objects
    # A few more find the devices and renew leases.
    assert requests_to(gateway) - requests < 20
    assert gateway.payload_bytes() == payload


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_workers_read_each_object_once_while_the_parent_reads_too(gateway, client, corpus, kind, start):
    bucket, objects = corpus
    is_map = kind is MapDataset
    sharding = {} if is_map else {"enable_sharding": True}
    dataset = kind.from_prefix(bucket.uri("train/"), transform=key_and_body, client=client, **sharding)
    busy = MapDataset.from_prefix(bucket.uri("train/"), transform=key_and_body, client=client)
    requests, payload = requests_to(gateway), gateway.payload_bytes()
    is_reading, is_done = threading.Event(), threading.Event()

    def keep_reading():
        while not is_done.is_set():
            assert busy.__getitems__(range(200)) == objects[:200]
            is_reading.set()
            if start == "spawn":
                return  # Such workers inherit no I/O, and need the CPU to start.

    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(keep_reading)
        try:
            assert is_reading.wait(60)
            batches = iter(
                DataLoader(dataset, 64, is_map or None, collate_fn=list, num_workers=2, multiprocessing_context=start)
            )
        finally:
            is_done.set()
        reading.result()
    assert sorted(item for batch in batches for item in batch) == objects
    assert requests_to(gateway) - requests < 50
    assert gateway.payload_bytes() == payload


def shares_of_a_rank(_, datasets):
    # A spawned worker has only what the data set's pickle tells it.
    return [
        (epoch(dataset), epoch(dataset, num_workers=2, multiprocessing_context="fork"), pickle.dumps(dataset))
        for dataset in datasets
    ]


def test_ranks_and_their_workers_share_the_objects_evenly(client, corpus):
    bucket, objects = corpus
    options = {"transform": key_and_body, "enable_sharding": True, "client": client}
    datasets = [
        IterableDataset.from_prefix(bucket.uri("train/"), **options),
        IterableDataset.from_objects([bucket.uri(key) for key, _ in objects], **options),
    ]
    for rank, shares in enumerate(run_ranks(3, shares_of_a_rank, datasets)):
        for alone, with_workers, pickled in shares:
            assert alone == sorted(with_workers) == epoch(pickle.loads(pickled)) == objects[rank::3]


def outcomes_of_a_rank(rank, client, bucket):
    def is_accepted(**options):
        try:
            return bool(IterableDataset.from_prefix(f"s3://{bucket}/", client=client, shuffle=True, **options))
        except RuntimeError as error:
            assert "but rank 0's has" in str(error)
            return False

    def add(key):
        if rank == 0:
            client.put_object(Bucket=bucket, Key=key, Body=b"")
        torch.distributed.barrier()

    outcomes = [is_accepted(seed=rank)]
    torch.distributed.barrier()
    if rank == 0:
        outcomes.append(is_accepted())
    add("after a data set of one rank's")
    outcomes.append(is_accepted())
    torch.distributed.barrier()

    os.environ["TORCHELASTIC_RESTART_COUNT"] = "1"
    _agreement._made.clear()
    _agreement._PATIENCE_S = 0
    if rank == 0:
        outcomes.append(is_accepted())
    add("between the ranks' listings")
    return outcomes if rank == 0 else [*outcomes, is_accepted()]


def test_ranks_are_stopped_only_if_they_differ_in_their_objects(client, bucket):
    bucket.put("early", b"")
    assert run_ranks(2, outcomes_of_a_rank, client, bucket.name) == [[True] * 4, [True, True, False]]


def test_a_shuffled_data_set_is_shared_out_by_default(client, corpus):
    bucket, objects = corpus
    dataset = IterableDataset.from_prefix(bucket.uri("train/000"), transform=key_and_body, client=client, shuffle=True)
    assert sorted(epoch(dataset, num_workers=2)) == objects[:10]


def test_without_sharding_every_worker_reads_everything(client, corpus):
    bucket, objects = corpus
    dataset = IterableDataset.from_prefix(bucket.uri("train/000"), transform=key_and_body, client=client)
    assert sorted(epoch(dataset, num_workers=2)) == sorted(objects[:10] * 2)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("path", ["client", "plain_client"])
def test_items_are_files_that_know_their_names(request, gateway, bucket, kind, path):
    other = Bucket(gateway)
    objects = [(bucket, "a", b"1\n2\n"), (other, "a", b""), (bucket, "big", random_bytes(9 * MIB)), (other, "z", b"z")]
    for where, key, body in objects:
        where.put(key, body)
    objects.append(objects[0])
    urls = [f"crowfly://{where.name}/{key}" for where, key, _ in objects]
    samples = items_of(kind.from_objects(urls, client=request.getfixturevalue(path)))
    for sample, (where, key, body) in zip(samples, objects, strict=True):
        assert isinstance(sample, Sample) and isinstance(sample, io.BufferedIOBase)
        assert (sample.bucket, sample.key, sample.size) == (where.name, key, len(body))
        assert (sample.read() == body, sample.seek(0), sample.read(1)) == (True, 0, body[:1])


def test_workers_can_hand_back_small_samples_as_they_are(client, corpus):
    bucket, objects = corpus
    samples = epoch(MapDataset.from_prefix(bucket.uri("train/000"), client=client), num_workers=1)
    assert list(map(key_and_body, samples)) == objects[:10]


@pytest.mark.parametrize("kind", KINDS)
def test_a_large_shard_is_read_only_as_far_as_it_is_used(bucket, client, kind):
    shard = io.BytesIO()
    with tarfile.open(fileobj=shard, mode="w") as tar:
        for name, body in [("first", b"label"), ("rest", bytes(40 * MIB))]:
            member = tarfile.TarInfo(name)
            member.size = len(body)
            tar.addfile(member, io.BytesIO(body))
    bucket.put("shard.tar", shard.getvalue())

    def first_member(sample):
        with sample, tarfile.open(fileobj=sample, mode="r|") as tar:
            return tar.extractfile(tar.next()).read()

    assert items_of(kind.from_objects(bucket.uri("shard.tar"), transform=first_member, client=client)) == [b"label"]
    assert 0 < client.stats()["direct_read_bytes"] < 20 * MIB


def test_a_map_is_indexed_like_a_list(client, corpus):
    bucket, objects = corpus
    dataset = MapDataset.from_prefix(bucket.uri("train/"), transform=key_and_body, client=client)
    assert (len(dataset), dataset[-1], dataset[torch.tensor(1000)]) == (MANY, objects[-1], objects[1000])
    assert dataset.__getitems__([1050, 3, 3]) == [objects[1050], objects[3], objects[3]]
    with pytest.raises(IndexError):
        dataset[MANY]
    with pytest.raises(TypeError, match="'slice' object"):
        dataset[:2]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("path", ["client", "plain_client"])
@pytest.mark.parametrize("prefix", ["trian/", "train/*.bin"])
def test_a_prefix_with_no_objects_is_named(request, corpus, kind, path, prefix):
    with pytest.raises(FileNotFoundError, match=re.escape(corpus[0].uri(prefix))):
        kind.from_prefix(corpus[0].uri(prefix), client=request.getfixturevalue(path))


def test_a_subclasss_own_getitem_is_not_bypassed(client, corpus):
    class Labelled(MapDataset):
        def __getitem__(self, index):
            return index, super().__getitem__(index).key

    bucket, objects = corpus
    dataset = Labelled.from_prefix(bucket.uri("train/000"), client=client)
    assert epoch(dataset) == [(index, objects[index][0]) for index in range(10)]


def test_a_missing_object_fails_when_its_turn_comes(bucket, client):
    bucket.put("here", b"1")
    urls = [bucket.uri("here"), bucket.uri("gone")]
    mapped = MapDataset.from_objects(urls, client=client)
    samples = iter(IterableDataset.from_objects(urls, client=client))
    assert mapped[0].read() == next(samples).read() == b"1"
    for read in (lambda: mapped[1], lambda: next(samples)):
        with pytest.raises(client.exceptions.NoSuchKey):
            read()


@pytest.mark.parametrize("kind", KINDS)
def test_a_workers_failure_reaches_the_parent(bucket, client, kind):
    with pytest.raises(RuntimeError, match="NoSuchKey"):
        epoch(kind.from_objects(bucket.uri("gone"), client=client), num_workers=1, timeout=60)


def test_a_transform_that_raises_stop_iteration_does_not_end_the_epoch_quietly(client, corpus):
    dataset = IterableDataset.from_prefix(corpus[0].uri(), transform=lambda _: next(iter([])), client=client)
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(dataset)


@pytest.mark.parametrize("kind", KINDS)
def test_s3torchconnectors_arguments_are_taken(gateway, corpus, tmp_path, monkeypatch, kind):
    bucket, objects = corpus
    keys = f"aws_access_key_id={gateway.access_key}\naws_secret_access_key={gateway.secret_key}\n"
    (tmp_path / "credentials").write_text(f"[training]\n{keys}")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))

    def read(**settings):
        dataset = kind.from_prefix(
            s3_uri=bucket.uri("train/000"),
            region="us-east-1",
            endpoint=gateway.url,
            transform=key_and_body,
            s3client_config=S3ClientConfig(force_path_style=True, **settings),
            reader_constructor=S3ReaderConstructor.sequential(),
        )
        return epoch(dataset)

    assert read(profile="training") == objects[:10]
    with pytest.raises(ClientError, match="AccessDenied"):
        read(unsigned=True)


@pytest.mark.parametrize("kind", KINDS)
def test_bad_arguments_are_refused_at_once(gateway, client, kind):
    with pytest.raises(ValueError, match="either client, or region, endpoint"):
        kind.from_prefix("s3://bucket/", endpoint=gateway.url, client=client)
    with pytest.raises(ValueError, match="'bucket/b' is not of the form"):
        kind.from_objects(["s3://bucket/a", "bucket/b"], client=client)
    with pytest.raises(ValueError, match="names a bucket, and no object"):
        kind.from_objects("s3://bucket/", client=client)


def test_without_pytorch_the_import_names_the_extra():
    program = "import sys; sys.modules['torch'] = None; import crowfly; print(crowfly.__name__); import crowfly.torch"
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert ended.stdout.strip() == crowfly.__name__
    assert "pip install 'crowfly[torch]'" in ended.stderr
