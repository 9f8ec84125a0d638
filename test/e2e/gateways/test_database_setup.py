"""Reaching the database: its URL, TLS, and the documented set-up."""

import re
import shutil

import pytest

from harness.command import Command
from harness.gateway import Gateway, make_certificate
from harness.objects import Bucket
from harness.process import ROOT, StartRefused
from harness.tls_relay import TlsRelay
from postgres import ACCOUNT, PASSWORD, Postgres, run

# Whatever libpq makes of these, it is a port of this machine: the variable below overrides any host's name.
MISWRITTEN = [
    "postgresql://me:SECRET/SECRET@127.0.0.1:1/db",
    "postgresql://me:SECRET@SECRET@127.0.0.1:1/db",
    "postgresql://me:1/SECRET@127.0.0.1:1/db",
    "postgresql://me:SECRET@SECRET/SECRET@127.0.0.1:1/db",
    "postgresql://me:1/SECRET?user=SECRET@127.0.0.1",
    "postgresql://me@site:SECRET@127.0.0.1:1/db",
    "postgresql://me:SECRET/db",
    "postgresql://me:SECRET%40127.0.0.1/db",
    "postgresql://me%3ASECRET@127.0.0.1:1/db",
    "postgresql://me%3ASECRET%40127.0.0.1:1/db",
    "postgresql://127.0.0.1?password=SECRET@SECRET",
    "postgresql://127.0.0.1:1/db&password=SECRET",
    "postgresql://127.0.0.1:1/db password=SECRET",
    "postgresql://127.0.0.1:1/db?password=SECRET&SECRET",
    "postgresql://127.0.0.1:1/postgresql://me:SECRET%40host/db",
    "host=127.0.0.1 port=1 password=SECRET",
]
LOOPBACK = {"PGHOSTADDR": "127.0.0.1", "PGPORT": "1"}


def test_no_part_of_a_password_is_shown_however_the_url_is_written(own, work):
    running = own(Gateway, variables=LOOPBACK).start()
    crowfly = Command(running, work)
    for url in MISWRITTEN:
        with pytest.raises(StartRefused, match="percent-encoded") as refusal:
            own(Gateway, "--catalog", url, variables=LOOPBACK).start()
        assert "SECRET" not in refusal.value.message + crowfly.fails("admin", "move-catalog", url), url
    assert b"SECRET" not in running.request("POST", "/_crowfly/v1/move-catalog", body=b'{"url": "SECRET').body
    assert "SECRET" not in running.log() + (running.data / "audit.log").read_text()

    unquoted = ["host=127.0.0.1", "password=SECRET"]
    assert "SECRET" not in crowfly.fails("admin", "move-catalog", *unquoted, status=2)
    for flags in (["--catalog", *unquoted], ["--catalgo", MISWRITTEN[0]], [f"--catalgo={MISWRITTEN[0]}"]):
        with pytest.raises(StartRefused, match="not expected") as refusal:
            own(Gateway, *flags).start()
        assert "SECRET" not in refusal.value.message


def test_a_password_with_any_characters_works_once_it_is_encoded(postgres, own, work):
    name = postgres.new_database()
    postgres.sql(f"ALTER ROLE {name} PASSWORD 'SECRET@/&%:?'")
    encoded = "SECRET%40%2F%26%25:?"
    place = f"127.0.0.1:{postgres.port}/{name}"
    for url in (f"postgresql://{name}:{encoded}@{place}", f"postgresql://{place}?user={name}&password={encoded}"):
        gateway = own(Gateway, "--catalog", url, data=work / "data").start()
        assert "SECRET" not in Command(gateway, work)("admin", "status") + gateway.log()
        gateway.stop()


def test_the_documented_setup_needs_no_superuser(postgres, own):
    statements = re.findall(
        r"^    ((?:CREATE|GRANT) .*;)$", (ROOT / "docs/operating/scaling.md").read_text(), re.MULTILINE
    )
    postgres.sql(f"CREATE ROLE manager LOGIN CREATEROLE CREATEDB PASSWORD '{PASSWORD}'")
    for statement in statements:
        run("psql", postgres.url("postgres", "manager"), "-X", "-c", statement.replace("...", PASSWORD))
    bucket = Bucket(own(Gateway, "--catalog", postgres.url("catalog", "crowfly")).start())
    bucket.put("key", b"data")
    assert bucket.get("key") == b"data"


def exercise(gateway, work):
    """With answers of many lengths."""
    bucket, keys = Bucket(gateway), [f"{number:02}" + "k" * 1000 for number in range(48)]
    for key in keys:
        bucket.put(key, b"data")
    for count in range(1, len(keys)):
        assert [one["Key"] for one in bucket.list_objects_v2(MaxKeys=count)["Contents"]] == keys[:count]
    Command(gateway, work)("admin", "snapshot")
    assert "no problems" in Command(gateway, work)("admin", "check", "--data")
    assert "is away" not in gateway.log()


@pytest.fixture
def tls_postgres():
    server = Postgres("fsync=off", "ssl=on")
    try:
        server.certificate, key = make_certificate(server.folder)
        if ACCOUNT:
            shutil.chown(key, ACCOUNT["user"])
        server.certificate.chmod(0o644)
        server.settings += [f"ssl_cert_file={server.certificate}", f"ssl_key_file={key}"]
        yield server.start()
    finally:
        server.close()


def test_a_database_is_reached_over_verified_tls(tls_postgres, own, work):
    url = tls_postgres.url(tls_postgres.new_database()) + "?sslmode=verify-full&sslrootcert="
    with pytest.raises(StartRefused, match="certificate verify failed"):
        own(Gateway, "--catalog", f"{url}{make_certificate(work)[0]}").start()
    exercise(own(Gateway, "--catalog", f"{url}{tls_postgres.certificate}").start(), work)
    encrypted = (
        "SELECT DISTINCT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = 'crowfly'"
    )
    assert tls_postgres.sql(encrypted) == [["t"]]


def test_an_answer_in_long_tls_records_is_read_to_its_end(postgres, own, work):
    certificate, key = make_certificate(work)
    with TlsRelay(postgres, certificate, key) as relay:
        url = f"{relay.url(postgres.new_database())}?sslmode=verify-full&sslrootcert={certificate}&gssencmode=disable"
        gateway = own(Gateway, "--catalog", url).start()
        exercise(gateway, work)
        assert relay.long_answers > 0
        gateway.stop()


@pytest.mark.parametrize("flag", ["--restore", "--target"])
def test_a_url_under_the_wrong_flag_is_not_shown(own, flag):
    with pytest.raises(StartRefused, match="--catalog") as refusal:
        own(Gateway, flag, "postgresql://crowfly:SECRET@127.0.0.1:1/db").start()
    assert "SECRET" not in refusal.value.message
