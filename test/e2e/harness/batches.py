"""Batches of layouts, unpacked as docs/reference/protocol.md says."""

import base64
import io

from harness.direct import BLOCK, validated
from harness.objects import b64


class Packed:
    def __init__(self, data):
        self.stream, self.size = io.BytesIO(data), len(data)

    def more(self):
        return self.stream.tell() < self.size

    def number(self):
        (byte,) = self.stream.read(1)
        return byte if byte < 0x80 else byte - 0x80 + (self.number() << 7)

    def string(self):
        length = self.number()
        data = self.stream.read(length)
        assert len(data) == length
        return data


def unpack_shard(packed):
    shard = {name: packed.number() for name in ["device", "first_block", "blocks"]}
    return shard | {["crc32c", "table_sha256"][packed.number()]: b64(packed.string())}


def unpack_placement(packed):
    assert (packed.number(), packed.number()) == (1, 0)
    segments, offset = [], 0
    for _ in range(packed.number()):
        size, unit, chunk, redundancy = (packed.number() for _ in range(4))
        assert redundancy in (0, 1)
        parity = packed.number() if redundancy else 0
        shards = [unpack_shard(packed) for _ in range(packed.number())]
        segment = {"offset": offset, "bytes": size, "stripe_unit": unit * BLOCK, "chunk": chunk * BLOCK}
        segments.append(
            segment | ({"shards": shards[:-parity], "parity": shards[-parity:]} if parity else {"shards": shards})
        )
        offset += size
    return segments


def unpack_pieces(packed):
    assert packed.number() == 1
    pieces, offset = [], 0
    while packed.more():
        piece = {"object_offset": offset, "length": packed.number(), "blob": packed.string().hex()}
        piece |= {"generation": packed.number(), "blob_offset": packed.number()}
        pieces.append(piece | {"segments": unpack_placement(Packed(packed.string()))})
        offset += piece["length"]
    return pieces


def unpack_object(packed):
    found = {"key": packed.string().decode(), "etag": packed.string().decode(), "size": packed.number()}
    found |= {"modified_ms": packed.number(), "version_id": packed.string().decode(), "row": packed.number()}
    layout = packed.string()
    return found | {"layout_bytes": len(layout), "pieces": unpack_pieces(Packed(layout)) if layout else None}


def batch_in(reply):
    """The reply's message, with a list for its objects."""
    assert reply.status == 200, reply
    message = validated(reply.json(), "batch")
    packed, objects = Packed(base64.b64decode(message.get("objects", ""))), []
    while packed.more():
        objects.append(unpack_object(Packed(packed.string())))
    return message | {"objects": objects}
