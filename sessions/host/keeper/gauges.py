"""Measuring one sandbox from outside. Each call blocks, so it belongs in a thread."""

import os
import re
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

KB_PER_MB = 1024
TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
THREADS = re.compile(rb"^Threads:\s+(\d+)", re.MULTILINE)
# File pages are left out, since the kernel can drop them.
OWN_MEMORY = re.compile(rb"^(?:RssAnon|RssShmem|VmSwap):\s+(\d+)", re.MULTILINE)
SHARE_OF_MEMORY = re.compile(rb"^(?:Pss_Anon|Pss_Shmem|SwapPss):\s+(\d+)", re.MULTILINE)
LISTENING = re.compile(rb":([0-9A-F]{4}) 0+:0000 0A(?: +\S+){5} +(\d+)")  # Its port and inode.


class Reading(NamedTuple):
    memory_mb: int
    processes: int
    """Threads count, as they do for the kernel's limit."""
    cpu_seconds: float


class Gauges:
    def __init__(self, root: int, in_memory: Sequence[str]) -> None:
        """`root` is open on the sandbox's `/`, whose own /proc lists just its processes."""
        self._root = Path(f"/proc/self/fd/{root}")
        self._in_memory = in_memory

    def read(self, memory_limit_mb: int) -> Reading:
        statuses = self._of_each_process("status")
        in_files = sum(map(self._kb_in, self._in_memory))
        memory = _total(OWN_MEMORY, statuses) + in_files
        # That counts pages again for each process that shares them. The true figure is slow to get.
        if memory > memory_limit_mb * KB_PER_MB:
            memory = _total(SHARE_OF_MEMORY, self._of_each_process("smaps_rollup")) + in_files
        times = (line.rpartition(b")")[2].split()[11:15] for line in self._of_each_process("stat"))
        ticks = sum(int(each) for fields in times for each in fields)
        return Reading(memory // KB_PER_MB, _total(THREADS, statuses), ticks / TICKS_PER_SECOND)

    def listening_ports(self, agent: str) -> list[int]:
        """Less the agent's own: Codex keeps one open, and it is nothing to preview."""
        tables = b""
        for name in ("tcp", "tcp6"):
            with suppress(OSError):
                tables += (self._root / "proc/1/net" / name).read_bytes()
        ports = {f"socket:[{int(inode)}]": port for port, inode in LISTENING.findall(tables)}
        for process in self._processes():
            with suppress(OSError):
                if (process / "comm").read_bytes().strip() == agent.encode():
                    for descriptor in (process / "fd").iterdir():
                        with suppress(OSError):
                            ports.pop(str(descriptor.readlink()), None)
        return sorted({int(port, 16) for port in ports.values()})

    def _processes(self) -> list[Path]:
        return [each for each in (self._root / "proc").iterdir() if each.name.isdecimal()]

    def _of_each_process(self, name: str) -> list[bytes]:
        contents = []
        for process in self._processes():
            with suppress(OSError):
                contents.append((process / name).read_bytes())
        return contents

    def _kb_in(self, mount: str) -> int:
        usage = os.statvfs(f"{self._root}{mount}")
        return (usage.f_blocks - usage.f_bfree) * usage.f_frsize // 1024


def disk_mb(folders: Sequence[Path]) -> int:
    """Files that vanish meanwhile make du complain, but its total still holds."""
    du = ["nice", "du", "--summarize", "--total", "--block-size=1M", *map(str, folders)]
    listing = subprocess.run(du, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, check=False)
    return int(listing.stdout.splitlines()[-1].split()[0]) if listing.stdout else 0


def _total(field: re.Pattern[bytes], texts: list[bytes]) -> int:
    return sum(int(number) for text in texts for number in field.findall(text))
