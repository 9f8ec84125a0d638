"""The PUTs that go on during every trial, as a process of its own, so that a benchmark which forks has no threads.

It reads a line of presigned URLs, says that it is ready, and writes until it reads another line. It then prints the
rate that it reached. It needs only the standard library, and so starts at once.
"""

import http.client
import itertools
import os
import sys
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import urlsplit

PUTS_A_SECOND = 50
OBJECT_BYTES = 4 << 10
CONNECTIONS = 16  # So that a server which takes 0.3 s to answer still gets the whole rate.


def write(urls: Sequence[str], first_turn: int, began: float, ending: threading.Event) -> int:
    """Gives how many PUTs it began. One that is late goes at once, so that a slow server is not let off."""
    body, count = os.urandom(OBJECT_BYTES), 0
    server = urlsplit(urls[0])
    kind = http.client.HTTPSConnection if server.scheme == "https" else http.client.HTTPConnection
    with closing(kind(server.netloc, timeout=120)) as connection:
        for turn in itertools.count(first_turn, CONNECTIONS):
            if ending.wait(began + turn / PUTS_A_SECOND - time.monotonic()):
                break
            url = urlsplit(urls[turn % len(urls)])
            connection.request("PUT", f"{url.path}?{url.query}", body)
            reply = connection.getresponse()
            text = reply.read()
            if reply.status != 200:
                sys.exit(f"a background PUT got {reply.status}: {text[:500]!r}")
            count += 1
    return count


def main() -> None:
    urls, began, ending = input().split(), time.monotonic(), threading.Event()
    with ThreadPoolExecutor(CONNECTIONS) as threads:
        writers = [threads.submit(write, urls, turn, began, ending) for turn in range(CONNECTIONS)]
        print("ready", flush=True)
        sys.stdin.readline()
        ending.set()
        seconds = time.monotonic() - began
    print(sum(writer.result() for writer in writers) / seconds)


if __name__ == "__main__":
    main()
