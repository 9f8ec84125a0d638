"""What the programs make of ~, variables and URLs where they expect a path."""

import json
import os
import pwd

import pytest

from harness.command import Command, files_in
from harness.gateway import Gateway
from harness.objects import MIB, Bucket
from harness.process import StartRefused
from harness.target import Target


def strays(folder):
    return [path.name for path in folder.iterdir() if path.name.startswith(("~", "$")) or path.name.endswith(":")]


def start(gateway, source, settings):
    """Starts it with these settings from flags, variables or a file."""
    flags = ["--listen", "127.0.0.1:0", "--embedded-size", "8MiB"]
    if source == "flags":
        flags += [f"--{name}={value}" for name, value in settings.items()]
    elif source == "variables":
        gateway.variables |= {"CROWFLY_" + name.upper().replace("-", "_"): value for name, value in settings.items()}
    else:
        lines = [f"{name} = {json.dumps(value)}\n" for name, value in settings.items()]
        (gateway.folder / "gateway.toml").write_text("".join(lines))
        flags += ["--config", "~/gateway.toml"]
    return gateway.start_with_only(*flags)


@pytest.mark.parametrize("source", ["flags", "variables", "file"])
@pytest.mark.parametrize("home", ["~", "$HOME", "${HOME}"])
def test_every_path_setting_of_the_gateway_is_expanded(own, source, home):
    gateway = own(Gateway, tls=True, variables={"NAME": "audit"})
    (gateway.folder / "a disk").write_bytes(bytes(8 * MIB))
    settings = {
        "data": f"{home}/data",
        "master-key-file": f"{home}/master",
        "audit-log": f"{home}/$NAME$$.log",
        "tls-cert": f"{home}/certificate.pem",
        "tls-key": f"{home}/key.pem",
        "target": f"file://{home}/a%20disk?jbof=a",
    }
    Bucket(start(gateway, source, settings)).put("key", b"data")
    assert all((gateway.folder / name).exists() for name in ("data/catalog.db", "master", "audit$.log"))
    assert strays(gateway.folder) == []


def test_a_users_home_folder_is_found_by_name(own):
    gateway, user = own(Gateway), pwd.getpwuid(os.getuid())
    start(gateway, "file", {"data": f"~{user.pw_name}/{os.path.relpath(gateway.data, user.pw_dir)}"})
    assert (gateway.data / "catalog.db").exists() and strays(gateway.folder) == []


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("$UNSET/data", "UNSET is not set"),
        ("${EMPTY}data", "EMPTY is not set"),
        ("${HOME:-x}/data", "${NAME}"),
        ("$(pwd)/data", "${NAME}"),
        ("~no-such-user/data", "no user's home"),
        (" ~/data", "a space or a line end"),
        ("data\r", "a space or a line end"),
        ("s3://bucket/data", "looks like a URL"),
    ],
)
def test_a_path_that_cannot_be_expanded_stops_the_start(own, path, cause):
    gateway = own(Gateway, variables={"EMPTY": ""})
    with pytest.raises(StartRefused) as caught:
        start(gateway, "file", {"data": path})
    assert "line 1: data" in caught.value.message and cause in caught.value.message
    assert sorted(path.name for path in gateway.folder.iterdir()) == ["gateway.toml", "stderr.log"]


@pytest.mark.parametrize("name", ["~", "$HOME", "$UNSET"])
def test_a_store_in_a_folder_of_that_very_name_goes_on_opening(own, name):
    gateway = own(Gateway)
    gateway.data = gateway.folder / name / "store"
    literal = {"data": f"{name}/store", "master-key-file": f"{name}/master"}
    bucket = Bucket(start(gateway, "flags", {key: "./" + path.replace("$", "$$") for key, path in literal.items()}))
    bucket.put("key", b"data")
    gateway.stop()
    start(gateway, "flags", literal)
    assert bucket.get("key") == b"data"
    assert f"the data folder is {gateway.data}" in gateway.log() and not (gateway.folder / "store").exists()


def test_an_emptied_folder_of_that_name_is_passed_over(own):
    gateway = own(Gateway)
    (gateway.folder / "~/data").mkdir(parents=True)
    start(gateway, "file", {"data": "~/data"})
    assert (gateway.data / "catalog.db").exists()


def test_the_targets_file_is_expanded_unless_it_is_there_as_written(own):
    target = own(Target, size="8MiB")
    target.flags[1] = "~/device.img"
    target.start().stop()
    (target.folder / "~").mkdir()
    target.file.rename(target.folder / "~/device.img")
    target.start().stop()
    assert not target.file.exists()
    target.flags[1] = "$UNSET.img"
    with pytest.raises(StartRefused, match="UNSET is not set"):
        target.start()


def test_the_command_expands_its_settings_and_the_start_of_what_it_copies(tls_gateway, work, tmp_path):
    bucket = Bucket(tls_gateway)
    (tmp_path / "ca.pem").write_bytes(tls_gateway.certificate.read_bytes())
    (tmp_path / "key").write_bytes(bytes(32))
    (tmp_path / "config").write_text(f"[default]\nendpoint_url = {tls_gateway.url}\n")
    variables = {"HOME": str(tmp_path), "AWS_CONFIG_FILE": "$HOME/config", "AWS_ENDPOINT_URL": "", "AWS_CA_BUNDLE": ""}
    crowfly, trust = Command(tls_gateway, work, **variables), "--ca-bundle=~/ca.pem"
    crowfly("cp", "~/key", bucket.uri("own"), "--sse-c-key-file=${HOME}/key", trust)
    bucket.put("d/a", b"data")
    crowfly("cp", "-r", bucket.uri("d"), "~/out", trust)
    crowfly("sync", "$HOME/out", bucket.uri("e"), trust)
    crowfly("admin", "backup", "~/backup", trust)
    assert "UNSET is not set" in crowfly.fails("cp", "-r", bucket.uri("d"), "$UNSET/out", trust, status=2)
    assert (bucket.get("e/a"), (tmp_path / "backup").exists(), strays(work)) == (b"data", True, [])

    names = ["Outer$HOME.class", "~$lock.docx", "~draft", "./~", "./$HOME"]
    for name in names:
        crowfly("cp", bucket.uri("d/a"), name, trust)
    assert files_in(work) == {name.removeprefix("./"): b"data" for name in names}


def test_every_command_takes_both_schemes(crowfly, bucket, work):
    top = f"crowfly://{bucket.name}-2"
    bucket.put("x/a", b"data")
    crowfly("mb", top)
    crowfly("cp", "-r", bucket.uri("x"), f"{top}/y")
    crowfly("cp", "-", f"{top}/piped", feed=b"more")
    crowfly("sync", f"{top}/y", f"crowfly://{bucket.name}/z")
    crowfly("cp", f"{top}/y/a", "file")
    assert (files_in(work), bucket.get("z/a"), crowfly("cat", f"{top}/piped")) == ({"file": b"data"}, b"data", "more")
    assert bucket.name in crowfly("ls", "crowfly://") and "y/a" in crowfly("ls", "-r", "--versions", top)
    assert "nqn." in crowfly("layout", f"{top}/y/a")
    crowfly("admin", "redundancy", top)
    crowfly("bench", "list", top, "--existing", "--duration", "10ms")
    crowfly("rm", f"{top}/piped")
    crowfly("rb", "--force", top)


@pytest.mark.parametrize(
    "url",
    [
        "gs://b/y",
        "S3://b/y",
        "s3a://b/y",
        "file:///y",
        "s3:/b/y",
        "crowfly:/b/y",
        " s3://b/y",
        "simplecache::s3://b/y",
        "s3a:/b/y",
        "s3:b/y",
    ],
)
def test_any_other_url_is_refused(crowfly, bucket, work, url):
    bucket.put("x/a", b"data")
    for arguments in (
        ["cp", "-r", bucket.uri("x"), url],
        ["cp", url, bucket.uri("x/")],
        ["sync", url, bucket.uri("x")],
        ["sync", bucket.uri("x"), url],
        ["ls", url],
    ):
        assert "crowfly://" in crowfly.fails(*arguments, status=2)
    assert list(work.iterdir()) == []


def test_a_backup_goes_only_to_a_file(crowfly, bucket):
    assert "looks like a URL" in crowfly.fails("admin", "backup", bucket.uri("backup"), status=2)


def test_a_local_name_may_hold_a_colon(crowfly, bucket, work):
    bucket.put("x/a", b"data")
    for name in ("10:30", "./gs://b"):
        crowfly("cp", "-r", bucket.uri("x"), name)
    assert files_in(work) == {"10:30/a": b"data", "gs:/b/a": b"data"}
