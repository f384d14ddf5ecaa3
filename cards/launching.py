"""Giving a queued run its runtime, workspace and session."""

import textwrap

from django.utils import timezone
from django.utils.text import slugify

from admin_policy.text import headline, one_line
from cards.models import Card, Run, RunStatus
from sessions import actions as session_actions
from sessions.models import Runtime, Session, Workflow, Workspace

BRANCH_WORDS_LENGTH = 40
SUBJECT_LENGTH = 72


def select_runtime(card: Card) -> tuple[str, str]:
    """The runtime, and the reason for it."""
    if card.runtime != Card.Runtime.AUTO:
        return card.runtime, "card runtime override"
    if (named := Workflow.settings_of(card.repo).runtime) in Runtime.values:
        return named, "repo CRABBOX.md runtime default"
    return Runtime.CONTAINER, "default container runtime"


def obstacle_for(card: Card) -> str:
    assert card.run
    if not card.repo.enabled:
        return f"repo blocked by allowlist: {card.repo}"
    if not (card.owner.is_active and card.owner.is_maintainer):
        return f"{card.owner} is no longer allowed to run agents here"
    return session_actions.obstacle_to_start(
        card.run.runtime, card.owner, card.agent, for_cards=True
    )


def open_session(card: Card) -> None:
    run = card.run
    assert run
    run.workspace = workspace = run.workspace or _new_workspace(card, run)
    if workspace.sessions.order_by("id").values_list("agent", flat=True).last() != card.agent:
        workspace.thread_id = ""  # One agent cannot continue another's conversation.
        workspace.save(update_fields=["thread_id"])
    # An agent that never heard the card needs it as well as the follow-up.
    briefing = [] if workspace.thread_id else [card.prompt]
    last = (
        workspace.sessions.exclude(started_at=None).order_by("id").last()
        if workspace.thread_id
        else None
    )
    images = card.images.filter(created_at__gt=last.created_at) if last else card.images.all()
    subject = headline((card.has_changes and run.message) or card.title, SUBJECT_LENGTH)
    session = Session(
        owner=card.owner,
        workspace=workspace,
        runtime=run.runtime,
        agent=card.agent,
        model=card.model,
        prompt="\n\n".join(filter(None, [*briefing, run.message])),
        images=list(images.order_by("id").values_list("stored_as", flat=True)),
        wants_review=card.review_first,
        purpose=one_line(f"{card}: {card.title}"),
        summary=card.title,
        commit_message=f"{subject}\n\nCrabfleet-Run: {run}",
    )
    run.session = session_actions.launch(session, actor=None)
    run.status, run.started_at, run.pulsed_at = RunStatus.LEASING, timezone.now(), timezone.now()
    run.save()


def _new_workspace(card: Card, run: Run) -> Workspace:
    workspace = Workspace(owner=card.owner, repo=card.repo, base_branch=card.branch)
    if card.pull_branch:
        workspace.branch, workspace.start_ref = (
            card.pull_branch,
            f"refs/pull/{card.source_number}/head",
        )
    else:
        words = textwrap.wrap(slugify(card.title), BRANCH_WORDS_LENGTH)[:1]
        workspace.branch = "-".join([f"crabfleet/{card.key.lower()}", *words]).rstrip("-")
        # A retry leaves the branch of an earlier attempt as it is.
        if card.runs.filter(session__started_at__isnull=False).exists():
            workspace.branch += f"-r{run.attempt}"
    workspace.save()
    return workspace
