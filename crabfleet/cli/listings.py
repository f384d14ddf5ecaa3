"""Sessions, cards and events as lines of text."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from admin_policy.text import one_line
from crabfleet.cli.console import Console, Styled
from crabfleet.client import Json, cards

COLOURS = {
    **dict.fromkeys(["ready", "attached", "detached", "Running"], "green"),
    **dict.fromkeys(["provisioning", "pending_adapter", "stopping", "Human Review"], "yellow"),
    "failed": "red",
}


def moment(milliseconds: int | None) -> str:
    if not milliseconds:
        return ""
    return datetime.fromtimestamp(milliseconds / 1000, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def table(console: Console, rows: Sequence[Sequence[str]], indent: str = "") -> None:
    """Columns line up on a terminal. Elsewhere, two spaces part them."""
    cells = [[_cell(text) for text in row] for row in rows]
    is_padded = console.output_is_terminal and not console.plain
    widths = [max(map(len, column)) * is_padded for column in zip(*cells, strict=True)]
    parts: list[str | Styled] = []
    for *leading, last in cells:
        parts.append(indent)
        for text, width in zip(leading, widths, strict=False):
            parts.append(Styled(f"{text:{width}}  ", COLOURS.get(text)))
        parts += [last, "\n"]
    if parts:
        console.say(*parts[:-1])


def _cell(text: str) -> str:
    """One line, which keeps its indent."""
    return " " * (len(text) - len(text.lstrip(" "))) + one_line(text)


def show_sessions(console: Console, sessions: list[Json]) -> None:
    by_owner: dict[str, list[Json]] = defaultdict(list)
    for session in sessions:
        by_owner[session["owner"]].append(session)
    for owner, owned in sorted(by_owner.items()):
        console.say(Styled(f"{one_line(owner)}:", bold=True))
        table(console, [_session_row(*each) for each in _as_tree(owned)], "  ")
    if not sessions:
        console.say("No sessions. Start one with `new`.")


def _as_tree(sessions: list[Json]) -> Iterator[tuple[Json, int]]:
    listed = {session["id"] for session in sessions}
    children: dict[str | None, list[Json]] = defaultdict(list)
    for session in reversed(sessions):
        parent = session["parentSessionId"]
        children[parent if parent in listed else None].append(session)
    waiting = [(session, 0) for session in children[None]]
    while waiting:
        session, depth = waiting.pop()
        yield session, depth
        waiting += [(child, depth + 1) for child in children[session["id"]]]


def _session_row(session: Json, depth: int) -> list[str]:
    asks = "[needs input] " if session["activity"] == "needs_input" else ""
    return [
        "  " * depth + session["id"],
        session["status"],
        session["runtime"],
        session["repo"],
        f"- {asks}{session['summary']}",
    ]


def session_facts(session: Json, site: str) -> Json:
    return {
        "session": session["id"],
        "status": session["status"],
        "activity": (not session["stoppedAt"] and session["activity"]) or None,
        "repo": session["repo"],
        "branch": session["branch"],
        "runtime": session["runtime"],
        "owner": session["owner"],
        "parent": session["parentSessionId"],
        "root": session["parentSessionId"] and session["rootSessionId"],
        "command": session["command"],
        "purpose": session["purpose"],
        "summary": session["summary"],
        "event": session["lastEvent"],
        "reason": session["completionReason"],
        "expires": moment(session["expiresAt"]),
        "vnc": session["vncUrl"],
        "url": site and f"{site}/app/sessions/{session['id']}",
    }


def event_line(event: Json) -> str:
    return one_line(f"{moment(event['createdAt'])} {event['actor']}: {event['message']}", 2000)


def show_cards(console: Console, listed: list[Json], indent: str = "") -> None:
    rows = [
        [card["id"], card["lane"], card["mode"], card["repo"], _card_summary(card)]
        for card in listed
    ]
    table(console, rows, indent)


def _card_summary(card: Json) -> str:
    standing = "" if card["lane"] == "Done" else cards.standing(card)
    return f"- {card['title']}" + (f" ({one_line(standing, 100)})" if standing else "")


def card_facts(card: Json, site: str) -> Json:
    run, delivery, totals = card["run"] or {}, card["delivery"] or {}, card["changes"]["totals"]
    cost = (card["usage"] or {}).get("costUsd")
    return {
        "card": card["id"],
        "title": card["title"],
        "lane": card["lane"],
        "repo": card["repo"],
        "agent": card["agent"],
        "mode": card["mode"],
        "workflow": card.get("workflow"),
        "policy": card["policy"],
        "after": ", ".join(card["dependsOn"]),
        "run": cards.run_status(card),
        "waiting": run.get("waitingFor"),
        "error": run.get("error"),
        "session": run.get("sessionId"),
        "branch": run.get("branch"),
        "changes": (
            totals["files"] and "{files} changed, +{additions} -{deletions}".format_map(totals)
        )
        or None,
        "commit": card["changes"]["commit"],
        "validation": card["changes"]["validation"],
        "delivery": cards.delivered(card),
        "pull request": delivery.get("pullRequestUrl"),
        "actions": ", ".join(cards.steps(card)),
        "cost": ("<$0.01" if cost < 0.01 else f"${cost:.2f}") if cost else None,
        "url": site and f"{site}/app/cards/{card['id']}",
    }
