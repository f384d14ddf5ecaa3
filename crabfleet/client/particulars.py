"""What a person has to read before they answer a card, as text under headings."""

from collections.abc import Iterator

from crabfleet.client import Json
from crabfleet.client.cards import visible


def particulars(card: Json, site: str) -> dict[str, str]:
    """Much of it is approved as it stands, so nothing is cut short or dropped."""
    state = card.get("modeState") or {}
    proposed = state.get("proposedGoal")
    sections = {
        "attempts": map(_attempt, state.get("attempts", [])),
        "proposed plan" if proposed else "plan": _goal(proposed or state.get("goal")),
        "spec": _spec(state.get("spec")),
        "recommended because": [(state.get("question") or {}).get("reason", "")],
        "at work": [
            f"{turn['seat']}: {turn['kind']}, in {turn['sessionId']}"
            for turn in state.get("turns", [])
            if turn["sessionId"] and not turn["endedAt"]
        ],
        "app": _serving(state.get("serving"), site),
        "asks to run": (card["run"] or {}).get("asked", []),
        "proposed cards": _proposed_cards(card.get("proposedCards", [])),
        "account": _account(card.get("account")),
    }
    return {name: text for name, lines in sections.items() if (text := visible("\n".join(lines)))}


def _attempt(attempt: Json) -> str:
    facts = [
        attempt["turn"]["sessionId"] or "not started",
        "picked" * attempt["picked"],
        " ".join(attempt["files"]),
    ]
    return f"{attempt['number']}: {', '.join(filter(None, facts))}"


def _goal(goal: Json | None) -> Iterator[str]:
    if goal:
        yield goal["plan"]
        yield "metric: {command}\ntarget: {target:g} or {direction}".format_map(goal["metric"])
        yield from (f"gate: {gate}" for gate in goal["gates"])
        yield f"protected: {', '.join(goal['protected'])}"
        yield f"iterations: {goal['iterations']}"


def _spec(spec: Json | None) -> Iterator[str]:
    if spec:
        texts = ("title", "description", "runtime", "ui")
        yield from (f"{name}: {spec[name]}" for name in texts if spec[name])
        for kind in ("input", "output", "step"):
            for part in spec[f"{kind}s"]:
                needs = part.get("needs") and f"needs {', '.join(part['needs'])}"
                yield f"{kind}: " + "; ".join(
                    filter(None, [part["name"], part["description"], needs])
                )


def _serving(serving: Json | None, site: str) -> Iterator[str]:
    if serving:
        yield site + serving["url"] if serving["url"] else serving["problem"] or serving["status"]


def _proposed_cards(proposed: list[Json]) -> Iterator[str]:
    for number, each in enumerate(proposed, 1):
        after = ", ".join(map(str, each["after"]))
        yield f"{number}. {each['title']}" + (f" (after {after})" if after else "")
        yield from (f"   {line}" for line in each["prompt"].split("\n"))


def _account(account: Json | None) -> Iterator[str]:
    if account:
        yield f"change: {account['change']}\nverification: {account['verification']}"
        yield from (f"doubt: {doubt}" for doubt in account["doubts"])
        yield f"next check: {account['nextCheck']}"
