"""What a repo declares about itself. `crab inspect --json` prints a `Repo`."""

from dataclasses import dataclass, field

TOOL_TYPES = ("script", "http", "mcp", "builtin")
DEFAULT_HEARTBEAT = 60


@dataclass(frozen=True)
class FileProblem:
    file: str
    line: int
    message: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.message}"


@dataclass
class Tool:
    name: str
    type: str = "script"
    description: str = ""
    repo: str = ""
    path: str = ""  # From the repo's root.
    endpoint: str = ""
    method: str = ""
    mcp_tool: str = ""
    unresolved: str = ""  # Why it cannot run. Empty if it can.
    file: str = ""  # Where it is declared. Empty if it was detected.
    line: int = 0


@dataclass
class Dependency:
    service: str
    port: int | None = None
    host: str = ""
    required: bool = True
    reason: str = ""


@dataclass
class Tick:
    heartbeat: int = DEFAULT_HEARTBEAT
    triggers: list[str] = field(default_factory=list)
    on_tick: list[str] = field(default_factory=list)


@dataclass
class Channel:
    name: str
    description: str = ""
    peer: str = ""  # A push's `dest`, or a pull's `source`.
    path: str = ""
    interval: int | None = None


@dataclass
class Io:
    sensors: list[Channel] = field(default_factory=list)
    pushes: list[Channel] = field(default_factory=list)
    pulls: list[Channel] = field(default_factory=list)


@dataclass
class Repo:
    name: str
    path: str
    manifests: list[str] = field(default_factory=list)
    description: str = ""
    family: str = ""
    version: str = ""
    status: str = ""
    port: int | None = None
    provides: list[str] = field(default_factory=list)
    depends_on: list[Dependency] = field(default_factory=list)
    tools: list[Tool] = field(default_factory=list)
    tick: Tick = field(default_factory=Tick)
    io: Io = field(default_factory=Io)
    problems: list[FileProblem] = field(default_factory=list)
