"""A repo's one list of tools: those that it declares, those found in it, and the built-in ones."""

import os
import posixpath
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath
from urllib.parse import urlsplit

from sessions.manifests.files import Outside, RepoFiles
from sessions.manifests.names import safe_name
from sessions.manifests.shapes import TOOL_TYPES, FileProblem, Tool

MAX_TOOLS = 200
FOLDERS = ("src", "scripts", "")
SCRIPT_SUFFIXES = (".sh", ".bash", ".py", ".js", ".mjs", ".rb", ".pl", ".ps1", ".bat", ".cmd")
METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")
BUILTINS = {"health": "Check the repo's health now", "tick": "Record a heartbeat now"}


class Toolbox:
    def __init__(self, files: RepoFiles, note: Callable[[FileProblem], None]) -> None:
        self.files = files
        self.note = note
        self.listed: list[Tool] = []
        self.offered: list[Tool] = []  # Bare names under `provides`, which list no tool as such.
        self._scripts: dict[str, str] = {}
        for folder in FOLDERS:
            for name in files.names_in(folder):
                for key in {name, script_name(name)}:
                    path = posixpath.join(folder, name)
                    if key.lower() not in self._scripts and self._is_script(path):
                        self._scripts[key.lower()] = path

    def seek(self, name: str) -> str:
        """The file behind a bare name, with or without its suffix. Empty if there is none."""
        exact = (posixpath.join(folder, name) for folder in FOLDERS)
        return self._scripts.get(name.lower()) or next(filter(self.files.has, exact), "")

    def gather(self) -> list[Tool]:
        tools: dict[str, Tool] = {}
        for tool in map(self._resolved, [*self.listed, *self.offered]):
            first = tools.setdefault(tool.name.lower(), tool)
            if first.unresolved and not tool.unresolved:
                tools[tool.name.lower()] = tool
            elif first is not tool and _target(tool) not in ("", _target(first)):
                self._complain(tool, f"{tool.name} already names the tool on line {first.line}")
        for path in self._detected():
            self._add_script(tools, path)
        tools.pop("", None)
        if len(tools) > MAX_TOOLS:
            extra = list(tools.values())[MAX_TOOLS]
            self._complain(extra, f"a repo may have at most {MAX_TOOLS} tools")
            tools = dict(list(tools.items())[:MAX_TOOLS])
        for name, description in BUILTINS.items():
            if name not in tools or (tools[name].unresolved and tools[name] in self.offered):
                tools[name] = Tool(name, "builtin", description)
        return list(tools.values())

    def _detected(self) -> Iterator[str]:
        if claws := self.files.spelling("CRAB/claws"):
            yield from self.files.files_in(claws)
        if not self.listed:
            yield from filter(self.files.has, ("install.sh", "uninstall.sh"))
            yield from filter(self._is_executable, self.files.files_in("scripts"))

    def _add_script(self, tools: dict[str, Tool], path: str) -> None:
        # Of two scripts with one stem, the second goes by its whole file name.
        for name in safe_name(PurePosixPath(path).stem), safe_name(PurePosixPath(path).name):
            held = tools.setdefault(name.lower(), Tool(name, path=path))
            if held.unresolved and held.type == "script" and not held.path:
                held.path, held.unresolved = path, ""
            if held.path == path:
                return

    def _resolved(self, tool: Tool) -> Tool:
        written = tool.name
        tool.name = script_name(written or tool.path)
        tool.type = tool.type or ("http" if tool.endpoint else "script")
        tool.path = posixpath.normpath(tool.path.replace("\\", "/")) if tool.path else ""
        if tool.type == "http":
            tool.method = tool.method or "POST"
        if fault := self._fault(tool):
            self._complain(tool, fault)
            tool.unresolved = fault
        elif tool.type == "builtin":
            tool.description = tool.description or BUILTINS[tool.name.lower()]
        elif tool.type == "script" or not tool.endpoint:
            tool.path = tool.path or self.seek(written)
            if not tool.path:
                tool.unresolved = f"no file for {written} in src/, scripts/ or the root"
            elif not self.files.has(tool.path):
                tool.unresolved = f"there is no file {tool.path}"
        return tool

    def _fault(self, tool: Tool) -> str:
        if not tool.name:
            return "a tool needs a name"
        if tool.type not in TOOL_TYPES:
            tool.type = "script"
            return f"the type of {tool.name} must be script, http, mcp or builtin"
        if tool.type == "builtin" and tool.name.lower() not in BUILTINS:
            return f"{tool.name} is not built in; only health and tick are"
        if (tool.type == "http" or tool.endpoint) and not _is_web_address(tool.endpoint):
            return f"{tool.name} needs an endpoint that starts with http:// or https://"
        if tool.method and tool.method not in METHODS:
            return f"the method of {tool.name} must be one of {', '.join(METHODS)}"
        try:
            self.files.locate(tool.path)
        except Outside as error:
            return str(error)
        return ""

    def _complain(self, tool: Tool, message: str) -> None:
        self.note(FileProblem(tool.file or tool.path, tool.line or 1, message))

    def _is_script(self, path: str) -> bool:
        has_suffix = path.lower().endswith(SCRIPT_SUFFIXES)
        return (has_suffix or self._is_executable(path)) and self.files.has(path)

    def _is_executable(self, path: str) -> bool:
        if os.name == "nt":
            return path.lower().endswith((*SCRIPT_SUFFIXES, ".exe"))
        return os.access(self.files.root / path, os.X_OK)


def script_name(written: str) -> str:
    """`scripts/build.sh` is `build`, while a name such as `db.migrate` keeps its dot."""
    path = PurePosixPath(written.replace("\\", "/"))
    return safe_name(path.stem if path.suffix.lower() in SCRIPT_SUFFIXES else path.name)


def _target(tool: Tool) -> str:
    return tool.endpoint or tool.path


def _is_web_address(endpoint: str) -> bool:
    try:
        url = urlsplit(endpoint)
        return url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        return False
