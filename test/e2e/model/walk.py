"""Runs each operation on the gateway and on the model, and compares the answers."""

from collections import Counter

from harness.objects import etag_of
from model.answers import Refusal
from model.choices import BUCKETS, Choices
from model.direct import Layouts, Sdk
from model.plain import Plain
from model.s3 import S3


class Disagreement(AssertionError):
    pass


def brief(fields):
    return {n: f"{len(v)} bytes, {etag_of(v)}" if isinstance(v, bytes) else v for n, v in fields.items()}


class Walk:
    def __init__(self, gateway, seed):
        self.seed = seed
        self.model = S3()
        self.choices = Choices(seed, self.model)
        self.ways = {"plain": Plain(gateway), "layouts": Layouts(gateway), "sdk": Sdk(gateway)}
        self.history = []
        self.outcomes = Counter()  # By way, operation, and error code or "ok".

    def close(self):
        self.ways["sdk"].close()

    def run(self, steps):
        for bucket in BUCKETS:
            self.step("plain", "create_bucket", {"bucket": bucket, "lock": bucket == "locked"})
        self.step("plain", "set_versioning", {"bucket": "versioned", "status": "Enabled"})
        for _ in range(steps):
            self.step(*self.choices.next())
        self.read_everything()

    def read_everything(self):
        for name, bucket in self.model.buckets.items():
            self.step("plain", "list_versions", {"bucket": name, "page": 1000})
            for key, stack in bucket.in_order():
                for version in stack:
                    for way in ("plain", "sdk"):
                        self.step(way, "get", {"bucket": name, "key": key, "version": version.id})

    def send(self, way, operation, given):
        return self.ways[way].run(operation, given)

    def step(self, way, operation, given):
        answer = self.send(way, operation, given)
        self.history.append((way, operation, given, answer))
        self.model.told, self.model.is_direct = answer, way == "sdk"
        if operation.startswith("rename") and "status" not in answer:
            pages = self.send("plain", "list_versions", {"bucket": given["bucket"], "page": 1000})["pages"]
            self.model.newest = {entry[0]: entry[3] for page in pages for entry in page["entries"] if entry[4]}
        try:
            right = getattr(self.model, operation)(**given)
        except Refusal as refusal:
            # These replies have no body to hold a code.
            is_bare = operation == "head" or answer.get("status") == 304
            for status, code in refusal.faults:
                if status == answer.get("status") and (is_bare or code == answer["code"]):
                    self.outcomes[way, operation, code] += 1
                    return
            self.disagree(f"one of {refusal.faults}")
        if wrong := {name: value for name, value in right.items() if name not in answer or value != answer[name]}:
            self.disagree(brief(wrong))
        if "status" in answer:
            self.disagree("success")
        self.outcomes[way, operation, "ok"] += 1

    def disagree(self, right):
        last = self.history[-1][2]
        lines = [
            f"  {number}: {way} {operation} {brief(given)}\n      -> {brief(answer)}"
            for number, (way, operation, given, answer) in enumerate(self.history)
            if given.get("bucket") == last.get("bucket") and given.get("key") in (None, last.get("key"))
        ]
        raise Disagreement(
            f"CROWFLY_MODEL_SEEDS={self.seed} replays this. The last of these steps should have given {right}:\n"
            + "\n".join(lines[-8:])
        ) from None
