"""See docs/internals/simulation.md. CROWFLY_SIMULATION_SEEDS=7 or =100-199 runs those seeds too."""

import json
import os
import shlex
import subprocess
from collections import Counter
from pathlib import Path

import pytest

BIN = Path(os.environ["CROWFLY_BIN"])
QUICK_BATCH = range(1, 41)
RARE_PATHS = [
    "hold",
    "renewal",
    "layout reused",
    "batch committed",
    "byte recovered",
    "request retried",
    "fallback",
    "object evicted",
    "cache miss",
    "reservation lapsed",
    "arena quarantined",
    "rebuild begun",
    "damage found",
    "start with a device down",
    "write refused after a failed sync",
    "unsynced page lost",
    "drive replaced",
    "lost writes noticed",
    "silent failure noticed",
    "damaged catalog served",
    "event replayed",
    "catalog restored",
    "catalog rolled forward",
    "journal unavailable",
    "gateway displaced",
    "upload outlived a restore",
]
LATE_WRITES = ["--faults", "isolation,late link"]
# What each must show itself as, and the faults that one needs which a random few would seldom bring together.
PLANTED_BUGS = {
    "no-flush": ({"wrong bytes", "lost object"}, ["--faults", "power cut everywhere"]),
    "early-reclaim": ({"wrong bytes"}, []),
    "no-quarantine": ({"unfenced write"}, LATE_WRITES),
    "no-lease-check": ({"wrong bytes"}, ["--faults", "late link,late thread"]),
    "no-log-rewrite": ({"lost commit", "not linearizable"}, ["--faults", "failed sync,power cut"]),
    "no-delete-event": ({"wrong change record"}, []),
    "no-cache-uses": ({"wrong eviction"}, []),
    "no-pings": ({"false health"}, ["--faults", "dead namespace"]),
    "no-rollback-check": ({"lost object"}, ["--faults", "old image"]),
    "early-answer": ({"not linearizable"}, ["--faults", "lost folder"]),
    "early-reuse": ({"unfenced write"}, ["--faults", "lost folder"]),
    "no-fence-check": ({"not linearizable"}, ["--faults", "pause"]),
    "no-term-lease": ({"not linearizable"}, ["--faults", "pause"]),
    "stale-tail": ({"not linearizable", "lost object", "wrong bytes", "takeover"}, ["--faults", "hidden tail"]),
}


def simulate(seed, *flags, program="crowfly-simulation"):
    run = subprocess.run([BIN / program, str(seed), *flags], capture_output=True, text=True, check=False)
    assert run.returncode in (0, 1), f"{program} {seed} ended with {run.returncode}: {run.stderr}"
    result = json.loads(run.stdout)
    assert ("failed" in result) == (run.returncode == 1)
    return result


def passing(seed, *flags):
    result = simulate(seed, *flags)
    assert "failed" not in result, f"replay it with: crowfly-simulation {seed} {shlex.join([*flags, '--trace'])}"
    return result


def test_a_quick_batch_passes_and_takes_the_rare_paths():
    counters = sum((Counter(passing(seed)["counters"]) for seed in QUICK_BATCH), Counter())
    assert [path for path in RARE_PATHS if not counters[path]] == []


def test_a_late_write_lands_in_quarantine():
    assert any(passing(seed, *LATE_WRITES)["counters"].get("write landed in quarantine") for seed in QUICK_BATCH)


def test_a_seed_replays():
    first, second = simulate(1), simulate(2)
    assert (simulate(1, "--trace"), simulate(2)) == (first, second)
    assert first["fingerprint"] != second["fingerprint"]


@pytest.mark.parametrize("bug", PLANTED_BUGS)
def test_a_planted_bug_is_caught(bug):
    signs, flags = PLANTED_BUGS[bug]
    results = ((seed, simulate(seed, *flags, program=f"crowfly-simulation-{bug}")) for seed in range(1, 201))
    seed = next((seed for seed, result in results if result.get("failed") in signs), None)
    assert seed, f"no seed showed it as any of {signs}"
    passing(seed, *flags)


if asked := os.environ.get("CROWFLY_SIMULATION_SEEDS"):
    first, _, last = asked.partition("-")

    @pytest.mark.parametrize("seed", range(int(first), int(last or first) + 1))
    def test_another_seed(seed):
        passing(seed)
