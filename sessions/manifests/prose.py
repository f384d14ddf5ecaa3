"""A MANIFEST.md written as prose: a title, a paragraph, `## Tools` and `## Provides`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from admin_policy.text import one_line, printable
from sessions.front_matter import Problem
from sessions.manifests.fields import MAX_TARGET, Note
from sessions.manifests.shapes import Repo, Tool
from sessions.manifests.tools import MAX_TOOLS, Toolbox

BULLET = re.compile(r"(?:[-*+•]|\d{1,3}[.)])\s+")
DASH = re.compile(r" (?:--?|[\u2013\u2014]) ")
TOOL = re.compile(r"\**`([^`]+)`\**[\s:\u2013\u2014-]*(.*)")
ENDING_URL = re.compile(r"(?i)(?:^|\s)(\()?<?(https?://[^\s<>()]+)>?\)?\.?$")


@dataclass
class Block:
    kind: str  # The marks of a heading, or "bullet", "detail" (a nested bullet) or "paragraph".
    line: int
    lines: list[str]


def read_prose(
    body: str, first_line: int, file: str, repo: Repo, toolbox: Toolbox, note: Note
) -> None:
    section, depth, count = "", 0, 0
    for block in _blocks(printable(body), first_line):
        text = one_line(" ".join(block.lines), 2 * MAX_TARGET)
        if block.kind.startswith("#"):
            title = text.strip("#*: ")
            if block.kind == "#" and not depth and title.lower() not in ("tools", "provides"):
                repo.name, depth = repo.name or DASH.split(title)[0], 1
            elif section not in ("tools", "provides") or len(block.kind) <= depth:
                section, depth = title.lower(), len(block.kind)
        elif block.kind == "paragraph" and not section:
            repo.description = repo.description or one_line(text.lstrip("> "))
        elif block.kind == "bullet" and section in ("tools", "provides"):
            if (count := count + 1) > MAX_TOOLS:
                raise Problem(block.line, f"a manifest may list at most {MAX_TOOLS} entries")
            if section == "provides":
                repo.provides.append(name := one_line(DASH.split(text)[0].strip("`* ")))
                # Most of these bullets describe the repo, so only one with a file is a tool.
                if toolbox.seek(name):
                    toolbox.offered.append(Tool(name, file=file, line=block.line))
            elif bullet := TOOL.match(text):
                tool = Tool(bullet[1].strip(), "", bullet[2], file=file, line=block.line)
                toolbox.listed.append(_with_target(tool, toolbox))
            else:
                note(Problem(block.line, "a tool must start with its file in backticks"))


def _with_target(tool: Tool, toolbox: Toolbox) -> Tool:
    is_path = "/" in tool.name or "\\" in tool.name
    url = ENDING_URL.search(tool.description)
    # Beside a real file, a URL that is not in brackets is only something to read.
    if url and (url[1] or not toolbox.seek(tool.name)):
        tool.endpoint = url[2]
        tool.description = tool.description[: url.start()].rstrip(" -\u2013\u2014")
    elif is_path or toolbox.files.has(tool.name):
        tool.path = tool.name
    tool.description = one_line(tool.description)
    return tool


def _blocks(body: str, first_line: int) -> list[Block]:
    blocks: list[Block] = []
    is_open, list_indent = False, None
    for number, line in _outside_code(body, first_line):
        text = line.strip()
        indent = len(line.expandtabs(4)) - len(line.expandtabs(4).lstrip())
        if heading := re.match(r"#{1,6}", text):
            blocks.append(Block(heading[0], number, [text]))
            list_indent = None
        elif is_open and blocks[-1].kind == "paragraph" and re.fullmatch(r"=+|--+", text):
            blocks[-1].kind = "#" if text[0] == "=" else "##"
            list_indent = None
        elif bullet := BULLET.match(text):
            list_indent = indent if list_indent is None else min(indent, list_indent)
            kind = "detail" if indent >= list_indent + 2 else "bullet"
            blocks.append(Block(kind, number, [text[bullet.end() :]]))
        elif is_open and text:
            blocks[-1].lines.append(text)
        elif text:
            blocks.append(Block("paragraph", number, [text]))
        is_open = bool(text) and not blocks[-1].kind.startswith("#")
    return blocks


def _outside_code(body: str, first_line: int) -> Iterator[tuple[int, str]]:
    """Numbered lines, with those of fenced code and of comments left blank."""
    closing = ""
    for number, line in enumerate(body.split("\n"), first_line):
        if closing:
            closing = "" if closing in line else closing
        elif opening := re.match(r"\s*(```|~~~|<!--)", line):
            closing = opening[1].replace("<!--", "-->")
            closing = "" if closing == "-->" and closing in line else closing
        else:
            yield number, line
            continue
        yield number, ""
