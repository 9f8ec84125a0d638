import re
import stat
import subprocess

import pytest

from harness.gateway import Gateway, make_certificate
from harness.objects import MIB, Bucket
from harness.process import ROOT, StartRefused, clean_environment, program

ROOT_KEY = {"CROWFLY_ROOT_ACCESS_KEY": "operator", "CROWFLY_ROOT_SECRET_KEY": "a secret/with+odd $igns"}


def refusal(start):
    with pytest.raises(StartRefused) as caught:
        start()
    return caught.value.message


def test_the_root_key_is_generated_once_and_kept_private(gateway, start_gateway):
    new = start_gateway()
    key = new.access_key, new.secret_key
    assert stat.S_IMODE((new.data / "root-key").stat().st_mode) == 0o600
    assert new.access_key != gateway.access_key and new.secret_key != gateway.secret_key and len(new.secret_key) >= 32
    assert (new.restart().access_key, new.secret_key) == key
    assert new.secret_key not in new.log()


def test_a_root_key_file_saved_by_an_editor_still_works(start_gateway):
    gateway = start_gateway()
    gateway.stop()
    file = gateway.data / "root-key"
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert gateway.start().request("GET", "/").status == 200


def test_a_root_key_from_variables_is_not_stored(start_gateway):
    gateway = start_gateway(variables=ROOT_KEY)
    assert gateway.s3.list_buckets()["Buckets"] == []
    assert not (gateway.data / "root-key").exists()


@pytest.mark.parametrize("given", ROOT_KEY)
def test_half_a_root_key_is_refused(own, given):
    (missing,) = set(ROOT_KEY) - {given}
    assert missing in refusal(own(Gateway, variables={given: ROOT_KEY[given]}).start)


@pytest.mark.parametrize("as_saved", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")])
def test_a_flag_beats_a_variable_which_beats_the_file(own, as_saved):
    gateway = own(Gateway)
    config = gateway.folder / "gateway.toml"
    text = f'data = "{gateway.data}"\nlisten = "127.0.0.1:0"\nembedded-size = "64MiB"\nthreads = 1\nlease = "7s"\n'
    config.write_bytes(as_saved(text))
    leases = []
    for variables, flags in [({}, []), ({"CROWFLY_LEASE": "8s"}, []), ({"CROWFLY_LEASE": "8s"}, ["--lease", "9s"])]:
        gateway.variables = variables
        leases.append(gateway.start_with_only("--config", config, *flags).status()["lease_ms"])
        gateway.stop()
    assert leases == [7000, 8000, 9000]
    assert gateway.device_file.stat().st_size == 64 * MIB


@pytest.mark.parametrize("source", ["variables", "file"])
def test_targets_are_listed_in_a_variable_or_the_file(own, start_target, source):
    urls = [start_target(size="16MiB").url for _ in range(2)]
    gateway = own(Gateway)
    gateway.variables = {"CROWFLY_DATA": str(gateway.data), "CROWFLY_LISTEN": "127.0.0.1:0"}
    if source == "variables":
        gateway.variables["CROWFLY_TARGET"] = ",".join(urls)
    else:
        gateway.variables["CROWFLY_CONFIG"] = "gateway.toml"
        (gateway.folder / "gateway.toml").write_text(f"target = {urls}\n")
    assert [device["paths"] for device in gateway.start_with_only().status()["devices"]] == [[url] for url in urls]
    assert gateway.metrics_url is None and not gateway.device_file.exists()


def test_values_are_read_as_people_write_them(own):
    gateway = own(
        Gateway, "--config", "gateway.toml", "--lease", "1min 30s", variables={"CROWFLY_LOG_LEVEL": "warning"}
    )
    text = 'repair-after = "1.5h"\nrepair-rate = "1.5 GiB/s"\nrepair-priority = "High"\nlog-format = "JSON"\n'
    (gateway.folder / "gateway.toml").write_bytes(text.encode("utf-16"))
    assert "gateway.toml is in UTF-16" in refusal(gateway.start)
    (gateway.folder / "gateway.toml").write_text(text)
    assert gateway.start().status()["lease_ms"] == 90_000
    assert '"info"' not in gateway.log()
    gateway.stop()
    gateway.variables = {"CROWFLY_LOG_LEVEL": "INFO"}
    assert '"info"' in gateway.start().log()


BAD_VALUES = [
    ("lease", "soon"),
    ("lease", "500ms"),
    ("lease", "-5s"),
    ("threads", "many"),
    ("max-connections", "-1"),
    ("redundancy", "ec:4"),
    ("repair-rate", "1KB"),
    ("repair-after", "10"),
    ("abandon-device", "first"),
    ("log-level", "loud"),
    ("embedded-listen", "127.0.0.1:99999"),
]


@pytest.mark.parametrize(("name", "value"), BAD_VALUES)
@pytest.mark.parametrize("source", ["flag", "variable", "file"])
def test_a_bad_value_is_named_wherever_it_comes_from(own, source, name, value):
    gateway, variable = own(Gateway), "CROWFLY_" + name.upper().replace("-", "_")
    (gateway.folder / "gateway.toml").write_text(f'{name} = "{value}"\n')
    gateway.flags = {"flag": [f"--{name}={value}"], "file": ["--config", "gateway.toml"]}.get(source, [])
    gateway.variables = {variable: value} if source == "variable" else {}
    assert re.search(f"{name}|{variable}", refusal(gateway.start))


@pytest.mark.parametrize(
    ("text", "named"), [(None, "gateway.toml"), ("lease = \n", "gateway.toml"), ('leese = "5s"', "leese")]
)
def test_a_config_file_that_is_missing_malformed_or_misspelt_is_refused(own, text, named):
    gateway = own(Gateway, "--config", "gateway.toml")
    if text:
        (gateway.folder / "gateway.toml").write_text(text)
    assert named in refusal(gateway.start)


@pytest.mark.parametrize(
    "line", ["data = 5", "region = true", "threads = true", "deallocate = 1.5", "domain = [1]", "[listen]", "leese = 1"]
)
def test_an_unknown_or_ill_typed_key_is_named_with_its_line(own, line):
    gateway = own(Gateway, "--config", "gateway.toml")
    (gateway.folder / "gateway.toml").write_bytes(f"# Settings\r\n\r\n{line}\r\n".encode("utf-8-sig"))
    assert f"gateway.toml, line 3: {line.strip('[]').split()[0]} " in refusal(gateway.start)


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ("lease = 30s", 'lease = "TIME"'),
        ("data = \u201c/srv\u201d", 'data = "DIR"'),
        ("target = [nvme+tcp://127.0.0.1:1/a/1]", 'target = ["URL", "URL"]'),
        ("catalog = postgresql://me:hunter2@127.0.0.1/x", 'catalog = "URL"'),
        ("lease: 30s", 'NAME = "VALUE"'),
    ],
)
def test_a_line_that_is_not_toml_is_shown_how_it_should_look(own, line, remedy):
    gateway = own(Gateway, "--config", "gateway.toml")
    (gateway.folder / "gateway.toml").write_text(f"# Settings\r\n\r\n{line}\r\nthreads = 1\r\n")
    message = refusal(gateway.start)
    assert "gateway.toml, line 3: " in message and remedy in message and "hunter2" not in message


def test_the_packaged_config_works_with_its_examples_too(own):
    gateway = own(Gateway, "--config", "gateway.toml", "--host-nqn", "nqn.test", tls=True)
    gateway.flags += ["--target", f"file://{gateway.folder}/device"]
    (gateway.folder / "device").write_bytes(bytes(8 * MIB))
    # The flags take the place of the examples that name other hosts, but none can unset the database.
    examples = re.sub(r"#(?=\w)(?!catalog )", "", (ROOT / "packaging/gateway.toml").read_text())
    (gateway.folder / "gateway.toml").write_text(examples)
    assert gateway.start().status()["redundancy"] == "none"


def test_a_start_that_cannot_work_says_why(own, gateway, tmp_path):
    certificate, _ = make_certificate(tmp_path)
    others_key = own(Gateway, tls=True).tls_key
    for flags, named in [
        (["--tls-cert", certificate], "--tls-key"),
        (["--tls-cert", "missing.pem", "--tls-key", others_key], "missing.pem"),
        (["--tls-cert", certificate, "--tls-key", others_key], "key"),
        (["--target", "ftp://127.0.0.1/x"], "ftp://127.0.0.1/x"),
        (["--no-such-flag"], "--no-such-flag"),
    ]:
        assert named in refusal(own(Gateway, *flags).start)
    assert "--data" in refusal(lambda: own(Gateway).start_with_only("--listen", "127.0.0.1:0"))
    assert str(certificate) in refusal(own(Gateway, data=certificate).start)
    on_a_used_port = own(Gateway)
    on_a_used_port.port = gateway.port
    assert str(gateway.port) in refusal(on_a_used_port.start)


@pytest.mark.sqlite_only
def test_a_data_folder_may_have_any_name_and_may_move(own, tmp_path):
    gateway = own(Gateway, data=tmp_path / "new/a b?c#%41é")
    bucket = Bucket(gateway.start())
    bucket.put("key", b"data")
    gateway.stop()
    gateway.data = gateway.data.rename(tmp_path / "moved")
    gateway.start()
    assert bucket.get("key") == b"data"


def test_help_names_every_flag(tmp_path):
    text = subprocess.check_output([program("crowfly-gateway"), "--help"], env=clean_environment(tmp_path), text=True)
    flags = "data listen metrics-listen target redundancy tls-cert tls-key lease region embedded-size config"
    assert {f"--{flag}" for flag in flags.split()} <= set(re.findall(r"--[a-z-]+", text))
