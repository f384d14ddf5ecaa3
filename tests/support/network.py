"""A private network, with a namespace for each machine. It needs root."""

import os
import subprocess
from contextlib import ExitStack

from tests.support.environment import clean_environment


def ip(*arguments):
    done = subprocess.run(
        ["ip", *arguments], capture_output=True, text=True, env=clean_environment()
    )
    assert done.returncode == 0, f"ip {' '.join(arguments)}: {done.stderr}"


class Network(ExitStack):
    """The test itself is at `hub`. The range is the one that is set aside for benchmarks."""

    def __enter__(self):
        assert os.geteuid() == 0, "these tests make network namespaces and mounts: run them as root"
        self._name, self._machines = f"crab{os.getpid()}", 0
        self._subnet = f"198.{18 + os.getpid() // 256 % 2}.{os.getpid() % 256}"
        self.hub = f"{self._subnet}.1"
        ip("link", "add", self._name, "address", "02:00:00:00:00:01", "type", "bridge")
        self.callback(ip, "link", "delete", self._name)
        ip("address", "add", f"{self.hub}/24", "dev", self._name)
        ip("link", "set", self._name, "up")
        return self

    def new_namespace(self):
        self._machines += 1
        name = f"{self._name}-{self._machines}"
        namespace = Namespace(name, f"{self._subnet}.{self._machines + 1}")
        ip("netns", "add", name)
        self.callback(ip, "netns", "delete", name)
        ip("link", "add", name, "type", "veth", "peer", "name", "eth0", "netns", name)
        ip("link", "set", name, "master", self._name, "up")
        ip("-n", name, "address", "add", f"{namespace.address}/24", "dev", "eth0")
        for device in ("lo", "eth0"):
            ip("-n", name, "link", "set", device, "up")
        return namespace


class Namespace:
    def __init__(self, name, address):
        self.name, self.address = name, address
        self.enter = ["nsenter", f"--net=/run/netns/{name}"]

    def cut_off(self):
        """Packets vanish, and neither end is told."""
        ip("link", "set", self.name, "nomaster")

    def reconnect(self):
        ip("link", "set", self.name, "master", self.name.partition("-")[0])
