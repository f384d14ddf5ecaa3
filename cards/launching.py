"""Giving a queued run its runtime, workspace and session."""

import re
import textwrap
from typing import Protocol

from django.conf import settings
from django.utils import timezone
from django.utils.text import slugify

from admin_policy.text import headline, one_line, sections
from cards.models import Card, Run, RunStatus
from cards.modes.options import OWN_SEAT
from sessions import actions as session_actions
from sessions import moving
from sessions.agents import AGENTS
from sessions.models import Backend, Runtime, Session, Workflow, Workspace
from sessions.runtimes.choosing import backend_for, obstacle_to_runtime

BRANCH_WORDS_LENGTH = 40
SUBJECT_LENGTH = 72
CUES = re.compile(r"\b(?:vnc|manual|takeover|gpu|perf|performance)\b", re.IGNORECASE)


class Prompt(Protocol):
    def __call__(self, *, is_first: bool) -> str:
        """An agent that has no conversation yet needs the task as well as the message."""


def select_runtime(card: Card) -> tuple[str, str]:
    """The runtime, and the reason for it."""
    if card.runtime != Card.Runtime.AUTO:
        return card.runtime, "card runtime override"
    if CUES.search(card.prompt) and _could_use_a_crabbox(card):
        return Runtime.CRABBOX, "prompt requires desktop/manual/perf capability"
    if (named := Workflow.settings_of(card.repo).runtime) in Runtime.values:
        return named, "repo CRABBOX.md runtime default"
    return Runtime.CONTAINER, "default container runtime"


def _could_use_a_crabbox(card: Card) -> bool:
    """A word in a prompt must not leave a card waiting, or without what its options ask for."""
    if Runtime.CRABBOX not in settings.RUNTIMES.enabled or obstacle_to_runtime(Runtime.CRABBOX):
        return False
    is_plain = (card.mode, card.profile, card.workflow) == (
        Card.Mode.SOLO,
        Card.Profile.STANDARD,
        "",
    )
    return is_plain or backend_for(Runtime.CRABBOX) == Backend.SANDBOX


def obstacle_for(card: Card, run: Run, agent: str) -> str:
    if not card.repo.enabled:
        return f"repo blocked by allowlist: {card.repo}"
    if not (card.owner.is_active and card.owner.is_maintainer):
        return f"{card.owner} is no longer allowed to run agents here"
    if card.profile == Card.Profile.CAUTIOUS and agent not in AGENTS:
        return f"{agent} cannot be made to ask before commands; choose another agent or profile"
    if run.needs_sandbox and backend_for(run.runtime) != Backend.SANDBOX:
        return "modes, profiles and read-only workflows need the container runtime"
    return session_actions.obstacle_to_start(run.runtime, card.owner, agent, for_cards=True)


def agent_for(card: Card) -> tuple[str, str]:
    """With its model. An attempt that was picked keeps the one that made it."""
    workspace = card.workspace if card.mode == Card.Mode.BEST_OF_N else None
    picked = workspace and workspace.sessions.values_list("agent", "model").order_by("id").first()
    return picked or (card.agent, card.model)


def open_session(card: Card) -> None:
    run = card.run
    assert run
    has_run = card.runs.filter(session__started_at__isnull=False)
    run.workspace = run.workspace or new_workspace(card, again=has_run.exists())
    agent, model = agent_for(card)

    def prompt(*, is_first: bool) -> str:
        said = card.runs.filter(workspace=run.workspace, step=0).order_by("pk")
        so_far = [card.prompt, *said.values_list("message", flat=True)] if is_first else []
        return sections(*dict.fromkeys([*so_far, run.message]))

    session = Session(
        agent=agent,
        model=model,
        wants_review=card.review_first,
        purpose=one_line(f"{card}: {card.title}"),
    )
    subject = headline((card.has_changes and run.message) or card.title, SUBJECT_LENGTH)
    begin_session(card, run, session, prompt, subject)


def begin_session(card: Card, run: Run, session: Session, prompt: Prompt, subject: str) -> None:
    workspace = run.workspace
    assert workspace
    moving.leave_if_drained(workspace)
    if workspace.sessions.order_by("id").values_list("agent", flat=True).last() != session.agent:
        workspace.thread_id = ""  # One agent cannot continue another's conversation.
        workspace.save(update_fields=["thread_id"])
    last = (
        workspace.sessions.exclude(started_at=None).order_by("id").last()
        if workspace.thread_id
        else None
    )
    images = card.images.filter(created_at__gt=last.created_at) if last else card.images.all()
    session.owner, session.workspace, session.runtime = card.owner, workspace, run.runtime
    session.prompt = prompt(is_first=not workspace.thread_id)
    session.images = list(images.order_by("id").values_list("stored_as", flat=True))
    session.summary, session.commit_message = card.title, f"{subject}\n\nCrabfleet-Run: {run}"
    run.session = session_actions.launch(session, actor=None)
    run.status, run.started_at, run.pulsed_at = RunStatus.LEASING, timezone.now(), timezone.now()
    run.save()


def new_workspace(card: Card, *, seat: str = "", again: bool = False) -> Workspace:
    assert card.run
    workspace = Workspace(owner=card.owner, repo=card.repo, base_branch=card.branch)
    if card.pull_branch:
        workspace.branch, workspace.start_ref = (
            card.pull_branch,
            f"refs/pull/{card.source_number}/head",
        )
    else:
        words = textwrap.wrap(slugify(card.title), BRANCH_WORDS_LENGTH)[:1]
        workspace.branch = "-".join([f"crabfleet/{card.key.lower()}", *words]).rstrip("-")
        if seat not in ("", OWN_SEAT):
            workspace.branch += f"-{seat}"
        if again:  # A retry leaves the branch of an earlier attempt as it is.
            workspace.branch += f"-r{card.run.attempt}"
    workspace.save()
    return workspace
