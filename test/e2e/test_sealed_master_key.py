"""A master key that lives in the data folder is kept in the pool too, under the root secret."""

import pytest

from harness.gateway import Gateway
from harness.objects import Bucket
from harness.process import StartRefused
from harness.recovery import lose, restore
from harness.target import target_flags

LONG = {"CROWFLY_ROOT_ACCESS_KEY": "operator", "CROWFLY_ROOT_SECRET_KEY": "a" * 32}
SHORT = LONG | {"CROWFLY_ROOT_SECRET_KEY": "a" * 31}
OTHER = LONG | {"CROWFLY_ROOT_SECRET_KEY": "b" * 40}


@pytest.fixture
def target(start_target):
    return start_target()


@pytest.fixture
def new_gateway(own, target):
    return lambda root, *flags: own(Gateway, *target_flags([target]), "--always-encrypt", *flags, variables=dict(root))


def with_an_object(gateway):
    bucket = Bucket(gateway.start())
    bucket.put("key", b"secret")
    return bucket


def test_the_wrong_secret_restores_nothing_and_the_right_one_everything(new_gateway, target):
    gateway = new_gateway(LONG)
    bucket = with_an_object(gateway)
    key = (gateway.data / "master-key").read_text()
    assert bytes.fromhex(key) not in target.file.read_bytes()
    lose(gateway)
    gateway.variables = dict(OTHER)
    with pytest.raises(StartRefused, match="this root secret does not open"):
        restore(gateway)
    gateway.variables = dict(LONG)
    with pytest.raises(StartRefused, match="leave that flag out"):
        restore(gateway, flags=["--master-key-file", gateway.folder / "mistyped"])
    restore(gateway)
    assert (bucket.get("key"), (gateway.data / "master-key").read_text()) == (b"secret", key)


def test_a_new_secret_rotates_the_master_key(new_gateway, work):
    gateway = new_gateway(LONG)
    bucket = with_an_object(gateway)
    old_key = (gateway.data / "master-key").read_text()
    gateway.variables = dict(OTHER)
    gateway.restart()
    [kept] = gateway.data.glob("master-key-*")
    assert kept.read_text() == old_key != (gateway.data / "master-key").read_text()
    lose(gateway)
    gateway.variables = dict(LONG)
    with pytest.raises(StartRefused, match="it needs the master key"):
        restore(gateway)
    (work / "old-key").write_text(old_key)
    with pytest.raises(StartRefused, match="another master key"):
        restore(gateway, flags=["--master-key-file", work / "old-key"])
    gateway.variables = dict(OTHER)
    restore(gateway)
    assert bucket.get("key") == b"secret"


def test_a_start_that_forgets_the_variables_rotates_nothing(new_gateway):
    gateway = new_gateway(LONG)
    bucket = with_an_object(gateway)
    gateway.stop()
    gateway.variables = {}
    for _ in range(2):
        with pytest.raises(StartRefused, match="as at the last start"):
            gateway.start()
    lose(gateway)
    gateway.variables = dict(LONG)
    restore(gateway)
    assert bucket.get("key") == b"secret"


def test_a_key_file_that_is_missing_is_made_again(new_gateway):
    gateway = new_gateway(LONG)
    bucket = with_an_object(gateway)
    gateway.stop()
    (gateway.data / "master-key").unlink()
    gateway.start()
    assert bucket.get("key") == b"secret"


def test_a_key_that_is_kept_elsewhere_is_never_sealed(new_gateway, work):
    gateway = new_gateway(LONG, "--master-key-file", work / "key")
    bucket = with_an_object(gateway)
    lose(gateway)
    (work / "key").rename(work / "hidden")
    with pytest.raises(StartRefused, match=r"it needs the master key.*--master-key-file$"):
        restore(gateway)
    (work / "hidden").rename(work / "key")
    restore(gateway)
    assert bucket.get("key") == b"secret"


def test_a_short_secret_needs_a_key_outside_the_folder(new_gateway, target, work):
    gateway = new_gateway(SHORT)
    with pytest.raises(StartRefused, match="32 characters or more, or give a --master-key-file outside"):
        gateway.start()
    assert not any(target.file.read_bytes()[:4096])

    gateway.variables = dict(LONG)
    bucket = with_an_object(gateway)
    gateway.variables = dict(SHORT)
    gateway.restart()
    assert gateway.status()["health"] == "the master key would be lost with the data folder"
    gateway.stop()
    (gateway.data / "master-key").rename(work / "key")
    gateway.flags += ["--master-key-file", work / "key"]
    gateway.start()
    assert (bucket.get("key"), gateway.status()["journal"]["key_trouble"]) == (b"secret", "")
