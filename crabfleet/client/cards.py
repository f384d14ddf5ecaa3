"""Reading how a card stands."""

from admin_policy.text import UNPRINTABLE
from crabfleet.client import Json
from crabfleet.client.errors import Misuse

LANES = {"todo": "Todo", "running": "Running", "review": "Human Review", "done": "Done"}
BAD_ENDINGS = ("failed", "stalled", "canceled")


def visible(text: str) -> str:
    """Control characters are shown and not dropped: a reviewer has to see all that is there."""
    return UNPRINTABLE.sub(lambda found: f"<{ord(found[0]):02X}>", text)


def lane_named(name: str | None) -> str | None:
    wanted = (name or "").strip().lower().removeprefix("human ")
    if wanted and wanted not in LANES:
        raise Misuse("The lane must be todo, running, review or done.")
    return LANES.get(wanted)


def run_status(card: Json) -> str | None:
    """In the board's word, where the API's would puzzle."""
    status: str | None = (card["run"] or {}).get("status")
    return "starting" if status == "leasing" else status


def makes_own_repo(mode: str | None) -> bool:
    """If none is named. So it must not be given the current one."""
    return (mode or "").strip().lower() == "forge"


def is_busy(card: Json) -> bool:
    """Whether it will move on by itself."""
    run, delivery = card["run"], card["delivery"] or {}
    return bool(
        card["lane"] == "Running"
        or (run and not run["endedAt"])
        or delivery.get("state") == "under_way"
    )


def trouble(card: Json) -> str:
    """Why a card that has come to rest is neither done nor ready for review."""
    run, delivery = card["run"], card["delivery"] or {}
    if card["lane"] == "Done":
        return ""
    if run and run["status"] in BAD_ENDINGS:
        return str(run["error"] or f"its run is {run['status']}")
    if delivery.get("state") == "blocked":
        return str(delivery["reason"])
    return "it has not been started" if card["lane"] == "Todo" else ""


def delivered(card: Json) -> str:
    """How far its work has got, or what it waits for."""
    delivery = card["delivery"] or {}
    if delivery.get("state") == "merged":
        return "merged"
    return delivery.get("reason") or (f"pushed to {card['repo']}" if card["pushed"] else "")


def steps(card: Json) -> list[str]:
    """The actions that its mode, profile or workflow offers now."""
    run = card["run"] or {}
    offers = {"allow": run.get("asked"), "create_cards": card.get("proposedCards")}
    own = (card.get("modeState") or {}).get("steps", [])
    return [*own, *(action for action, is_offered in offers.items() if is_offered)]


def last_words(card: Json) -> str:
    """What its agent said last, in a mode's chat or else at the end of its run."""
    chat = (card.get("modeState") or {}).get("chat")
    return str(
        chat[-1]["text"] if chat and chat[-1]["seat"] else (card["run"] or {}).get("summary", "")
    )


def standing(card: Json) -> str:
    """One line on what is happening, or has."""
    run, delivery = card["run"] or {}, card["delivery"] or {}
    notes = [
        run.get("waitingFor") or run.get("error") or run_status(card),
        *card.get("progress", [])[:1],
        delivery.get("reason"),
    ]
    return "; ".join(filter(None, notes))
