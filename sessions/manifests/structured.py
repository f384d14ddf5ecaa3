"""The keys of a manifest, of TICK.md and of IO.md."""

from sessions.manifests.fields import Fields
from sessions.manifests.shapes import Channel, Dependency, Io, Repo, Tick, Tool
from sessions.manifests.tools import MAX_TOOLS, Toolbox

MAX_ENTRIES = 20
MAX_PORT = 65535
MAX_SECONDS = 366 * 24 * 3600


def read_manifest(fields: Fields, file: str, repo: Repo, toolbox: Toolbox) -> None:
    repo.name = repo.name or fields.text("name")
    repo.description = repo.description or fields.text("summary", "description")
    repo.family = repo.family or fields.text("family")
    repo.version = repo.version or fields.text("version")
    repo.status = repo.status or fields.text("status")
    repo.port = repo.port or fields.number("port", MAX_PORT)
    dependencies = [_dependency(each) for each in fields.items("depends_on", MAX_ENTRIES)]
    repo.depends_on = repo.depends_on or [each for each in dependencies if each.service]
    toolbox.listed += [_tool(each, file) for each in fields.items("tools", MAX_TOOLS)]
    for entry in fields.items("provides", MAX_TOOLS):
        tool = _tool(entry, file)
        repo.provides.append(tool.name)
        (toolbox.offered if entry.is_bare else toolbox.listed).append(tool)


def read_tick(fields: Fields, tick: Tick) -> None:
    tick.heartbeat = fields.number("heartbeat", MAX_SECONDS) or tick.heartbeat
    tick.triggers = _words(fields, "triggers") or tick.triggers
    tick.on_tick = _words(fields, "on_tick") or tick.on_tick


def read_io(fields: Fields, io: Io) -> None:
    io.sensors = _channels(fields, "sensors") or io.sensors
    io.pushes = _channels(fields, "pushes") or io.pushes
    io.pulls = _channels(fields, "pulls") or io.pulls


def _tool(entry: Fields, file: str) -> Tool:
    return Tool(
        name=entry.text("tool_name", "name"),
        type=entry.text("type").lower(),
        description=entry.text("description"),
        path=entry.target("path"),
        endpoint=entry.target("endpoint"),
        method=entry.text("method").upper(),
        mcp_tool=entry.text("tool"),
        file=file,
        line=entry.line,
    )


def _dependency(entry: Fields) -> Dependency:
    return Dependency(
        service=_name(entry, "service", "name"),
        port=entry.number("port", MAX_PORT),
        host=entry.text("host").lower(),
        required=entry.switch("required", default=True),
        reason=entry.text("reason"),
    )


def _channels(fields: Fields, key: str) -> list[Channel]:
    return [
        Channel(
            name=name,
            description=entry.text("description"),
            peer=entry.text("dest", "source"),
            path=entry.target("path").replace("\\", "/"),
            interval=entry.number("interval", MAX_SECONDS),
        )
        for entry in fields.items(key, MAX_ENTRIES)
        if (name := _name(entry, "name"))
    ]


def _words(fields: Fields, key: str) -> list[str]:
    names = (_name(entry, "name") for entry in fields.items(key, MAX_ENTRIES))
    return [name.lower() for name in names if name]


def _name(entry: Fields, *keys: str) -> str:
    if not (name := entry.text(*keys)):
        entry.reject(keys[0], "is missing")
    return name
