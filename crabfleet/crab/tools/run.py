"""`crab tool`: the only place where a repo's code runs or its endpoints are called."""

import time
from pathlib import Path

from admin_policy.text import printable
from crabfleet.crab import beats, display
from crabfleet.crab.errors import Refused
from crabfleet.crab.health import check_health
from crabfleet.crab.home import Home, State
from crabfleet.crab.tools import limits, script
from sessions.manifests.replies import Place, ToolResult
from sessions.manifests.shapes import Tool


def run_tool(home: Home, name: str, arguments: list[str], timeout: float | None) -> ToolResult:
    try:
        place, tool = _find(home.state(), name)
    except Refused as error:
        return ToolResult(limits.NOT_FOUND, stderr=printable(f"crab: {error}\n"))
    seconds = timeout or (limits.HTTP_SECONDS if tool.type == "http" else limits.SCRIPT_SECONDS)
    started = time.monotonic()
    try:
        result = _run(home, place, tool, arguments, seconds)
    except (Refused, OSError) as error:
        result = ToolResult(limits.CANNOT_RUN, stderr=f"crab: cannot run {tool.name}: {error}\n")
    result.tool, result.repo = tool.name, place.name
    result.duration_ms = round((time.monotonic() - started) * 1000)
    result.stdout, result.stderr = printable(result.stdout), printable(result.stderr)
    if result.truncated:
        result.stderr += f"crab: the output was cut at {limits.MAX_OUTPUT_BYTES // 1024} KiB\n"
    if result.timed_out:
        result.exit_code = limits.TIMED_OUT
        result.stderr += f"crab: {tool.name} was stopped after {seconds:g} seconds\n"
    return result


def _find(state: State, name: str) -> tuple[Place, Tool]:
    places = [*reversed(state.stack), *reversed(state.following)]
    if not places:
        raise Refused("no repo is entered; run `crab enter PATH` first")
    owner, _, wanted = name.strip().lower().rpartition("/")
    for place in places:
        for tool in beats.repo_at(place).tools if owner in ("", place.name) else ():
            if tool.name.lower() == wanted:
                if tool.unresolved:
                    raise Refused(f"{tool.name} is unresolved: {tool.unresolved}")
                return place, tool
    raise Refused(f"there is no tool named {name}; `crab whoami` lists them")


def _run(home: Home, place: Place, tool: Tool, arguments: list[str], seconds: float) -> ToolResult:
    if tool.type == "script":
        return script.run(Path(place.path), tool.path, arguments, seconds)
    if tool.type == "http":
        from crabfleet.crab.tools import http

        return http.call(tool, arguments, seconds)
    if tool.type == "mcp":
        from crabfleet.crab.tools import mcp

        return mcp.call(Path(place.path), tool, arguments, seconds)
    if tool.name.lower() == "tick":
        health = beats.beat(home, place, "tool").health
    else:
        health = check_health(beats.repo_at(place))
    lines = [f"{place.name}: {health.state}", *display.checks(health.checks)]
    return ToolResult(int(health.state == "unhealthy"), "\n".join(lines) + "\n")
