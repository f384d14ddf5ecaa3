"""Replies as lines for a person. `main` makes each line printable before it is shown."""

import time
from collections.abc import Iterator, Sequence

from admin_policy.text import one_line
from sessions.manifests.replies import Change, Check, Context, Health, Listing, Status, Watch
from sessions.manifests.shapes import Repo, Tool

NOWHERE = "No repo is entered. Try `crab list`, then `crab enter PATH`."
MARKS = {True: "ok", False: "FAILED", None: "-"}
SHOWN_LINES = 10


def lines(reply: object) -> Iterator[str]:
    match reply:
        case Repo():
            yield from _repo(reply)
        case Change():
            yield from _change(reply)
        case Context():
            yield from _context(reply)
        case Status():
            yield from _status(reply)
        case Watch():
            yield from _watch(reply)
        case Listing(repos=[]):
            yield f"No repo with a manifest is in {one_line(reply.folder)}."
        case Listing():
            yield from _table([_summary(repo) for repo in reply.repos], indent="")


def warnings(reply: object) -> list[str]:
    match reply:
        case Change(action="entered" | "followed"):
            problems = reply.repo.problems
        case Repo() | Context():
            problems = reply.problems
        case _:
            problems = []
    return [f"warning: {problem}" for problem in problems]


def checks(shown: list[Check]) -> list[str]:
    return _table([(MARKS[check.ok], check.name, check.detail) for check in shown])


def _repo(repo: Repo) -> Iterator[str]:
    yield one_line(f"{repo.name} {repo.version}")
    tick = [f"every {repo.tick.heartbeat} s", *(f"on {each}" for each in repo.tick.triggers)]
    needs = [f"{each.service}:{each.port or ''}".rstrip(":") for each in repo.depends_on]
    facts = [
        ("About", repo.description),
        ("Path", repo.path),
        ("Manifest", ", ".join(repo.manifests) or "none"),
        ("Family", repo.family),
        ("Status", repo.status),
        ("Port", str(repo.port or "")),
        ("Provides", ", ".join(repo.provides)),
        ("Depends on", ", ".join(needs)),
        ("Tick", ", ".join(tick)),
        ("Sensors", ", ".join(each.name for each in repo.io.sensors)),
        ("Pushes", ", ".join(each.name for each in repo.io.pushes)),
        ("Pulls", ", ".join(each.name for each in repo.io.pulls)),
    ]
    yield from _table([fact for fact in facts if fact[1]])
    yield from _tools(repo.tools)


def _change(change: Change) -> Iterator[str]:
    name = change.repo.name
    if change.action in ("entered", "followed"):
        said = change.action if change.changed else f"already {change.action}"
        yield f"{said.capitalize()} {name} ({one_line(change.repo.path)})."
        yield from _tools(change.repo.tools, f"{name}/" if change.action == "followed" else "")
    elif change.action == "left":
        yield f"Left {name}." + (f" Now in {change.stack[-1].name}." if change.stack else "")
    else:
        yield f"No longer {'watching' if change.action == 'unwatched' else 'following'} {name}."


def _context(context: Context) -> Iterator[str]:
    here = context.current
    yield f"In {here.name} ({one_line(here.path)})." if here else NOWHERE
    if len(context.stack) > 1:
        yield f"Stack: {' > '.join(place.name for place in context.stack)}"
    yield from _tools(context.tools)


def _status(status: Status) -> Iterator[str]:
    if not status.stack:
        yield NOWHERE
    for beat in reversed(status.stack):
        yield f"In {beat.name} ({one_line(beat.path)}): {_health(beat.health, beat.interval)}"
        yield from checks([check for check in beat.health.checks if not check.ok])
        if beat.skipped_actions:
            yield f"  Not built in, so not run on a tick: {', '.join(beat.skipped_actions)}"
    for watch in status.watching:
        yield from _watch(watch, with_text=False)
    for place in status.following:
        yield f"Following {place.name} ({one_line(place.path)})."
    yield from _tools(status.tools)


def _watch(watch: Watch, with_text: bool = True) -> Iterator[str]:
    yield f"Watching {watch.name} ({one_line(watch.path)}): {_health(watch.health, watch.interval)}"
    yield from checks([check for check in watch.health.checks if not check.ok])
    for output in watch.outputs:
        if output.modified_at is None:
            yield f"  {output.name}: no file"
        else:
            yield f"  {output.name}: {output.path}, changed {_ago(output.modified_at)}"
        if with_text:
            yield from (f"    | {line}" for line in output.text.splitlines()[-SHOWN_LINES:])


def _health(health: Health, interval: int) -> str:
    return f"{health.state} {_ago(health.checked_at)}, checked every {interval} s"


def _tools(tools: list[Tool], prefix: str = "") -> list[str]:
    rows = [(prefix + tool.name, tool.type, _about(tool)) for tool in tools]
    return ["", "Tools", *_table(rows)] if rows else []


def _about(tool: Tool) -> str:
    # The target is shown so that nobody calls a host that only a description vouches for.
    note = f"unresolved: {tool.unresolved}" if tool.unresolved else tool.endpoint or tool.path
    return f"{one_line(tool.description, 100)} ({note})" if note else tool.description


def _summary(repo: Repo) -> tuple[str, ...]:
    about = f"broken: {repo.problems[0]}" if repo.problems else repo.description
    return repo.name, repo.path, one_line(about, 100)


def _table(rows: Sequence[tuple[str, ...]], indent: str = "  ") -> list[str]:
    cells = [[one_line(cell, 1200) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [indent + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def _ago(moment: float) -> str:
    seconds = max(0, int(time.time() - moment))
    for size, unit in (86400, "d"), (3600, "h"), (60, "min"):
        if seconds >= size:
            return f"{seconds // size} {unit} ago"
    return f"{seconds} s ago"
