"""IterableDataset's shuffle, and its state, with torchdata's StatefulDataLoader."""

import itertools
import json
import multiprocessing
import pickle
import traceback

import pytest
from crowfly.torch import IterableDataset
from ranks import run_ranks
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

from harness.objects import Bucket

KEYS = [f"train/{number:02} é" for number in range(41)]
SIZE = 1000


def key_of(sample):
    assert sample.read() == sample.key.encode().ljust(SIZE)
    return sample.key


def fill(bucket):
    for key in KEYS:
        bucket.put(key, key.encode().ljust(SIZE))
    return bucket


@pytest.fixture(scope="module")
def corpus(gateway):
    return fill(Bucket(gateway))


@pytest.fixture
def make(client, corpus):
    defaults = {"client": client, "transform": key_of, "shuffle": True, "seed": 7, "enable_sharding": True}
    return lambda bucket=corpus, **options: IterableDataset.from_prefix(bucket.uri("train/"), **defaults | options)


def keys_in(batches):
    return [key for batch in batches for key in batch]


def in_epoch(dataset, epoch, loader=None):
    dataset.set_epoch(epoch)
    return list(dataset) if loader is None else keys_in(loader)


def test_the_order_depends_on_the_seed_and_the_epoch_alone(make, client, corpus):
    orders = [in_epoch(make(seed=seed), epoch) for seed, epoch in [(0, 0), (0, 1), (1, 0), (-1, 0), (2**70, 0)]]
    assert all(sorted(order) == KEYS for order in orders)
    assert len({*map(tuple, orders), tuple(KEYS)}) == 6
    named = IterableDataset.from_objects(map(corpus.uri, KEYS), client=client, transform=key_of, shuffle=True)
    assert list(named) == list(named) == orders[0]
    # A state that an earlier release saved counts on this.
    assert [KEYS.index(key) for key in orders[1][:5]] == [30, 29, 1, 11, 20]


@pytest.mark.parametrize("path", ["client", "plain_client"])
def test_the_prefix_is_listed_once_for_all_workers_and_epochs(request, make, bucket, path):
    dataset = make(fill(bucket), client=request.getfixturevalue(path))
    bucket.put("train/00 late", b"")
    heads = bucket.gateway.metric("crowfly_gateway_requests_total", operation="HeadObject")
    for epoch in range(2):
        assert sorted(in_epoch(dataset, epoch, DataLoader(dataset, 4, num_workers=2))) == KEYS
    assert bucket.gateway.metric("crowfly_gateway_requests_total", operation="HeadObject") == heads


@pytest.mark.parametrize(
    ("kind", "start"), [(DataLoader, "fork"), (StatefulDataLoader, "fork"), (DataLoader, "forkserver")]
)
def test_set_epoch_reaches_persistent_workers(make, kind, start):
    dataset, alone = pickle.loads(pickle.dumps(make())), make()
    loader = kind(dataset, 1, num_workers=2, persistent_workers=True, multiprocessing_context=start)
    for epoch in (3, 4, 4, 0):
        assert in_epoch(dataset, epoch, loader) == in_epoch(alone, epoch)


def test_a_worker_that_starts_late_stays_in_its_epoch(make):
    dataset, may_start = make(), multiprocessing.Event()
    expected = in_epoch(dataset, 0)
    batches = iter(DataLoader(dataset, 1, num_workers=2, worker_init_fn=lambda _: may_start.wait(60)))
    dataset.set_epoch(1)
    may_start.set()
    assert keys_in(batches) == expected


@pytest.mark.parametrize("shuffle", [True, False])
@pytest.mark.parametrize(("workers", "persistent"), [(0, False), (2, False), (3, True)])
def test_a_resumed_loader_goes_on_as_if_it_had_not_stopped(make, shuffle, workers, persistent):
    def start():
        dataset = make(shuffle=shuffle)
        return dataset, StatefulDataLoader(dataset, 4, num_workers=workers, persistent_workers=persistent)

    dataset, loader = start()
    dataset.set_epoch(5)
    states, batches = [loader.state_dict()], []
    for batch in loader:
        batches.append(batch)
        states.append(loader.state_dict())
    finished, following = loader.state_dict(), in_epoch(dataset, 6, loader)
    assert sorted(keys_in(batches)) == sorted(following) == KEYS

    for done in (0, 3, len(batches) - 1, len(batches)):
        dataset, loader = start()
        loader.load_state_dict(pickle.loads(pickle.dumps(states[done])))
        # It is stopped and resumed a second time.
        first = list(itertools.islice(loader, 1))
        if first:
            state, (dataset, loader) = loader.state_dict(), start()
            loader.load_state_dict(state)
            first += loader
        assert first == batches[done:]
        assert in_epoch(dataset, 6, loader) == following

    dataset, loader = start()
    loader.load_state_dict(finished)
    assert in_epoch(dataset, 6, loader) == following


def test_a_resume_reads_only_what_is_left(make, connect, gateway):
    dataset, client = make(), connect(gateway)
    order = in_epoch(dataset, 2)
    assert list(itertools.islice(dataset, 30)) == order[:30]
    resumed = make(client=client)
    resumed.load_state_dict(json.loads(json.dumps(dataset.state_dict())))
    assert resumed.state_dict() == dataset.state_dict()
    assert in_epoch(resumed, 2) == order[30:]
    assert client.stats()["direct_read_bytes"] == (len(KEYS) - 30) * SIZE
    assert list(resumed) == order


def test_a_state_from_the_end_of_an_epoch_does_not_swallow_the_next(make):
    dataset, resumed = make(), make()
    list(dataset)
    resumed.load_state_dict(dataset.state_dict())
    assert in_epoch(resumed, 1) == in_epoch(dataset, 1)
    dataset.set_epoch(2)
    resumed.load_state_dict(dataset.state_dict())
    assert in_epoch(resumed, 2) == list(dataset)


def test_the_next_epoch_follows_the_rest_of_the_saved_one_and_any_other_is_refused(make):
    dataset, resumed = make(), make()
    following, order = in_epoch(dataset, 4), in_epoch(dataset, 3)
    next(iter(dataset))
    state = dataset.state_dict()
    for epoch, expected in [(3, order[1:]), (4, order[1:] + following)]:
        resumed.load_state_dict(state)
        resumed.set_epoch(0)
        assert in_epoch(resumed, epoch) == expected
    resumed.load_state_dict(state)
    with pytest.raises(ValueError, match="middle of epoch 3, but .* epoch 5"):
        in_epoch(resumed, 5)


@pytest.mark.parametrize("look", [lambda dataset: next(iter(dataset)), list])
def test_another_pass_does_not_disturb_the_state(make, look):
    dataset = make()
    order, loader = list(dataset), StatefulDataLoader(dataset, 4)
    batches = iter(loader)
    next(batches)
    look(dataset)
    resumed = make()
    resumed.load_state_dict(dataset.state_dict())
    assert rest_after(loader.state_dict(), make()) == list(resumed) == order[4:]
    held = iter(dataset)
    next(held)
    assert rest_after(loader.state_dict(), make()) == order[4:]


def train(dataset, options, checkpoint=None):
    """The manual's loop. Gives the batches, and each checkpoint with the number of batches before it."""
    loader, batches, saved = StatefulDataLoader(dataset, **options), [], []
    if checkpoint:
        loader.load_state_dict(pickle.loads(checkpoint["loader"]))
    for epoch in range(checkpoint["epoch"] if checkpoint else 1, 3):
        dataset.set_epoch(epoch)
        for batch in loader:
            batches.append((epoch, batch))
            saved.append((len(batches), {"epoch": epoch, "loader": pickle.dumps(loader.state_dict())}))
        saved.append((len(batches), {"epoch": epoch + 1, "loader": pickle.dumps(loader.state_dict())}))
    return batches, saved


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"drop_last": True},
        {"num_workers": 2, "drop_last": True},
        {"num_workers": 2, "persistent_workers": True, "snapshot_every_n_steps": 3},
    ],
    ids=str,
)
@pytest.mark.parametrize("shuffle", [True, False])
def test_the_manuals_loop_resumes_from_each_point_of_saving(make, options, shuffle):
    options = options | {"batch_size": 12}
    batches, saved = train(make(shuffle=shuffle), options)
    for done, checkpoint in saved[: len(saved) // 2 + 1]:
        assert train(make(shuffle=shuffle), options, checkpoint)[0] == batches[done:]


@pytest.mark.parametrize("options", [{}, {"num_workers": 2}, {"num_workers": 2, "persistent_workers": True}], ids=str)
def test_a_state_from_an_epochs_end_may_have_either_epochs_number(make, options):
    options = options | {"batch_size": 12 if options else len(KEYS)}
    batches, saved = train(make(), options)
    (_, at_last_batch), (done, after_loop) = saved[len(saved) // 2 - 2 : len(saved) // 2]
    assert train(make(), options, after_loop | {"epoch": 1})[0] == batches[done:]
    assert train(make(), options, at_last_batch | {"epoch": 2})[0] == batches[done:]

    dataset = make()
    loader = StatefulDataLoader(dataset, **options)
    loader.load_state_dict(pickle.loads(after_loop["loader"]))
    assert (in_epoch(dataset, 1, loader), sorted(keys_in(loader))) == ([], KEYS)


def test_an_epoch_that_the_loader_would_not_read_is_reported(make):
    dataset = make()
    loader = StatefulDataLoader(dataset, 50)
    loader.load_state_dict(pickle.loads(train(make(), {"batch_size": 50})[1][0][1]["loader"]))
    assert in_epoch(dataset, 2, loader) == []
    with pytest.raises(RuntimeError, match="nothing in epoch 2, .* last batch of epoch 1"):
        dataset.set_epoch(3)


@pytest.mark.parametrize("workers", [0, 2])
def test_a_state_taken_before_the_first_set_epoch_does_not_choose_the_order(make, workers):
    dataset, resumed, expected = make(), make(), in_epoch(make(), 1)
    loader = StatefulDataLoader(dataset, 1, num_workers=workers)
    state = loader.state_dict()
    if workers:
        with pytest.raises(RuntimeError, match=r"had begun epoch 0 when set_epoch\(1\)") as caught:
            in_epoch(dataset, 1, loader)
        traceback.clear_frames(caught.tb)
    assert in_epoch(dataset, 1, loader) == expected
    resumed.set_epoch(1)
    assert rest_after(state, resumed, workers, batch_size=1) == expected


def state_after_a_batch(dataset, workers=0):
    loader = StatefulDataLoader(dataset, 4, num_workers=workers)
    return next(iter(loader)), loader.state_dict()


def rest_after(state, dataset, workers=0, batch_size=4):
    loader = StatefulDataLoader(dataset, batch_size, num_workers=workers)
    loader.load_state_dict(state)
    try:
        return keys_in(loader)
    except Exception as error:
        # This stops the workers now. Left to the collector, each would be waited for for five seconds.
        traceback.clear_frames(error.__traceback__)
        raise


@pytest.mark.parametrize("workers", [0, 2])
def test_a_resume_with_other_objects_or_another_order_is_refused(make, bucket, workers):
    _, state = state_after_a_batch(make(fill(bucket)), workers)

    def assert_refused(message, **options):
        with pytest.raises(ValueError, match=message):
            rest_after(state, make(bucket, **options), workers)

    assert_refused("seed of the shuffle was 7 .* now 8", seed=8)
    assert_refused("seed of the shuffle was 7 .* now None", shuffle=False)
    assert_refused("enable_sharding was True", enable_sharding=False)
    bucket.put("train/new", bytes(SIZE))
    assert_refused("number of objects was 41 .* now 42")
    bucket.delete_object(Key=KEYS[0])
    assert_refused("names and sizes")


@pytest.mark.parametrize(("then", "now"), [(2, 3), (2, 1), (0, 2), (2, 0)])
def test_a_resume_with_another_number_of_workers_is_refused(make, then, now):
    _, state = state_after_a_batch(make(), then)
    with pytest.raises((ValueError, AssertionError)):  # torchdata sees some of these first.
        rest_after(state, make(), now)


def test_the_main_processs_state_is_not_taken_for_the_workers(make):
    dataset = make()
    state = dataset.state_dict()
    for damaged in ({}, state | {"yielded": 42}, state | {"yielded": -1}):
        with pytest.raises(ValueError, match="keys differ|damaged"):
            dataset.load_state_dict(damaged)
    dataset.load_state_dict(state)
    with pytest.raises(ValueError, match="number of workers was 0"):
        rest_after({}, dataset, 1)


def interrupted_epoch_of_a_rank(rank, datasets):
    multiprocessing.set_start_method("fork", force=True)
    dataset = datasets[rank]
    loader = DataLoader(dataset, 4, num_workers=2, persistent_workers=True)
    list(loader)
    expected = in_epoch(dataset, 1, loader)
    first, state = state_after_a_batch(dataset, 2)
    assert first + rest_after(state, dataset, 2) == expected
    return expected, state


def test_ranks_share_a_shuffled_epoch_whatever_their_seeds_and_each_resumes_its_own(make):
    (first, state), (second, _) = run_ranks(2, interrupted_epoch_of_a_rank, [make(), make(seed=8)])
    assert (sorted(first + second), len(first)) == (KEYS, 21)
    with pytest.raises(ValueError, match="number of ranks was 2"):
        rest_after(state, make(), 2)
