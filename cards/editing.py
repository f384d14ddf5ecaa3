"""Writing and rewriting cards."""

from typing import Any

from django.db import transaction

from admin_policy.audit import record_audit
from admin_policy.errors import BadInput
from admin_policy.inputs import clean_branch, clean_choice, clean_line, clean_prompt
from admin_policy.models import Role, User
from admin_policy.repos import access_repo
from admin_policy.text import headline
from cards.access import lock_card
from cards.history import log_event
from cards.models import Card
from sessions.agents import AGENTS

MAX_TITLE = 140
REPO_DEFAULT_POLICY = ("default", "repo_default")


@transaction.atomic
def create_card(*, actor: User, **fields: Any) -> Card:
    actor.require_role(Role.MAINTAINER)
    card = Card(owner=actor)
    _fill(card, {"prompt": None, "repo": None, "title": None, **fields})
    card.save()
    log_event(card, "card created", actor=actor)
    log_event(card, "repo allowlist ok", routine=True)
    record_audit("card.created", actor=actor, target=card, detail=card.repo.name)
    return card


@transaction.atomic
def edit_card(card: Card, *, actor: User, **fields: Any) -> None:
    """Change the given fields. A run under way keeps what it started with."""
    card = lock_card(card.pk)
    repo = card.repo
    _fill(card, fields)
    if card.repo != repo and card.run and (card.run.is_active or card.work):
        raise BadInput(f"this card already has work in {repo}; write a new card for {card.repo}")
    card.save()
    log_event(card, "card edited", actor=actor)
    record_audit("card.edited", actor=actor, target=card)


def _fill(card: Card, fields: dict[str, Any]) -> None:
    if "prompt" in fields:
        card.prompt = clean_prompt(fields["prompt"], required=True)
    if "repo" in fields:
        card.repo = access_repo(fields["repo"])
    if "title" in fields:
        title = clean_line(fields["title"], "title", MAX_TITLE)
        card.title = title or headline(card.prompt, MAX_TITLE)
    if "branch" in fields:
        card.branch = clean_branch(fields["branch"])
    if (fields.get("policy") or "").strip().lower() in REPO_DEFAULT_POLICY:
        fields = {**fields, "policy": None}
    for name, choices in {
        "source": Card.Source.values,
        "runtime": Card.Runtime.values,
        "policy": Card.Policy.values,
        "agent": list(AGENTS),
    }.items():
        if name in fields:
            setattr(card, name, clean_choice(fields[name], name, choices, default=choices[0]))
    # Passing over these in silence would run the card in a way that was not asked for.
    clean_choice(fields.get("mode"), "mode", ["solo"], default="solo")
    if fields.get("schedule") or fields.get("depends_on"):
        raise BadInput("cards cannot have a schedule or depend on other cards")
