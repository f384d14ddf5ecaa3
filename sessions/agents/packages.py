"""The pinned packages of the agents that do not come with Crabfleet."""

import platform
from dataclasses import dataclass
from pathlib import Path

from sessions.wire.places import AGENTS

NODE_FOLDER = "node"
NODE = f"{AGENTS}/{NODE_FOLDER}/bin/node"


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    integrity: str
    needs_node: bool = False
    dependencies: tuple["Package", ...] = ()
    """Those that its bundle leaves out."""

    @property
    def folder(self) -> str:
        """Each version has its own, so an upgrade changes nothing under a running agent."""
        return f"{self.name.rpartition('/')[2]}-{self.version}"

    @property
    def inside(self) -> str:
        return f"{AGENTS}/{self.folder}"

    def is_in(self, agents: Path) -> bool:
        has_node = not self.needs_node or (agents / NODE_FOLDER).is_dir()
        return has_node and (agents / self.folder).is_dir()


CLAUDE_CODE = (
    Package(
        "@anthropic-ai/claude-code-linux-arm64",
        "2.1.358",
        "Ygp6cwBQruDgABJMGuNqU9vzBke06TY2XnS6TWr+7LgQfiKSBwqrrTFmKCICdVQRZIw1+Z8OToxAMqvUq+caEg==",
    )
    if platform.machine() == "aarch64"
    else Package(
        "@anthropic-ai/claude-code-linux-x64",
        "2.1.358",
        "hJzq7K+oWwLZAe6VlpCAvk2WE3ZQKybzSveBE3a+9VD5ICQHkoc+J5wu1aiabJuTafMImHES9i9CQYI6LfF1KA==",
    )
)
PI = Package(
    "@earendil-works/pi-coding-agent",
    "1.11.0",
    "fbrXgetaUwe5gn6rU4KUe5kzqZOzuupjmerbTNCa+0KPtkdJpVUkQEMC1WF93T1zT6qC+oOk961uUFKv24WbPA==",
    needs_node=True,
    dependencies=(
        Package(
            "jiti",
            "2.7.0",
            "AC/7JofJvZGrrneWNaEnJeOLUx+JlGt7tNa0wZiRPT4MY1wmfKjt2+6O2p2uz2+skll8OZZmJMNqeke7kKbNgQ==",
        ),
        Package(
            "quickjs-wasi",
            "3.6.2",
            "FCqGtGOrMgzUiIrMNMA2YnsOxCNwo31dzqXvclXUC6xeT35NJLKXQJsvbeCTjvoFAwZgEAPg8U6+KAPDGXn8Mg==",
        ),
        Package(
            "@silvia-odwyer/photon-node",
            "0.3.4",
            "bnly4BKB3KDTFxrUIcgCLbaeVVS8lrAkri1pEzskpmxu9MdfGQTy8b8EgcD83ywD3RPMsIulY8xJH5Awa+t9fA==",
        ),
    ),
)
GEMINI_CLI = Package(
    "@google/gemini-cli",
    "0.72.0",
    "xPmxRGr5Aur4/Kru8qdLNYxpXgc68UcHeQiu4Kt96HqH+5SMU32ND66tZCtgTkYeCC2uKrGP6MzIepOk/yl5ww==",
    needs_node=True,
)
