"""Telling an agent that has to wait from one that has failed."""

import time
from datetime import UTC, datetime

from admin_policy.text import one_line
from cards.models import Card, Run
from sessions import spending
from sessions.agents.limits import limit_in_notice
from sessions.models import Session
from sessions.wire.job import Outcome
from sessions.wire.reports import Limit

MAX_PAUSES_IN_A_ROW = 24


def pause_for(
    card: Card, session: Session, outcome: Outcome, limit: Limit | None
) -> tuple[str, datetime | None] | None:
    """Why the agent could not go on, and until when, if that will pass without a person."""
    failed = outcome.ending == "failed"
    if not card.repo.enabled or outcome.ending == "stopped":
        return None
    if outcome.thread_is_lost:
        return "its conversation could not be opened, so it begins another", datetime.now(UTC)
    if failed and (reason := spending.pause_reason(session)) and "budget" in outcome.reason:
        return reason, None
    last_words = outcome.reason if failed else outcome.summary
    if not (failed and limit) and (resets_at := limit_in_notice(last_words, time.time())):
        limit = Limit(reason=last_words, resets_at=resets_at)
    elif not failed:
        return None
    # Each seat of a mode has a count of its own.
    runs = card.runs.filter(workspace=session.workspace) if card.is_conducted else card.runs
    recent = runs.order_by("-id").values_list("outcome", flat=True)[1 : MAX_PAUSES_IN_A_ROW + 1]
    if limit is None or list(recent).count(Run.Outcome.PAUSED) == MAX_PAUSES_IN_A_ROW:
        return None
    return one_line(limit.reason), datetime.fromtimestamp(limit.resets_at, UTC)
