"""Keeping each repo's CRABBOX.md up to date. It is also read afresh whenever a session starts."""

from contextlib import suppress
from dataclasses import asdict
from datetime import timedelta
from functools import partial
from typing import Any

from celery import shared_task
from django.db import transaction
from django.db.models.signals import post_save
from django.dispatch import Signal, receiver
from django.utils import timezone

from admin_policy import feed
from admin_policy.errors import Unavailable
from admin_policy.models import Repo, Role, User
from admin_policy.repos import require_enabled
from admin_policy.text import one_line
from sessions import placement
from sessions.host_client import call_host
from sessions.models import Workflow
from sessions.wire.calls import ReadWorkflow
from sessions.wire.reports import WorkflowSource
from sessions.workflow_file import InvalidWorkflow, parse_workflow

KEPT_FOR = timedelta(hours=1)

workflow_changed = Signal()  # With `repo`, inside the transaction.
templates_read = Signal()  # The same, and with `templates`.


@transaction.atomic
def record_workflow(repo: Repo, source: WorkflowSource) -> None:
    status, config, error = Workflow.Status.MISSING, {}, ""
    if source.sha:
        try:
            status, config = Workflow.Status.OK, asdict(parse_workflow(source.content))
        except InvalidWorkflow as invalid:
            status, error = Workflow.Status.INVALID, one_line(str(invalid), 2000)
    templates_read.send(Workflow, repo=repo, templates=source.templates)
    now = timezone.now()
    if not repo.is_local:
        Repo.objects.filter(pk=repo.pk).update(default_branch=source.default_branch)
    if not Workflow.objects.filter(repo=repo, sha=source.sha, status=status).update(
        evaluated_at=now, error=error
    ):
        facts = {"status": status, "sha": source.sha, "config": config, "error": error}
        Workflow.objects.update_or_create(
            repo=repo, defaults=facts | {"evaluated_at": now, "updated_at": now}
        )
        workflow_changed.send(Workflow, repo=repo)
        feed.announce(feed.CONFIG)


def read_workflow(repo: Repo) -> None:
    """Waits for git. If the repo cannot be read, what was known of it still holds."""
    try:
        call = ReadWorkflow(
            mirror=str(repo.pk), remote=repo.remote(), usual_branch=repo.usual_branch
        )
        record_workflow(
            repo, WorkflowSource.model_validate_json(call_host(call, placement.machine_with(repo)))
        )
    except Unavailable as failure:
        problem = {"status": Workflow.Status.ERROR, "error": one_line(str(failure), 2000)}
        Workflow.objects.get_or_create(repo=repo, defaults=problem)
        Workflow.objects.filter(repo=repo, status=Workflow.Status.ERROR).update(**problem)
        Workflow.objects.filter(repo=repo).update(evaluated_at=timezone.now())
        raise Unavailable(f"could not read CRABBOX.md from {repo}: {failure}") from failure


def evaluate_workflow(repo: Repo, *, actor: User) -> None:
    actor.require_role(Role.OWNER)
    require_enabled(repo)
    read_workflow(repo)


@shared_task
def refresh_workflows() -> None:
    now = timezone.now()
    for repo in Repo.objects.filter(enabled=True).exclude(
        workflow__evaluated_at__gt=now - KEPT_FOR
    ):
        # Claimed first, since a large repo's first fetch can outlast several reconciliations.
        waiting = {"status": Workflow.Status.ERROR, "error": "It has not been read yet."}
        _, created = Workflow.objects.get_or_create(repo=repo, defaults=waiting)
        stale = Workflow.objects.filter(repo=repo, evaluated_at__lte=now - KEPT_FOR)
        if created or stale.update(evaluated_at=now):
            with suppress(Unavailable):
                read_workflow(repo)


@receiver(post_save, sender=Repo)
def read_when_enabled(instance: Repo, **kwargs: Any) -> None:
    if instance.enabled:
        transaction.on_commit(partial(refresh_workflows.delay), robust=True)
