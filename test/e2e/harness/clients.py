"""Other people's S3 clients, each set up as its users would for a server that is not AWS."""

import os
import socketserver
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "crowfly"
DEBIAN = Path("/usr/bin")
PYPI = CACHE / "pypi-clients/bin"
CONDA = CACHE / "conda-clients/bin"
ADMIN_TOOLS = CACHE / "admin-tools"
CURRENT_AWS = CACHE / "awscli/bin/aws"
WRITES = ["PutObject", "CopyObject", "CreateMultipartUpload", "DeleteObject", "DeleteObjects"]


@contextmanager
def dead_end_proxy():
    """Gives a proxy's address. It passes nothing on, and fails the test if a client asks it for anything."""
    asked = []

    class Refuse(socketserver.StreamRequestHandler):
        timeout = 5

        def handle(self):
            asked.append(self.rfile.readline(200))

    with socketserver.TCPServer(("127.0.0.1", 0), Refuse) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield server.server_address
        finally:
            server.shutdown()
    assert asked == [], "a client looked for a host other than the gateway"


@contextmanager
def copying_nothing(gateway):
    def counts():
        return gateway.payload_bytes(), [gateway.metric("crowfly_gateway_requests_total", operation=o) for o in WRITES]

    before = counts()
    yield
    assert counts() == before


class Client:
    """Any program that reads AWS's variables. Its home is `folder`."""

    def __init__(self, program, gateway, folder, proxy):
        assert Path(program).exists(), f"{program} is missing; run scripts/test clients"
        self.command = [program]
        self.gateway = gateway
        self.folder = folder
        self.environment = gateway.client_environment() | {
            "HOME": str(folder),
            "AWS_REGION": "us-east-1",
            "AWS_MAX_ATTEMPTS": "1",
            "no_proxy": gateway.host,
            **dict.fromkeys(["http_proxy", "https_proxy"], "http://{}:{}".format(*proxy)),
        }
        if gateway.certificate:
            self.environment["SSL_CERT_FILE"] = str(gateway.certificate)
        self.configure()

    def configure(self):
        pass

    def run(self, *words, succeeds=True, **variables):
        """Returns its output and its errors."""
        command, environment = [*self.command, *map(str, words)], self.environment | variables
        done = subprocess.run(
            command, env=environment, cwd=self.folder, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        assert (done.returncode == 0) == succeeds, f"{words}:\n{done.stdout[-2000:]}\n{done.stderr[-4000:]}"
        return done.stdout, done.stderr

    def __call__(self, *words, **options):
        return self.run(*words, **options)[0]


# The tools that sync. A place is a Path, or an s3:// URI that ends in a slash. `sync` also deletes what is surplus.


class Aws(Client):
    def configure(self):
        self.command += ["--endpoint-url", self.gateway.url]

    def sync(self, source, destination):
        self("s3", "sync", "--delete", source, destination)

    def remove_bucket(self, uri):
        self("s3", "rb", "--force", uri)


class Rclone(Client):
    def configure(self):
        # A remote named s3 reads s3://bucket as a path of its own.
        settings = f"[s3]\ntype = s3\nprovider = Other\nenv_auth = true\nendpoint = {self.gateway.url}\n"
        (self.folder / "rclone.conf").write_text(settings + "upload_cutoff = 8M\n")
        self.command += ["--config", self.folder / "rclone.conf", "--retries", "1", "--low-level-retries", "1"]
        # Debian's rclone cannot start with this variable set. It reads SSL_CERT_FILE.
        self.environment.pop("AWS_CA_BUNDLE", None)

    def sync(self, source, destination):
        self("sync", source, destination)

    def remove_bucket(self, uri):
        self("purge", uri)


class S3cmd(Client):
    def configure(self):
        address = f"{self.gateway.host}:{self.gateway.port}"
        settings = {
            "access_key": self.gateway.access_key,
            "secret_key": self.gateway.secret_key,
            "host_base": address,
            "host_bucket": address,
            "use_https": bool(self.gateway.certificate),
            "ca_certs_file": self.gateway.certificate or "",
        }
        (self.folder / ".s3cfg").write_text("[default]\n" + "".join(f"{n} = {v}\n" for n, v in settings.items()))

    def run(self, *words, **options):
        """It only warns of a digest that differs, and of a request that it had to send again."""
        output, errors = super().run(*words, **options)
        assert "WARNING" not in errors, errors
        return output, errors

    def sync(self, source, destination):
        places = [f"{place}/" if isinstance(place, Path) else place for place in (source, destination)]
        self("sync", "--delete-removed", *places)

    def remove_bucket(self, uri):
        self("del", "--recursive", "--force", uri)
        self("rb", uri)


class S5cmd(Client):
    def configure(self):
        self.command += ["--endpoint-url", self.gateway.url, "--retry-count", "0"]

    def sync(self, source, destination):
        source = f"{source}/" if isinstance(source, Path) else f"{source}*"
        self("sync", "--delete", "--part-size", "8", source, f"{str(destination).rstrip('/')}/")

    def remove_bucket(self, uri):
        self("rm", f"{uri}*")
        self("rb", uri.rstrip("/"))


class Mc(Client):
    """It calls the gateway s3."""

    def configure(self):
        key = ":".join(filter(None, [self.gateway.access_key, self.gateway.secret_key, self.gateway.session_token]))
        self.environment |= {"MC_HOST_s3": self.gateway.url.replace("://", f"://{key}@"), "MC_NO_COLOR": "1"}

    def sync(self, source, destination):
        places = [str(place).replace("s3://", "s3/") for place in (source, destination)]
        self("mirror", "--overwrite", "--remove", *places)

    def remove_bucket(self, uri):
        self("rb", "--force", uri.replace("s3://", "s3/"))


class Tofu(Client):
    def configure(self):
        self.environment |= {"CHECKPOINT_DISABLE": "1", "TF_INPUT": "0", "TF_CLI_ARGS": "-no-color"}


class Restic(Client):
    def configure(self):
        self.environment["RESTIC_PASSWORD"] = "of the test's repository"
        self.command += ["--no-cache"]
