"""Random operations, through both paths, against the gateway and a model of S3.

CROWFLY_MODEL_SEEDS=7 or CROWFLY_MODEL_SEEDS=100-199 runs those seeds too, each as a test of its own.
"""

import os
from collections import Counter
from contextlib import closing

import pytest

from model.choices import OPERATIONS
from model.walk import Disagreement, Walk

SEEDS = [1, 2, 3]
STEPS = 2000
READ_FAULTS = "NoSuchKey NoSuchVersion MethodNotAllowed PreconditionFailed NotModified"
FAULTS = {
    "put": "PreconditionFailed NoSuchKey InvalidRequest",
    "get": f"{READ_FAULTS} InvalidRange",
    "head": READ_FAULTS,
    "copy": "NoSuchKey NoSuchVersion PreconditionFailed InvalidRequest",
    "append": "InvalidWriteOffset NoSuchKey PreconditionFailed",
    "rename": "NoSuchKey PreconditionFailed",
    "rename_many": "NoSuchKey PreconditionFailed",
    "delete": "AccessDenied PreconditionFailed NoSuchKey",
    "put_part": "NoSuchUpload",
    "copy_part": "NoSuchKey PreconditionFailed",
    "complete": "InvalidPart InvalidPartOrder EntityTooSmall",
    "put_tags": "NoSuchKey MethodNotAllowed",
    "get_retention": "NoSuchObjectLockConfiguration",
    "put_retention": "AccessDenied InvalidRequest",
    "set_versioning": "InvalidBucketState",
}
EVENTS = [
    "a null version was replaced from beneath a newer one",
    "a default retention was applied",
    "two versions had one ETag",
    "an old version was read",
    "a later part was read",
    "a handle outlived its version",
    "a handle's version became an old one",
    "an old version was restored by a copy",
    "an append made an object",
    "an object that came in parts was appended to",
    "a key was renamed onto itself",
    "a rename's source was another's destination",
    "a rename was refused for another's fault",
    "a legal hold kept a version",
    "compliance mode withstood a bypass",
    "governance mode was bypassed",
    "an old version became current again",
    "a delete marker was deleted",
    "a batch was partly refused",
    "an upload of several parts was completed",
    "a retention was weakened with a bypass",
    "a retention was extended",
    "a page of nothing but common prefixes had a next",
    "a page began amid a key's versions",
]


def walk(start_gateway, seed):
    # The lease is short, so that blocks which were freed too soon are reused during the walk.
    gateway = start_gateway("--lease", "3s")
    with closing(Walk(gateway, seed)) as walked:
        walked.run(STEPS)
        moved = walked.send("sdk", "stats", {})
    assert moved["gateway_bytes"] == 0
    assert min(moved["direct_read_bytes"], moved["direct_write_bytes"], moved["layouts_reused"]) > 0
    gateway.assert_extents_partition_devices()
    gateway.device_file.unlink()
    return walked


def test_the_gateway_answers_as_the_model_does_and_every_rare_outcome_occurs(start_gateway):
    outcomes, events = Counter(), Counter()
    for seed in SEEDS:
        walked = walk(start_gateway, seed)
        outcomes.update(walked.outcomes)
        events.update(walked.model.events)
    wanted = [
        (way, operation, outcome)
        for operation, (_, ways) in OPERATIONS.items()
        for way in ways
        for outcome in ["ok", *FAULTS.get(operation, "").split()]
    ]
    assert [outcome for outcome in wanted if not outcomes[outcome]] == []
    assert [event for event in EVENTS if not events[event]] == []


if asked := os.environ.get("CROWFLY_MODEL_SEEDS"):
    first, _, last = asked.partition("-")

    @pytest.mark.parametrize("seed", range(int(first), int(last or first) + 1))
    def test_another_seed(start_gateway, seed):
        walk(start_gateway, seed)


@pytest.mark.parametrize(
    ("way", "operation", "ignored"),
    [
        ("sdk", "get", "version"),
        ("sdk", "put", "if_none_match"),
        ("sdk", "put", "hold"),
        ("plain", "put", "tags"),
        ("plain", "delete", "if_match"),
        ("plain", "list_versions", "delimiter"),
    ],
)
def test_a_server_that_ignores_an_argument_is_caught(start_gateway, way, operation, ignored):
    class Forgetful(Walk):
        forgot = False

        def send(self, by, name, given):
            if (by, name) == (way, operation) and ignored in given:
                given, self.forgot = {field: value for field, value in given.items() if field != ignored}, True
            return super().send(by, name, given)

    with closing(Forgetful(start_gateway(), SEEDS[0])) as walked, pytest.raises(Disagreement):
        walked.run(STEPS)
    assert walked.forgot


def test_a_seed_replays(start_gateway):
    def steps():
        with closing(Walk(start_gateway(), SEEDS[0])) as walked:
            walked.run(300)
        return [(way, name, given.get("key"), answer.get("code")) for way, name, given, answer in walked.history]

    assert steps() == steps()
