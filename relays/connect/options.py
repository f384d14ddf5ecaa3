from dataclasses import dataclass
from pathlib import Path

MOST_DISPLAYS = 4
TCP_PORT, QUIC_PORT = 5901, 5911


@dataclass(frozen=True)
class Options:
    server: str | None
    name: str
    bind: str
    port: int
    quic_port: int
    displays: list[int]
    view_only: bool
    audio: bool
    folder: Path | None
    uploads: bool
    test_screen: bool
