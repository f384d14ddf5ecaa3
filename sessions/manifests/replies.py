"""What the other `crab` commands print with `--json`. Times are Unix seconds."""

from dataclasses import dataclass, field

from sessions.manifests.shapes import FileProblem, Repo, Tool


@dataclass
class Check:
    name: str
    kind: str  # folder, manifest, port or dependency
    ok: bool | None  # None: it cannot be checked from here.
    required: bool
    detail: str


@dataclass
class Health:
    state: str  # healthy, degraded or unhealthy
    checks: list[Check]
    checked_at: float


@dataclass
class Beat:
    """An entered repo's latest heartbeat, as in `tick-<name>.json`."""

    name: str
    path: str
    health: Health
    interval: int
    count: int
    cause: str  # enter, heartbeat, tool, port.change or dependency.restart
    triggers: list[str]
    skipped_actions: list[str]


@dataclass
class Output:
    name: str
    path: str = ""  # Empty if no file is behind it.
    size: int = 0
    modified_at: float | None = None
    text: str = ""
    truncated: bool = False


@dataclass
class Watch:
    """The latest pull from a watched repo, as in `watch-<name>.json`."""

    name: str
    path: str
    health: Health
    interval: int
    outputs: list[Output]


@dataclass
class Place:
    name: str
    path: str


@dataclass
class Change:
    """From `enter`, `leave`, `follow`, and `--stop`."""

    action: str  # entered, left, followed, unfollowed or unwatched
    changed: bool
    repo: Repo
    stack: list[Place]


@dataclass
class Context:
    """From `whoami`."""

    current: Place | None
    stack: list[Place]
    following: list[Place]
    tools: list[Tool]
    problems: list[FileProblem]  # The current repo's.


@dataclass
class Status:
    stack: list[Beat]
    watching: list[Watch]
    following: list[Place]
    tools: list[Tool]
    heartbeat_pid: int | None
    problems: list[FileProblem] = field(default_factory=list)  # The current repo's.


@dataclass
class Listing:
    folder: str
    repos: list[Repo]


@dataclass
class ToolResult:
    exit_code: int
    stdout: str = ""
    stderr: str = ""
    tool: str = ""
    repo: str = ""
    http_status: int | None = None
    timed_out: bool = False
    truncated: bool = False
    duration_ms: int = 0


@dataclass
class Completions:
    shell: str
    script: str


@dataclass
class Failure:
    error: str
