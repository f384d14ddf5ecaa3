"""Everything that people can do to a card once it is written."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from django.db import transaction
from django.utils import timezone

from admin_policy.audit import record_audit
from admin_policy.errors import BadInput
from admin_policy.inputs import clean_choice, clean_prompt
from admin_policy.models import Role, User
from admin_policy.text import sections
from cards import editing, reviewing, scheduler
from cards.access import access_card, lock_card
from cards.delivery import flow
from cards.history import log_event, put_in_lane
from cards.models import Card, Lane, RunStatus
from cards.modes import steps
from cards.modes.base import Said
from cards.modes.catalogue import mode_of
from cards.workflows import library, splitting
from sessions import actions as session_actions
from sessions import moving

ENDS_RUN_AS = {
    Lane.TODO: RunStatus.CANCELED,
    Lane.REVIEW: RunStatus.REVIEW,
    Lane.DONE: RunStatus.COMPLETED,
}


@dataclass(frozen=True)
class Ask:
    """Who asks for an action, and what they sent with it."""

    actor: User
    message: str | None = None
    lane: str | None = None
    commit: str | None = None
    choice: int | None = None
    workflow: str | None = None


def start(card: Card, ask: Ask) -> None:
    if run := card.active_run:
        run.pulsed_at = timezone.now()
        run.save()
    elif not card.is_delivering:
        scheduler.queue_run(card, actor=ask.actor)
    log_event(card, "heartbeat ok", actor=ask.actor, routine=True)


def retry(card: Card, ask: Ask) -> None:
    if card.active_run:
        scheduler.close_run(card, RunStatus.CANCELED, actor=ask.actor)
    log_event(card, "retrying from the start", actor=ask.actor)
    note = card.run.summary if card.run and card.run.workflow == "handoff" else ""
    message = note and f"A note from the last attempt, whose changes you do not have:\n\n{note}"
    scheduler.queue_run(card, actor=ask.actor, message=message)


def stop(card: Card, ask: Ask) -> None:
    if run := card.active_run:
        lane = Lane.REVIEW if run.session or card.work or card.mode_run else Lane.TODO
        scheduler.end_run(card, RunStatus.CANCELED, lane, actor=ask.actor)
    elif card.is_delivering:
        card.deliveries.hold()
        put_in_lane(card, Lane.REVIEW, actor=ask.actor)
    elif not card.run:
        raise BadInput("no active run to stop")


@transaction.atomic
def emergency_stop(card: Card, *, actor: User) -> None:
    """An owner stops anyone's run, without being able to see into it."""
    actor.require_role(Role.OWNER)
    card = lock_card(card.pk)
    if not (card.active_run or card.is_delivering):
        raise BadInput("no active run to stop")
    stop(card, Ask(actor))
    record_audit("card.emergency_stop", actor=actor, target=card)


def stall(card: Card, ask: Ask) -> None:
    if not card.active_run:
        raise BadInput("no active run to mark stalled")
    log_event(card, "operator marked stalled", actor=ask.actor)
    scheduler.end_run(card, RunStatus.STALLED, Lane.REVIEW, actor=ask.actor)


def follow_up(card: Card, ask: Ask) -> None:
    """An agent that is at work gets the message when it finishes its turn."""
    _refuse_on_adapter(card)
    words = clean_prompt(ask.message, "message")
    message = sections(words, reviewing.take_comments(card, ask.actor))
    if card.is_conducted and (step := mode_of(card).follow_up_step()):
        reviewing.mark_reviewed(card, ask.actor)
        steps.take(step, card, Said(message, None), actor=ask.actor)
        return
    if not (message or card.pending_message or card.was_cut_short):
        raise BadInput("message is required")
    if card.run is None:
        raise BadInput("this card has not run yet: start it, or edit its prompt")
    if not (message or card.pending_message):
        message = card.run.message or scheduler.CARRY_ON
    if message != card.pending_message:  # The same again, after it could not be delivered.
        waiting = sections(card.pending_message, message)
        card.pending_message = clean_prompt(waiting, "the waiting follow-up")
        card.save(update_fields=["pending_message"])
    log_event(card, "follow-up sent", actor=ask.actor)
    reviewing.mark_reviewed(card, ask.actor)
    card.deliveries.note_persons_word()
    if not card.active_run:
        scheduler.queue_run(card, actor=ask.actor, continues=True)


def allow(card: Card, ask: Ask) -> None:
    """Exactly these commands, for as long as the card lasts."""
    asked = card.run.asked if card.run else []
    if not asked:
        raise BadInput("the agent has not asked to run anything")
    card.allowed_commands = list(dict.fromkeys([*card.allowed_commands, *asked]))
    card.save(update_fields=["allowed_commands"])
    log_event(card, f"allowed: {'; '.join(asked)}", actor=ask.actor)
    follow_up(card, Ask(ask.actor, sections("Go on. You may now run exactly:", *asked)))


def add_tools(card: Card, ask: Ask) -> None:
    if card.profile != Card.Profile.LEAN:
        raise BadInput("only a lean card has tools to add")
    editing.edit_card(card, actor=ask.actor, profile=Card.Profile.STANDARD)
    if card.run and not card.is_conducted:
        follow_up(lock_card(card.pk), Ask(ask.actor, "You now have the optional tools. Go on."))


def run_workflow(card: Card, ask: Ask) -> None:
    """On the card's present work, and in its conversation."""
    template = library.find(ask.workflow, card.repo)
    if card.active_run or not card.workspace:
        raise BadInput("a workflow can follow only a run that has ended")
    message = template.filled_with(clean_prompt(ask.message, "message"))
    log_event(card, f"workflow {template.name}", actor=ask.actor)
    scheduler.queue_run(card, actor=ask.actor, continues=True, message=message, template=template)


def create_cards(card: Card, ask: Ask) -> None:
    splitting.create_cards(card, actor=ask.actor)


def take_step(name: str, card: Card, ask: Ask) -> None:
    said = Said(clean_prompt(ask.message, "message"), ask.choice)
    steps.take(name, card, said, actor=ask.actor)


def withdraw(card: Card, ask: Ask) -> None:
    if not card.pending_message:
        raise BadInput("no follow-up is waiting; the agent may already have it")
    card.pending_message = ""
    card.save(update_fields=["pending_message"])
    log_event(card, "follow-up withdrawn", actor=ask.actor)


def take_over(card: Card, ask: Ask) -> None:
    run = card.active_run
    if run is None:
        raise BadInput("no active run to take over")
    _refuse_on_adapter(card)
    if card.is_conducted:
        raise BadInput("the agents of a mode cannot be taken over; send a message, or stop it")
    if run.status != RunStatus.RUNNING or run.session is None:
        raise BadInput("the agent has not started yet; take over once it has")
    if run.session.phase in ("saving", "checking"):
        raise BadInput("the agent has finished, and its work is being checked; send a follow-up")
    if not run.operator:
        session_actions.hand_over(run.session, actor=ask.actor)
        run.operator = ask.actor.actor
        run.save()
        log_event(card, "operator takeover granted", actor=ask.actor)


def _refuse_on_adapter(card: Card) -> None:
    session = card.active_run and card.active_run.session
    if session and not session.is_sandboxed:
        raise BadInput(f"this agent runs on the adapter; type in {session}, or send it a message")


def hand_back(card: Card, ask: Ask) -> None:
    run = card.active_run
    if run is None or run.session is None or not run.operator:
        raise BadInput("nobody has taken this card over")
    message = clean_prompt(ask.message, "message")
    session_actions.hand_over(run.session, actor=ask.actor, message=message)
    run.operator, run.pulsed_at = "", timezone.now()
    run.save()
    log_event(card, f"handed back: {message}" if message else "handed back", actor=ask.actor)


def relocate(card: Card, ask: Ask) -> None:
    """Go on from the last saved work, without waiting for a machine that is lost."""
    on_lost = card.runs.filter(session__workspace__machine__is_lost=True)
    stranded = {run.workspace_id: run.session for run in on_lost if run.session}
    if not stranded:
        raise BadInput("only work on an unreachable machine can be moved")
    log_event(card, "moved to another machine", actor=ask.actor)
    for session in stranded.values():
        moving.give_up(session, actor=ask.actor)


def move(card: Card, ask: Ask) -> None:
    """Entering Running starts the card. No move ever pushes or merges."""
    _move(card, Lane(clean_choice(ask.lane, "lane", Lane.values)), ask)


def advance(card: Card, ask: Ask) -> None:
    lanes = list(Lane)
    _move(card, lanes[(lanes.index(Lane(card.lane)) + 1) % len(lanes)], ask)


def _move(card: Card, lane: Lane, ask: Ask) -> None:
    if lane == card.lane:
        return
    if lane == Lane.RUNNING:
        start(card, ask)
    elif card.active_run:
        scheduler.end_run(card, ENDS_RUN_AS[lane], lane, actor=ask.actor)
    else:
        card.deliveries.hold()
        put_in_lane(card, lane, actor=ask.actor)
        if lane == Lane.DONE and scheduler.complete_reviewed_run(card):
            log_event(card, "run completed", actor=ask.actor)


def watch(card: Card, ask: Ask) -> None:
    log_event(card, "watch attached", actor=ask.actor, routine=True)


def archive(card: Card, ask: Ask) -> None:
    editing.set_archived(card, True, actor=ask.actor)


def unarchive(card: Card, ask: Ask) -> None:
    editing.set_archived(card, False, actor=ask.actor)


def mark_reviewed(card: Card, ask: Ask) -> None:
    reviewing.mark_reviewed(card, ask.actor)


ACTIONS: dict[str, Callable[[Card, Ask], None]] = {
    "start": start,
    "pulse": start,
    "retry": retry,
    "stop": stop,
    "stall": stall,
    "follow_up": follow_up,
    "withdraw": withdraw,
    "takeover": take_over,
    "hand_back": hand_back,
    "relocate": relocate,
    "move": move,
    "advance": advance,
    "archive": archive,
    "unarchive": unarchive,
    "mark_reviewed": mark_reviewed,
    "allow": allow,
    "add_tools": add_tools,
    "run_workflow": run_workflow,
    "create_cards": create_cards,
    **{name: partial(take_step, name) for name in steps.STEPS},
}
OTHER_NAMES = {"abort": "stop", "accept": "approve"}


def perform(name: str, key: str, ask: Ask) -> Card:
    """Carry out an action by the name that the API and the pages give it."""
    name = name.strip().lower()
    name = OTHER_NAMES.get(name, name)
    only_looks = name in ("attach", "watch")
    card = access_card(ask.actor, key, need=Role.VIEWER if only_looks else Role.MAINTAINER)
    if name in ACTIONS:
        with transaction.atomic():
            ACTIONS[name](lock_card(card.pk), ask)
            record_audit(f"card.{name}", actor=ask.actor, target=card)
    elif name == "approve":
        flow.approve(card, actor=ask.actor, commit=ask.commit)
    elif name == "watch":
        watch(card, ask)
    elif name != "attach":
        raise BadInput("unknown action")
    return card
