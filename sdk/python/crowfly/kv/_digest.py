"""Short names for settings."""

import hashlib
import json


def digest(*values: object) -> str:
    """32 hex digits, the same in every process. What JSON cannot hold counts by its repr."""
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=repr).encode()).hexdigest()[:32]
