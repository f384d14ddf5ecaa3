"""Writing, rewriting, archiving and deleting cards."""

from decimal import Decimal, InvalidOperation
from typing import Any

from django.db import transaction
from django.utils import timezone

from admin_policy import feed
from admin_policy.audit import record_audit
from admin_policy.errors import BadInput
from admin_policy.inputs import clean_branch, clean_choice, clean_line, clean_prompt
from admin_policy.models import Role, User
from admin_policy.repos import access_repo
from admin_policy.text import headline, one_line
from cards import images, recurrence, scheduler
from cards.access import lock_card
from cards.history import log_event
from cards.models import Card, Lane
from cards.modes import new_repos, serving
from cards.modes.options import clean_options
from cards.workflows import library
from sessions import catalogue
from sessions.models import Session, Workflow

MAX_TITLE = 140
MAX_PREREQUISITES = 50
MAX_BUDGET = 1_000_000
REPO_DEFAULT_POLICY = ("", "default", "repo_default")


@transaction.atomic
def create_card(*, actor: User, origin: dict[str, Any] | None = None, **fields: Any) -> Card:
    actor.require_role(Role.MAINTAINER)
    card = Card(owner=actor, **origin or {})
    if _clean_mode(fields.get("mode")) == Card.Mode.FORGE and not fields.get("repo"):
        fields["repo"] = new_repos.create_repo(actor=actor).name
    if (fields.get("workflow") or "").strip():
        fields |= _from_workflow(card, fields)
    _fill(card, {"prompt": None, "repo": None, "title": None, "policy": None, **fields})
    card.save()
    _set_prerequisites(card, fields.get("depends_on"), actor)
    log_event(card, "card created", actor=actor)
    log_event(card, "repo allowlist ok", routine=True)
    record_audit("card.created", actor=actor, target=card, detail=card.repo.name)
    return card


@transaction.atomic
def edit_card(card: Card, *, actor: User, **fields: Any) -> None:
    """Change the given fields. A run under way keeps the prompt that it started with."""
    card = lock_card(card.pk)
    repo, branch, policy, mode = card.repo, card.branch, card.policy, card.mode
    in_flight = card.active_run or (card.workspace and card.workspace.is_in_use())
    if "repo" in fields and card.policy_is_default and not card.work:
        fields = {"policy": None, **fields}  # Another repo has another default.
    _fill(card, fields)
    if card.repo != repo and (card.source_number or in_flight or card.work):
        raise BadInput(f"this card belongs to {repo}; write a new card for {card.repo}")
    under_way = in_flight or (card.delivery and card.delivery.is_wanted)
    if card.branch != branch and under_way and (card.workspace or card.mode_run):
        raise BadInput("this card is under way from its present branch; stop it first")
    if card.mode != mode and in_flight:
        raise BadInput("this card is under way in its present mode; stop it first")
    if card.mode_run and (card.mode, card.repo, card.branch) != (mode, repo, branch):
        serving.stop(card.mode_run)
        card.mode_run = None
    card.save()
    if "depends_on" in fields:
        _set_prerequisites(card, fields["depends_on"], actor)
    if card.policy != policy:  # An approval was for delivering it the old way.
        card.deliveries.update(approved_commit="")
    log_event(card, "card edited", actor=actor)
    record_audit("card.edited", actor=actor, target=card)
    scheduler.start_queued_runs()  # A budget or a prerequisite may have been holding it back.


@transaction.atomic
def set_archived(card: Card, archived: bool, *, actor: User) -> None:
    if archived:
        _require_at_rest(card)
        waiting = card.dependants.filter(lane=Lane.TODO, archived_at=None).first()
        if waiting and card.lane != Lane.DONE:
            raise BadInput(f"{waiting} starts after this card; change that first")
        card.deliveries.hold()
        if card.mode_run:
            serving.stop(card.mode_run)
    card.archived_at = timezone.now() if archived else None
    card.save(update_fields=["archived_at"])
    log_event(card, "archived" if archived else "restored from the archive", actor=actor)


@transaction.atomic
def delete_card(card: Card, *, actor: User) -> None:
    """Its sessions stay, with the work that they saved. So does anything that was pushed."""
    card = lock_card(card.pk)
    _require_at_rest(card)
    if child := Session.objects.unfinished().filter(patron__run__card=card).first():
        raise BadInput(f"its agent started {child}, which spends its budget; stop that first")
    for image in card.images.all():
        images.discard(image)
    record_audit("card.deleted", actor=actor, target=card)
    feed.announce_owned(card.key, card.owner_id)
    card.delete()
    scheduler.start_ready_dependants()


def _require_at_rest(card: Card) -> None:
    if card.active_run or card.is_delivering:
        raise BadInput("this card is still under way; stop it first")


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
    if "policy" in fields:
        card.policy_is_default = (fields["policy"] or "").strip().lower() in REPO_DEFAULT_POLICY
        if card.policy_is_default:
            fields = {**fields, "policy": Workflow.settings_of(card.repo).policy}
    for name, choices in {
        "source": Card.Source.values,
        "runtime": Card.Runtime.values,
        "policy": Card.Policy.values,
    }.items():
        if name in fields:
            setattr(card, name, clean_choice(fields[name], name, choices, default=choices[0]))
    if "agent" in fields:
        card.agent = catalogue.clean_agent(fields["agent"], for_cards=True)
    if "model" in fields:
        card.model = catalogue.clean_model(fields["model"])
    if "review_first" in fields:
        card.review_first = bool(fields["review_first"])
    if "budget" in fields:
        card.budget = _clean_budget(fields["budget"])
    if "schedule" in fields:
        recurrence.set_schedule(card, fields["schedule"])
    _fill_mode(card, fields)


def _from_workflow(card: Card, fields: dict[str, Any]) -> dict[str, str]:
    """What the person wrote becomes the workflow's arguments."""
    template = library.find(fields["workflow"], access_repo(fields.get("repo")))
    card.workflow, card.read_only = template.name, template.read_only
    arguments = clean_prompt(fields.get("prompt"))
    title = one_line(f"{template.name}: {headline(arguments, MAX_TITLE)}".rstrip(": "), MAX_TITLE)
    return {"prompt": template.filled_with(arguments), "title": fields.get("title") or title}


def _clean_mode(name: str | None) -> str:
    spelt = "_".join((name or "").lower().replace("-", " ").split())
    return clean_choice(spelt.replace("autoloop", "loop"), "mode", Card.Mode.values, "solo")


def _fill_mode(card: Card, fields: dict[str, Any]) -> None:
    if "mode" in fields and (mode := _clean_mode(fields["mode"])) != card.mode:
        card.mode, card.options = mode, {}
    if "options" in fields:
        card.options = clean_options(card.mode, fields["options"])
    if "profile" in fields:
        card.profile = clean_choice(fields["profile"], "profile", Card.Profile.values, "standard")
    solo_only = {
        "a read-only workflow": card.read_only,
        "a pull request's card": card.pull_branch,
        "the cautious profile": card.profile == Card.Profile.CAUTIOUS,
    }
    for what, applies in solo_only.items():
        if applies and card.mode != Card.Mode.SOLO:
            raise BadInput(f"{what} has one agent, and takes no other mode")


def _clean_budget(value: object) -> Decimal | None:
    text = "" if value is None else str(value).strip().removeprefix("$")
    try:
        budget = Decimal(text) if text else None
        if budget is None or Decimal("0.01") <= budget <= MAX_BUDGET:
            return budget and round(budget, 2)
    except InvalidOperation:
        pass
    raise BadInput(f"budget must be a number of US dollars, from 0.01 to {MAX_BUDGET}")


def _set_prerequisites(card: Card, keys: list[str] | None, actor: User) -> None:
    keys = keys or []
    if len(keys) > MAX_PREREQUISITES:
        raise BadInput(f"a card can depend on at most {MAX_PREREQUISITES} others")
    pks = {Card.pk_meant_by(key): key for key in keys}
    found = set(Card.objects.visible_to(actor).filter(pk__in=pks).values_list("pk", flat=True))
    if missing := [key for pk, key in pks.items() if pk not in found]:
        raise BadInput(f"there is no card {one_line(missing[0], 40)} to depend on")
    links = Card.depends_on.through.objects
    reached, frontier = set(found), set(found)
    while frontier and card.pk not in reached:
        frontier = (
            set(links.filter(from_card__in=frontier).values_list("to_card", flat=True)) - reached
        )
        reached |= frontier
    if card.pk in reached:
        raise BadInput(f"that would make a cycle: {card} would be waiting for itself")
    card.depends_on.set(found)
