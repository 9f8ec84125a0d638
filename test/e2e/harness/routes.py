"""The gateway's own table of routes."""

import json
import subprocess
from types import SimpleNamespace

from harness.process import program


def route_table(*headers):
    """A route that is built also has its `parameters`, and what it does with each of those `headers`."""
    text = subprocess.run([program("crowfly-route-table"), *headers], capture_output=True, check=True).stdout
    return [SimpleNamespace(**route) for route in json.loads(text)]
