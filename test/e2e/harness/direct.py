"""A client of the layout protocol, written from docs/reference/protocol.md. It reads and writes the devices' files."""

import base64
import hashlib
import json
import os
import struct

from awscrt.checksums import crc32c
from jsonschema import Draft202012Validator

from harness.objects import b64, checksum
from harness.process import ROOT

BLOCK = 4096
SCHEMA = json.loads((ROOT / "schema/layout.schema.json").read_text())


def validated(message, kind=None):
    schema = {"$ref": f"#/$defs/{kind}", "$defs": SCHEMA["$defs"]} if kind else SCHEMA
    Draft202012Validator(schema).validate(message)
    return message


def blocks_for(size):
    return -(-size // BLOCK)


def shards_of(layout):
    return [shard for piece in layout["pieces"] for segment in piece["segments"] for shard in segment["shards"]]


def units(segment):
    """Each stripe unit of a segment, as its shard's index, its offset in that shard, and its length."""
    size, count = segment["stripe_unit"], len(segment["shards"])
    for unit, start in enumerate(range(0, segment["bytes"], size)):
        yield unit % count, unit // count * size, min(size, segment["bytes"] - start)


def shard_bytes(segment, index):
    return sum(length for shard, _, length in units(segment) if shard == index)


def crc_table(data, chunk):
    return b"".join(struct.pack("<I", crc32c(data[at : at + chunk])) for at in range(0, len(data), chunk))


def reserving(bucket, key, size):
    """The message for a reservation."""
    return {"bucket": bucket.name, "key": key, "bytes": size, "writes_parity": True}


class DirectClient:
    def __init__(self, bucket, targets=()):
        self.bucket = bucket
        self.gateway = bucket.gateway
        self.devices = {device["id"]: device for device in self.device_list()["devices"]}
        by_url = {target.url: target.file for target in targets}
        self.files = {
            number: by_url[device["paths"][0].split("?")[0]] if targets else self.gateway.device_file
            for number, device in self.devices.items()
        }

    def device_list(self):
        return validated(self.gateway.request("GET", "/_crowfly/v1/devices").json(), "device_list")

    def call(self, route, **message):
        return self.gateway.request("POST", f"/_crowfly/v1/{route}", body=json.dumps(message).encode())

    def ask(self, key, method="GET", headers=None, **details):
        return self.bucket.request(method, key, headers={"x-crowfly-layout": "1"} | (headers or {}), **details)

    def layout(self, key, **details):
        reply = self.ask(key, **details)
        assert reply.status == 200, reply
        layout = validated(json.loads(reply.headers["x-crowfly-layout"]))
        return validated(reply.json()) if layout.get("in_body") else layout

    def renew(self, layout):
        reply = self.call("renew", bucket=self.bucket.name, bucket_id=layout["bucket_id"], since=layout["feed"])
        return validated(reply.json(), "renewal")

    def hold(self, key, layout):
        blobs = [{"blob": piece["blob"], "generation": piece["generation"]} for piece in layout["pieces"]]
        return self.call("hold", bucket=self.bucket.name, key=key, blobs=blobs)

    def read_at(self, shard, offset, length):
        assert offset + length <= shard["blocks"] * BLOCK
        assert 256 <= shard["first_block"] <= self.devices[shard["device"]]["blocks"] - 256 - shard["blocks"]
        with self.files[shard["device"]].open("rb") as device:
            return os.pread(device.fileno(), length, shard["first_block"] * BLOCK + offset)

    def write_at(self, shard, offset, data):
        assert offset + len(data) <= shard["blocks"] * BLOCK
        with self.files[shard["device"]].open("r+b") as device:
            os.pwrite(device.fileno(), data, shard["first_block"] * BLOCK + offset)

    def flip_a_bit(self, shard, offset):
        self.write_at(shard, offset, bytes([self.read_at(shard, offset, 1)[0] ^ 0x10]))

    def read_shard(self, segment, index):
        shard, size = segment["shards"][index], shard_bytes(segment, index)
        data = self.read_at(shard, 0, size)
        table = crc_table(data, segment["chunk"])
        if "crc32c" in shard:
            assert base64.b64decode(shard["crc32c"]) == table
        else:
            assert self.read_at(shard, blocks_for(size) * BLOCK, len(table)) == table
            assert shard["table_sha256"] == b64(hashlib.sha256(table).digest())
        return data

    def read_segment(self, segment):
        shards = [self.read_shard(segment, index) for index in range(len(segment["shards"]))]
        return b"".join(shards[index][offset : offset + length] for index, offset, length in units(segment))

    def read(self, layout):
        """All that the layout covers, verified."""
        data = b""
        for piece in layout["pieces"]:
            assert piece["object_offset"] == layout["pieces"][0]["object_offset"] + len(data)
            start = piece["blob_offset"] - piece["segments"][0]["offset"]
            data += b"".join(map(self.read_segment, piece["segments"]))[start : start + piece["length"]]
        return data

    def reserve(self, key, size, **part):
        reply = self.call("reserve", **reserving(self.bucket, key, size) | part)
        return Reservation(self, validated(reply.json(), "grant"))

    def reserve_batch(self, *runs):
        reply = self.call("reserve-batch", bucket=self.bucket.name, runs=runs)
        return Reservation(self, validated(reply.json(), "grant"))

    def put(self, key, data, **headers):
        reservation = self.reserve(key, len(data))
        return validated(self.call("commit", **reservation.write(data), headers=headers).json(), "commit")["etag"]


class Reservation:
    def __init__(self, client, grant):
        self.client = client
        self.blob = grant["blob"]
        self.segments = grant["segments"]

    def shards(self):
        return [shard for segment in self.segments for shard in segment["shards"]]

    def extend(self, **fields):
        reply = self.client.call("extend", blob=self.blob, **fields)
        self.segments += validated(reply.json(), "grant")["segments"]

    def record_controllers(self, devices=None):
        """As the files that this client writes, for which no target can speak: what it leaves in quarantine stays."""
        paths = {number: self.client.files[number].as_uri() for number in devices or self.client.devices}
        host_nqn = "nqn.2026-12.test:writer"
        self.extend(controllers=[{"device": n, "path": p, "host_nqn": host_nqn, "id": 7} for n, p in paths.items()])

    def write_shard(self, shard, data, chunk):
        table, blocks = crc_table(data, chunk), blocks_for(len(data))
        self.client.write_at(shard, 0, data.ljust(blocks * BLOCK, b"\0"))
        if len(table) <= 16 * 4:
            return shard | {"blocks": blocks, "crc32c": b64(table)}
        self.client.write_at(shard, blocks * BLOCK, table.ljust(blocks_for(len(table)) * BLOCK, b"\0"))
        return shard | {"blocks": blocks + blocks_for(len(table)), "table_sha256": b64(hashlib.sha256(table).digest())}

    def write_segment(self, granted, data):
        segment, size = granted | {"bytes": len(data)}, granted["stripe_unit"]
        dealt = [b""] * len(granted["shards"])
        for unit, (index, _, length) in enumerate(units(segment)):
            dealt[index] += data[unit * size : unit * size + length]
        pairs = zip(granted["shards"], dealt, strict=True)
        return segment | {"shards": [self.write_shard(shard, part, granted["chunk"]) for shard, part in pairs if part]}

    def write(self, data, record=True):
        """Returns the message that would commit it."""
        if record:
            self.record_controllers()
        segments = [
            self.write_segment(granted, data[granted["offset"] : granted["offset"] + granted["bytes"]])
            for granted in self.segments
            if granted["offset"] < len(data)
        ]
        assert sum(segment["bytes"] for segment in segments) == len(data)
        whole = {"algorithm": "CRC32C", "value": checksum("CRC32C", data)}
        return {"blob": self.blob, "segments": segments, "checksum": whole}

    def write_batch(self, bodies):
        """Each body takes a block of the first run. Returns the objects of a commit."""
        self.record_controllers()
        run, objects = self.segments[0], []
        for index, (key, body) in enumerate(bodies):
            shard = run["shards"][0] | {"first_block": run["shards"][0]["first_block"] + index, "blocks": 1}
            segment = self.write_segment(run | {"shards": [shard]}, body)
            whole = {"algorithm": "CRC32C", "value": checksum("CRC32C", body)}
            objects.append({"key": key, "segments": [segment], "checksum": whole})
        return objects

    def release(self, in_doubt=()):
        assert self.client.call("release", blob=self.blob, in_doubt=list(in_doubt)).status == 204
