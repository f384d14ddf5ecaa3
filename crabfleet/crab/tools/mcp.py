import asyncio
import json
import logging
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO

from mcp import Client, StdioServerParameters, stdio_client, types

from admin_policy.text import one_line
from crabfleet.crab.errors import Refused
from crabfleet.crab.tools import script
from crabfleet.crab.tools.limits import CANNOT_RUN, TIMED_OUT, Capture
from sessions.manifests.replies import ToolResult
from sessions.manifests.shapes import Tool


def call(root: Path, tool: Tool, arguments: list[str], seconds: float) -> ToolResult:
    logging.disable()  # The SDK would log what a server sent straight to the terminal.
    reading, writing = os.pipe()
    stdout, stderr = Capture(), script.Drain(os.fdopen(reading, "rb", buffering=0))
    code, failure = CANNOT_RUN, ""
    with os.fdopen(writing, "w") as log:
        try:
            session = _session(root, tool, arguments, log)
            code, text = asyncio.run(asyncio.wait_for(session, seconds))
            stdout.add(text.encode(errors="replace"))
        except TimeoutError:
            code = TIMED_OUT
        except Exception as error:  # The SDK passes on whatever its transports raise, in groups.
            failure = f"crab: cannot run {tool.name}: {_first_cause(error)}\n"
    return ToolResult(
        code,
        stdout.text,
        stderr.finish() + failure,
        timed_out=code == TIMED_OUT,
        truncated=stdout.truncated or stderr.truncated,
    )


async def _session(root: Path, tool: Tool, arguments: list[str], log: TextIO) -> tuple[int, str]:
    async with Client(tool.endpoint or stdio_client(_launch(root, tool), log)) as client:
        offered = await _offered(client)
        name = tool.mcp_tool or (tool.name if tool.name in offered else "")
        if not name and not arguments:
            lines = (
                f"{key}  {one_line(each.description or '')}\n" for key, each in offered.items()
            )
            return 0, "".join(lines)
        if not name:
            name, *arguments = arguments
        if name not in offered:
            raise Refused(f"the server has no tool {name}, only {', '.join(offered)}")
        result = await client.call_tool(name, _values(arguments, offered[name].input_schema))
    parts = [each.text if each.type == "text" else f"[{each.type}]" for each in result.content]
    if not parts and result.structured_content is not None:
        parts = [json.dumps(result.structured_content)]
    return int(result.is_error), "".join(f"{part}\n" for part in parts)


def _launch(root: Path, tool: Tool) -> StdioServerParameters:
    program, *options = script.command_for(root / tool.path)
    return StdioServerParameters(command=program, args=options, cwd=root, env=dict(os.environ))


async def _offered(client: Client) -> dict[str, types.Tool]:
    tools, cursor = {}, None
    while True:
        page = await client.list_tools(cursor=cursor)
        tools.update({each.name: each for each in page.tools})
        if not (cursor := page.next_cursor):
            return tools


def _values(arguments: list[str], schema: dict[str, Any]) -> dict[str, Any]:
    """One JSON object, or `key=value` words, read as JSON unless the tool takes text there."""
    if len(arguments) == 1 and arguments[0].lstrip().startswith("{"):
        return dict(json.loads(arguments[0]))
    values = {}
    for argument in arguments:
        key, equals, text = argument.partition("=")
        if not equals:
            raise Refused(f"write {argument} as key=value, or give one JSON object")
        values[key] = text
        wanted = schema.get("properties", {}).get(key, {})
        if all(each.get("type") != "string" for each in [wanted, *wanted.get("anyOf", [])]):
            with suppress(ValueError):
                values[key] = json.loads(text)
    return values


def _first_cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return one_line(str(error) or type(error).__name__)
