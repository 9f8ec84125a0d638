"""Writes three shards at once, and reads them back in order. Usage: with_asyncio.py BUCKET"""

import asyncio
import sys

import crowfly.aio


async def write_shard(s3: crowfly.aio.Client, bucket: str, key: str) -> None:
    async with s3.open_writer(Bucket=bucket, Key=key) as writer:
        for _ in range(4):
            await writer.write(bytes(1 << 20))


async def main(bucket: str) -> None:
    keys = [f"shards/{number}" for number in range(3)]
    async with crowfly.aio.client("s3") as s3:
        await asyncio.gather(*(write_shard(s3, bucket, key) for key in keys))
        async for shard in s3.get_many(Bucket=bucket, Keys=keys):
            print(f"read {len(shard)} bytes")
        print(s3.stats()["fallbacks"] or "no fallback")


asyncio.run(main(sys.argv[1]))
