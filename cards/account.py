"""How a run closes: the change, its verification, what is in doubt, and the next check.

The first two come from what Crabfleet saw. An agent's words can only add to the last two.
"""

import re

from django.template.defaultfilters import pluralize

from admin_policy.json_api import Shape
from admin_policy.text import one_line
from cards.delivery.repair import reviewers_verdict
from cards.models import Card, Lane, Run, Turn
from cards.modes.catalogue import mode_of

UNVERIFIED = "Crabfleet ran no checks, so whatever the agent says of them is unconfirmed."


class Account(Shape):
    change: str
    verification: str
    doubts: list[str]
    next_check: str


def account_of(card: Card) -> Account | None:
    run, work = card.run, card.work
    if run is None or run.is_active or (card.is_conducted and not work):
        return None
    words = _last_words(card, run)
    doubts = [run.error, work.note if work else "", *_lines_after("doubts?", words)]
    doubts += mode_of(card).doubts() if card.is_conducted else []
    next_check = next(iter(_lines_after("next check", words)), "")
    if not (work and work.file_count):
        change, verification = "No file was changed.", "There was nothing to check."
        next_check = next_check or "Read what the agent said."
    else:
        change = f"{work.file_count} file{pluralize(work.file_count)}, "
        change += f"+{work.additions} -{work.deletions}, at {work}."
        verification = " ".join(_checks_seen(card)) or "None."
        doubts += [UNVERIFIED] if verification == "None." else []
        doubts += ["The reviewing agent found faults."] if reviewers_verdict(work) == "fail" else []
        next_check = _own_next_check(card) or next_check or "Read the diff."
    doubts = list(dict.fromkeys(filter(None, doubts)))
    return Account(change=change, verification=verification, doubts=doubts, next_check=next_check)


def _last_words(card: Card, run: Run) -> str:
    if not (card.is_conducted and card.work):
        return run.summary
    writers = Turn.objects.filter(mode_run=card.mode_run, access=Turn.Access.WRITES, replaced=False)
    if own := writers.filter(session=card.work.session_id).first():
        return own.summary
    last = writers.filter(session__lt=card.work.session_id).order_by("id").last()
    batch = writers.filter(batch=last.batch) if last else writers.none()
    return "\n".join(batch.values_list("summary", flat=True))


def _lines_after(label: str, text: str) -> list[str]:
    found = re.findall(rf"(?im)^[-* \t]{{0,9}}{label}\*{{0,2}}:\*{{0,2}}(.+)$", text)
    said = (one_line(line) for line in found[:10])
    return [line for line in said if line.lower().rstrip(".") not in ("none", "")]


def _checks_seen(card: Card) -> list[str]:
    work, delivery = card.work, card.delivery
    assert work
    seen = [f"Crabfleet ran the checks, and they {work.validation}."] if work.validation else []
    if delivery and delivery.pull_number and card.is_pushed:
        seen += [f"{check['name']}: {check['state']}." for check in delivery.checks]
    return seen


def _own_next_check(card: Card) -> str:
    work = card.work
    assert work
    if work.validation == "failed":
        return f"Find out why {work.validation_log.partition(chr(10))[0]}."
    return "Watch it where it is deployed." if card.lane == Lane.DONE and card.merges else ""
