"""Turning the reply of the `split` workflow into cards that depend on each other."""

from typing import Any, Self

from pydantic import Field, model_validator

from admin_policy.errors import BadInput
from admin_policy.json_api import Shape
from admin_policy.models import User
from cards import editing, scheduler
from cards.history import log_event, put_in_lane
from cards.models import Card, Lane, RunStatus
from cards.modes.replies import Malformed, block_in

WORKFLOW = "split"
INHERITED = ("branch", "agent", "model", "profile", "review_first")


class Slice(Shape):
    title: str = Field(min_length=1, max_length=editing.MAX_TITLE)
    prompt: str = Field(min_length=1)
    after: list[int] = Field(default=[], description="Earlier slices, counted from 1.")


class Split(Shape):
    cards: list[Slice] = Field(min_length=1, max_length=editing.MAX_PREREQUISITES)

    @model_validator(mode="after")
    def waits_only_for_earlier_cards(self) -> Self:
        for number, each in enumerate(self.cards, 1):
            if any(not 1 <= other < number for other in each.after):
                raise ValueError(f"card {number} can come only after earlier cards")
        return self


def proposal_of(card: Card) -> tuple[list[Slice], str]:
    """The cards that it proposes, or else why its reply gives none."""
    run = card.run
    if not run or run.workflow != WORKFLOW or run.is_active or card.lane != Lane.REVIEW:
        return [], ""
    if run.status == RunStatus.COMPLETED:  # They have been created.
        return [], ""
    try:
        return block_in(run.summary, Split).cards, ""
    except Malformed as fault:
        return [], f"the agent's reply gives no cards: {fault}. Send it a follow-up"


def create_cards(card: Card, *, actor: User) -> None:
    """They wait in Todo. The card must be locked."""
    slices, problem = proposal_of(card)
    if not slices:
        raise BadInput(problem or "this card proposes no cards")
    inherited = {name: getattr(card, name) for name in INHERITED}
    inherited |= {"repo": card.repo.name, "policy": "" if card.policy_is_default else card.policy}
    keys: list[str] = []
    for each in slices:
        own: dict[str, Any] = {"title": each.title, "prompt": each.prompt}
        after = [keys[number - 1] for number in each.after]
        keys.append(editing.create_card(actor=actor, depends_on=after, **own, **inherited).key)
    log_event(card, f"split into {', '.join(keys)}", actor=actor)
    scheduler.complete_reviewed_run(card)
    if not (card.work and card.work.needs_pushing):
        put_in_lane(card, Lane.DONE, actor=actor)
