"""Losing a gateway's machine, and bringing it back."""

import shutil
import signal

from harness import catalogs
from harness.process import suspend


def lose(gateway):
    if gateway.process:
        gateway.kill()
    shutil.rmtree(gateway.data, ignore_errors=True)
    catalogs.lose(gateway.data)


def restore(gateway, source="pool", flags=()):
    """With only the root secret, unless it has other variables."""
    before = gateway.flags, gateway.variables
    gateway.flags = [*gateway.flags, "--restore", source, *flags]
    gateway.variables = gateway.variables or {"CROWFLY_ROOT_SECRET_KEY": gateway.secret_key}
    try:
        gateway.start()
    finally:
        gateway.flags, gateway.variables = before


def leave_behind(gateway):
    """No earlier copy of the catalog then knows where the journal goes on."""
    gateway.restart().restart()
    for _ in range(2):  # The first one's anchor still lists the logs that it lets go.
        assert gateway.request("POST", "/_crowfly/v1/snapshot", body=b"{}").status == 204


def keep_a_copy(gateway, folder):
    """Of a gateway's data folder and catalog, as a disk's snapshot would be."""
    if gateway.process:
        suspend(gateway.process)
    shutil.copytree(gateway.data, folder, ignore=shutil.ignore_patterns("catalog-copies"))
    if gateway.process:
        gateway.signal(signal.SIGCONT)
    if catalogs.ON_POSTGRES:
        catalogs.dump(gateway.data, folder / "dump")


def put_back(gateway, folder):
    lose(gateway)
    shutil.copytree(folder, gateway.data)
    if catalogs.ON_POSTGRES:
        catalogs.load(gateway.data, folder / "dump")


def journal_logs(gateway):
    """Of a gateway that is not running."""
    query = "SELECT e.device, first_block FROM journal_logs l JOIN extents e ON owner = l.id ORDER BY 1, 2"
    return [{"device": device, "first_block": first_block} for device, first_block in gateway.ask_catalog(query)]
