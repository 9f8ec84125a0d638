import re

from harness.process import Server, clean_environment, program


class Target(Server):
    """A crowfly-target on a file of its own. It keeps its port when started again."""

    host = "127.0.0.1"

    def __init__(self, folder, *flags, size="256MiB", block_size=4096, jbof=None):
        super().__init__(folder)
        self.file = folder / "device.img"
        self.nqn = f"nqn.2026-12.test:{folder.name}"
        self.flags = ["--file", self.file, "--nqn", self.nqn, "--size", size, "--block-size", block_size, *flags]
        self.jbof = jbof
        self.port = 0
        self.url = None

    def start(self):
        self.port = self.port or self.reserve_port()
        command = [program("crowfly-target"), "--listen", f"{self.host}:{self.port}", *self.flags]
        ready = re.search(r"nvme\+tcp://[^/]+:(\d+)/\S+", self.launch(command, clean_environment(self.folder)))
        self.url, self.port = ready[0], int(ready[1])
        return self


def target_flags(targets):
    urls = [f"{target.url}?jbof={target.jbof}" if target.jbof else target.url for target in targets]
    return [word for url in urls for word in ("--target", url)]
