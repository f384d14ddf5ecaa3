"""The operating contract, as terms in a session's order. The host and the gateway enforce them."""

import json
from dataclasses import replace
from typing import Any

from django.db.models.functions import Length
from django.dispatch import receiver

from admin_policy.text import sections
from cards.models import Card, ModeRun, Run, Turn
from cards.modes import serving
from cards.modes.base import source
from cards.modes.catalogue import mode_of
from cards.modes.options import OWN_SEAT, Options
from cards.modes.replies import QUOTED_LENGTH, whole_reply_path
from sessions.guest.caution import ALLOWED
from sessions.models import Session
from sessions.orders import REVIEW_PROMPT, order_drafted
from sessions.wire.orders import Order

ADVISER_SECONDS = 1800
CLOSING = (
    "Crabfleet runs the checks itself, so report only what you saw. When you finish a task, add "
    "a line `Doubt: ...` for whatever you are unsure of, and a line `Next check: ...`."
)
LEAN = (
    "You start without optional tools ({}). If you need one, say so and stop; a person can add it."
)


@receiver(order_drafted)
def set_terms(session: Session, order: Order, **kwargs: Any) -> None:
    runs = Run.objects.select_related("card", "turn__mode_run")
    run = runs.defer("card__prompt", "message", "turn__message").filter(session=session).first()
    if run is None:
        served = ModeRun.objects.filter(serving__workspace=session.workspace).first()
        if served or session.command == serving.COMMAND:  # Its card may be gone.
            _as_app(order, served)
        return
    card, turn = run.card, getattr(run, "turn", None)
    if turn:
        _as_turn(order, turn)
    elif not order.started:
        _on_a_modes_result(order, card)
    reviewer = Options.model_validate(card.options).named("reviewer")
    if card.mode == Card.Mode.SOLO:
        order.job = replace(order.job, reviewer=reviewer.agent, reviewer_model=reviewer.model)
    if run.read_only or (turn and turn.access == Turn.Access.READS):
        _as_adviser(order)
    elif card.profile == Card.Profile.LEAN:
        skills = {path.partition("/")[0] for path in order.skills}
        withheld = [*order.setup.mcp_servers, *sorted(skills), "web search", "sub-agents"]
        _instruct(order, LEAN.format(", ".join(withheld)))
        _without_optional_tools(order)
    if card.profile == Card.Profile.CAUTIOUS:
        order.job, order.setup = (
            replace(order.job, cautious=True),
            replace(order.setup, cautious=True),
        )
        order.files[ALLOWED] = json.dumps(card.allowed_commands).encode()
    if not order.job.read_only:
        _instruct(order, CLOSING)


def _on_a_modes_result(order: Order, card: Card) -> None:
    if card.work and Turn.objects.filter(session=card.work.session_id).exists():
        # That workspace may have gone on to something that was not kept.
        order.job = replace(order.job, sources=[source(card.work)])
    if card.mode_run and (checks := mode_of(card).checks()):
        order.job = replace(
            order.job, validation=list(dict.fromkeys([*checks, *order.job.validation]))
        )


def _review_prompt(order: Order, turn: Turn) -> str:
    """A council and an Autoloop have reviewers of their own."""
    if turn.kind == "verify" and order.job.review_prompt and turn.mode_run == turn.card.mode_run:
        wishes = map(str, turn.mode_run.remarks.filter(heard=True))
        return REVIEW_PROMPT + sections(mode_of(turn.card).briefing("builder"), *wishes)
    return order.job.review_prompt if turn.kind == "attempt" else ""


def _as_turn(order: Order, turn: Turn) -> None:
    job = order.job
    order.job = replace(
        job,
        base_commit=turn.mode_run.base_commit,
        sources=turn.sources,
        only_checks=turn.access == Turn.Access.CHECKS,
        validation=job.validation if turn.checks is None else turn.checks,
        review_prompt=_review_prompt(order, turn),
        measure=turn.measure,
        # What judges the work shares no cache with those who do it.
        cache=job.workspace if turn.seat == OWN_SEAT else job.cache,
    )
    _without_outside_effects(order, "a mode's work is pushed when its card is delivered")
    if not order.started:
        replies = turn.mode_run.turns.alias(length=Length("summary"))
        for earlier in replies.filter(length__gt=QUOTED_LENGTH):
            order.files[whole_reply_path(earlier)] = earlier.summary.encode()


def _as_adviser(order: Order) -> None:
    job = order.job
    order.job = replace(
        job,
        read_only=True,
        setup=[],
        validation=[],
        review_prompt="",
        cache=job.workspace,
        lifetime_seconds=min(job.lifetime_seconds, ADVISER_SECONDS),
    )
    _without_optional_tools(order)
    _without_outside_effects(order, "this session is read-only")


def _as_app(order: Order, run: ModeRun | None) -> None:
    if run:
        order.job = replace(order.job, base_commit=run.base_commit, sources=[source(run.result)])
    order.egress.models = {}  # Nobody has granted it the team's keys.
    _without_optional_tools(order)
    _without_outside_effects(order, "a served app cannot push")


def _without_optional_tools(order: Order) -> None:
    order.setup = replace(order.setup, mcp_servers={}, lean=True)
    order.skills, order.egress.mcp_servers = {}, {}


def _without_outside_effects(order: Order, why: str) -> None:
    order.egress.agent_token = ""
    if order.egress.push:
        order.egress.push.refusal = why
    if order.egress.github:
        order.egress.github.may_write = False


def _instruct(order: Order, text: str) -> None:
    order.setup = replace(order.setup, instructions=sections(order.setup.instructions, text))
