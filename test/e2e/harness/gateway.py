import re
import ssl
import subprocess
import urllib.error
import urllib.request
from functools import cached_property

import boto3
from botocore.config import Config

from harness import catalogs, sqlite_file, wire
from harness.process import Server, clean_environment, program


def make_certificate(folder, names="IP:127.0.0.1,DNS:localhost"):
    """Returns a self-signed certificate's file, and its key's."""
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=crowfly-test"
    subprocess.run(
        [*command.split(), "-addext", f"subjectAltName={names}", "-out", certificate, "-keyout", key],
        check=True,
        capture_output=True,
    )
    return certificate, key


def fetch(url):
    try:
        reply = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=30)
    except urllib.error.HTTPError as error:
        reply = error
    with reply:
        return reply.status, reply.read().decode()


class MeteredServer(Server):
    """One that has a metrics_url."""

    def scrape(self):
        return fetch(self.metrics_url)[1]

    def metric(self, name, **labels):
        """The sum of the samples that have these labels."""
        samples = re.findall(rf"^{name}(\{{.*\}})? (\S+)$", self.scrape(), re.MULTILINE)
        wanted = [f'{label}="{value}"' for label, value in labels.items()]
        return sum(float(value) for have, value in samples if all(label in have for label in wanted))


class Gateway(MeteredServer):
    """A crowfly-gateway with a data folder of its own. It keeps its port when started again."""

    def __init__(self, folder, *flags, tls=False, variables=None, data=None):
        super().__init__(folder)
        self.data = data or folder / "data"
        self.device_file = self.data / "device.img"
        self.flags = list(flags)
        self.variables = variables or {}
        self.certificate, self.tls_key = make_certificate(folder) if tls else (None, None)
        self.port = 0
        self.session_token = None

    def start(self):
        self.port = self.port or self.reserve_port()
        flags = ["--data", self.data, "--listen", f"127.0.0.1:{self.port}", "--metrics-listen", "127.0.0.1:0"]
        if not {str(flag).split("=")[0] for flag in self.flags} & {"--target", "--embedded-size"}:
            flags += ["--embedded-size", "2GiB"]
        if catalogs.ON_POSTGRES and "--catalog" not in self.flags:
            flags += ["--catalog", catalogs.server().url(catalogs.database_of(self.data))]
        if self.certificate:
            flags += ["--tls-cert", self.certificate, "--tls-key", self.tls_key]
        return self.start_with_only(*flags, *self.flags)

    def start_with_only(self, *flags):
        line = self.launch([program("crowfly-gateway"), *flags], clean_environment(self.folder) | self.variables)
        ready = re.fullmatch(r"crowfly-gateway: serving (https?://([^/]+):(\d+))(?:, metrics at (\S+))?", line)
        assert ready, line
        self.url, self.host, self.port, self.metrics_url = ready[1], ready[2].strip("[]"), int(ready[3]), ready[4]
        if "CROWFLY_ROOT_ACCESS_KEY" in self.variables:
            self.access_key = self.variables["CROWFLY_ROOT_ACCESS_KEY"]
            self.secret_key = self.variables["CROWFLY_ROOT_SECRET_KEY"]
        else:
            stored = dict(line.split("=", 1) for line in (self.data / "root-key").read_text("utf-8-sig").split())
            self.access_key, self.secret_key = stored["AWS_ACCESS_KEY_ID"], stored["AWS_SECRET_ACCESS_KEY"]
        self.__dict__.pop("s3", None)  # Its connections were to the earlier process.
        return self

    def restart(self):
        self.stop()
        return self.start()

    def client_environment(self):
        """All the variables for a client program."""
        trust = {"AWS_CA_BUNDLE": str(self.certificate)} if self.certificate else {}
        token = {"AWS_SESSION_TOKEN": self.session_token} if self.session_token else {}
        return clean_environment(self.folder) | {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ACCESS_KEY_ID": self.access_key,
            "AWS_SECRET_ACCESS_KEY": self.secret_key,
            "AWS_DEFAULT_REGION": "us-east-1",
            **trust,
            **token,
        }

    def new_s3(self, **config):
        return self.new_client("s3", **config)

    def new_client(self, service, **config):
        """A boto3 client that never retries, so that no failure is hidden. `config` is botocore's."""
        defaults = {"region_name": "us-east-1", "retries": {"total_max_attempts": 1}, "max_pool_connections": 32}
        return boto3.client(
            service,
            endpoint_url=self.url,
            aws_access_key_id=self.access_key,
            aws_secret_access_key=self.secret_key,
            aws_session_token=self.session_token,
            verify=str(self.certificate) if self.certificate else None,
            config=Config(proxies={}, **(defaults | config)),
        )

    @cached_property
    def s3(self):
        return self.new_s3()

    def connect(self):
        tls = ssl.create_default_context(cafile=self.certificate) if self.certificate else None
        return wire.Connection(self.host, self.port, tls)

    def signed(self, method, path, **details):
        """A wire.Request, signed with the root key."""
        details["headers"] = {"x-amz-security-token": self.session_token} | (details.get("headers") or {})
        return wire.Request(self.url, method, path, **details).sign(self.access_key, self.secret_key)

    def send(self, request):
        with self.connect() as connection:
            return connection.exchange(request)

    def request(self, method, path, **details):
        return self.send(self.signed(method, path, **details))

    def status(self):
        return self.request("GET", "/_crowfly/v1/status").json()

    def space(self, *states):
        """Bytes that are free, reserved, live, retired, quarantined or the journal's, over all devices."""
        return sum(device[f"{state}_bytes"] for device in self.status()["devices"] for state in states)

    def probe(self, name):
        """The status and text of "health" or "ready", on the metrics port."""
        return fetch(self.metrics_url.replace("/metrics", f"/_crowfly/{name}"))

    def payload_bytes(self, **labels):
        return self.metric("crowfly_gateway_payload_bytes_total", **labels)

    def released_bytes(self, **labels):
        """That have left quarantine since it started."""
        return self.metric("crowfly_gateway_quarantine_released_bytes_total", **labels)

    def ever_quarantined(self):
        """Bytes, with those that the fence has released since it started."""
        return self.space("quarantined") + self.released_bytes()

    def ask_catalog(self, statement):
        """Gives rows. A SQLite catalog must not be in use, since only its gateway may open it."""
        if catalogs.ON_POSTGRES:
            statement = re.sub(r"\bx'(\w*)'", r"'\\x\1'::bytea", statement)
            rows = catalogs.server().sql(statement, catalogs.database_of(self.data))
            return [tuple(int(cell) if cell.isdigit() else cell for cell in row) for row in rows]
        return sqlite_file.ask(self.data / "catalog.db", statement)

    def assert_extents_partition_devices(self):
        """Stops the gateway."""
        devices = self.status()["devices"]
        self.stop()
        for device in devices:
            end = 256
            query = f"SELECT first_block, blocks FROM extents WHERE device = {device['id']} ORDER BY first_block"
            for first_block, blocks in self.ask_catalog(query):
                assert first_block == end and blocks > 0, f"device {device['id']}: gap or overlap at block {end}"
                end += blocks
            assert end == device["blocks"] - 256
