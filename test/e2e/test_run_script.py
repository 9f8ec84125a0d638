"""scripts/run, as a newcomer uses it."""

import json
import os
import signal
import socket
import subprocess

import pytest

from harness.gateway import make_certificate
from harness.objects import MIB, assert_same, random_bytes
from harness.process import ROOT, Server, StartRefused, clean_environment

pytestmark = pytest.mark.release_build


class Script(Server):
    def start(self, *flags, **variables):
        # It may build, so it gets the user's tools.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("CROWFLY_")}
        self.line = self.launch([ROOT / "scripts/run", *flags], environment | variables)
        return self

    def in_another_shell(self, commands):
        """Pastes the printed line and then the commands, in another folder."""
        home = self.folder / "another shell"
        home.mkdir(exist_ok=True)
        environment = clean_environment(home) | {"PATH": "/usr/bin:/bin", "AWS_SESSION_TOKEN": "left over"}
        # Were the aws cli to head for AWS, it would get no further than this proxy, which does not listen.
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            proxy = f"http://127.0.0.1:{closed.getsockname()[1]}"
            environment |= {"https_proxy": proxy, "http_proxy": proxy, "no_proxy": "127.0.0.1,localhost"}
            script = f"{self.line}\n{commands}"
            done = subprocess.run(["sh", "-ec", script], cwd=home, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr


def test_the_first_four_commands_work_as_typed(own):
    script, data = own(Script).start("--listen", "127.0.0.1:0"), random_bytes(20 * MIB)
    model = script.folder / "another shell/model.safetensors"
    model.parent.mkdir()
    model.write_bytes(data)
    script.in_another_shell("aws s3 mb s3://models && aws s3 cp model.safetensors s3://models/")
    model.unlink()

    assert "nqn." in script.in_another_shell("crowfly layout s3://models/model.safetensors")
    assert "direct" in script.in_another_shell("crowfly cp s3://models/model.safetensors .")
    assert_same(model.read_bytes(), data)
    assert json.loads(script.in_another_shell("crowfly admin status --json"))["payload_bytes"] == len(data)
    assert (script.folder / "data/catalog.db").exists()

    script.signal(signal.SIGINT)
    assert script.process.stdout.read() == ""
    assert script.wait() == 0


def test_the_line_follows_tls_and_a_root_key_from_variables(own):
    script = own(Script)
    make_certificate(script.folder, names="DNS:localhost")
    key = {"CROWFLY_ROOT_ACCESS_KEY": "operator", "CROWFLY_ROOT_SECRET_KEY": 'it\'s $(a) "secret"'}
    flags = ["--listen=127.0.0.1:0", "--tls-cert", "certificate.pem", "--tls-key", "key.pem"]
    script.start(*flags, CROWFLY_DATA="my data", CROWFLY_REGION="eu-west-2", **key)
    assert "AWS_ENDPOINT_URL=https://localhost:" in script.line and "AWS_REGION=eu-west-2" in script.line
    assert "models" in script.in_another_shell("aws s3 mb s3://models >/dev/null && crowfly ls")
    assert (script.folder / "my data/catalog.db").exists() and not (script.folder / "data").exists()


def test_the_line_follows_a_config_file_and_a_wildcard_address(own):
    script = own(Script)
    (script.folder / "gateway.toml").write_text('data = "elsewhere"\r\nlisten = "0.0.0.0:0"\r\n', "utf-8-sig")
    script.start("--config", "gateway.toml")
    assert "AWS_ENDPOINT_URL=http://127.0.0.1:" in script.line
    assert "models" in script.in_another_shell("crowfly mb s3://models >/dev/null && crowfly ls")
    assert not (script.folder / "data").exists()


def test_the_line_follows_a_data_folder_that_a_variable_names(own):
    script = own(Script)
    (script.folder / "gateway.toml").write_text('data = "${PLACE}/$$store"\nlisten = "127.0.0.1:0"\n')
    script.start("--config", "$PLACE/gateway.toml", PLACE=str(script.folder))
    assert "models" in script.in_another_shell("crowfly mb s3://models >/dev/null && crowfly ls")
    assert (script.folder / "$store/catalog.db").exists()


def test_a_failed_start_prints_no_line_and_passes_on_its_status(own):
    with pytest.raises(StartRefused, match="lease"):
        own(Script).start("--listen", "127.0.0.1:0", "--lease", "soon")


def test_the_aws_shim_refuses_to_run_without_an_endpoint(tmp_path):
    done = subprocess.run(
        [ROOT / "scripts/shims/aws", "--version"], env=clean_environment(tmp_path), capture_output=True
    )
    assert done.returncode != 0 and b"AWS_ENDPOINT_URL" in done.stderr
