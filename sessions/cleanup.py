"""Removing ended sessions: by the retention period, or because a person asks.

A row is marked first and its files go afterwards, so a crash in between loses track of nothing.
"""

from contextlib import suppress
from datetime import timedelta
from typing import Any

from celery import shared_task
from django.core.files.storage import default_storage
from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from admin_policy.audit import record_audit
from admin_policy.errors import BadInput, Unavailable
from admin_policy.models import Policy, Repo, User
from sessions import archive, copies, recordings
from sessions.access import Access, access_level
from sessions.actions import announce
from sessions.host_client import call_host
from sessions.models import UNFINISHED, Archive, Checkpoint, Machine, Session, Workspace
from sessions.wire.calls import Discard, PruneCaches

BATCH, MAX_CLEANUP = 50, 500


def apply_retention(needed: QuerySet[Any, Any], spare: QuerySet[Any, Any]) -> None:
    """Cards may yet go on with `needed` workspaces. The `spare` ones can go unpushed."""
    days = Policy.current().retention
    cutoff = timezone.now() - timedelta(days=int(days))
    due = Session.objects.filter(Q(stopped_at__lt=cutoff) | Q(removed=True), history_removed=False)
    for session in Session.objects.filter(pk__in=due.values("pk")[:BATCH]):
        _remove_history(session, f"history removed after {days} days")
    recent = Session.objects.filter(Q(stopped_at__gte=cutoff) | Q(status__in=UNFINISHED))
    unused = Workspace.objects.filter(removal="").exclude(pk__in=recent.values("workspace"))
    safe = Q(pk__in=unused.with_nothing_to_lose().values("pk")) | Q(pk__in=spare)
    old = unused.exclude(pk__in=needed).filter(safe).values_list("pk", flat=True)
    if old.exists():  # It reads every workspace that is kept, and SQLite's writers would wait.
        with transaction.atomic():
            marked = Workspace.objects.filter(pk__in=list(old[:BATCH]))
            marked.update(removal=Workspace.Removal.DUE)
    discard_workspaces()
    # A long session marks its cache only when it starts.
    running = Session.objects.unfinished().values_list("created_at", flat=True)
    in_use = [str(pk) for pk in Repo.objects.filter(enabled=True).values_list("pk", flat=True)]
    prune = PruneCaches(unused_since=min([cutoff, *running]).timestamp(), mirrors_in_use=in_use)
    for machine in Machine.objects.all():
        with suppress(Unavailable):
            call_host(prune, machine)


def clean_up(
    *, actor: User, keys: list[str] | None = None, force: bool = False, own_only: bool = False
) -> tuple[list[str], dict[str, str]]:
    """With no keys, all that they manage. Returns those removed, and why the others were kept."""
    if len(keys or []) > MAX_CLEANUP:
        raise BadInput(f"at most {MAX_CLEANUP} sessions can be named at once")
    ended = Session.objects.visible_to(actor).exclude(status__in=UNFINISHED).with_related()
    ended = ended.filter(pk__in=map(Session.pk_for, keys)) if keys else ended
    removed: list[str] = []
    kept = {}
    for session in (ended.filter(owner=actor) if own_only else ended).order_by("pk"):
        if access_level(actor, session) >= Access.MANAGE and len(removed) < MAX_CLEANUP:
            try:
                remove(session, actor=actor, force=force and bool(keys))
                removed.append(session.key)
            except BadInput as reason:
                kept[session.key] = str(reason)
    return removed, kept


@transaction.atomic
def remove(session: Session, *, actor: User, force: bool = True) -> None:
    """Its workspace goes with the last of that workspace's sessions."""
    workspaces = Workspace.objects.select_for_update().filter(pk=session.workspace_id)
    if not session.is_finished:
        raise BadInput("it is still running; stop it first")
    if hasattr(session, "run"):
        raise BadInput("it belongs to a card; delete the card first")
    if (
        member := Session.objects.unfinished()
        .filter(Q(patron=session) | Q(root=session, in_room=True))
        .first()
    ):
        raise BadInput(f"{member} is still running under it; stop that first")
    if not (force or workspaces.with_nothing_to_lose().exists()):
        raise BadInput("its workspace has checkpoints, or work that was never pushed")
    announce(session, session.key)
    blanks = dict.fromkeys(
        ["prompt", "purpose", "summary", "last_line", "share_digest", "sealed_github_token"], ""
    )
    Session.objects.filter(pk=session.pk).update(removed=True, history_removed=False, **blanks)
    session.grants.all().delete()
    if not session.workspace.sessions.filter(removed=False).exists():
        workspaces.update(removal=Workspace.Removal.DUE)
    record_audit("session.removed", actor=actor, target=session)
    transaction.on_commit(lambda: finish_removal.delay(session.pk), robust=True)


@shared_task
def finish_removal(pk: int) -> None:
    _remove_history(Session.objects.get(pk=pk), "removed")
    discard_workspaces()


def discard_workspaces() -> None:
    due = Workspace.objects.filter(removal=Workspace.Removal.DUE)
    for workspace in due.exclude(sessions__machine__is_lost=True)[:BATCH]:
        sessions = list(workspace.sessions.select_related("machine").defer("prompt"))
        forgotten = all(session.removed for session in sessions)
        try:
            for machine, folder in {(each.machine, each.folder) for each in sessions}:
                call_host(Discard(workspace=folder, with_saved_work=forgotten), machine)
        except Unavailable:
            return
        for session in sessions if forgotten else ():
            copies.remove(session)
        for checkpoint in Checkpoint.objects.filter(session__workspace=workspace):
            default_storage.delete(checkpoint.stored_as)
            checkpoint.delete()
        Workspace.objects.filter(pk=workspace.pk).update(removal=Workspace.Removal.DONE)


def _remove_history(session: Session, epitaph: str) -> None:
    """If its archive is being written, the next round of retention comes back to it."""
    with archive.sole_writer(session.pk) as kept:
        if kept is None:
            return
        Archive.objects.filter(session=session).update(is_final=True)  # Nothing writes it again.
        recordings.remove(session)
        patch = ["changes.patch"] if session.removed else []
        for item in (*archive.HISTORY, *archive.INTERIM.values(), *patch):
            default_storage.delete(session.stored_as(item))
        with transaction.atomic():
            Session.objects.filter(pk=session.pk).update(history_removed=True, refusals=[])
            Archive.objects.filter(session=session).delete()
            session.events.all().delete()
            session.events.create(actor="system", message=epitaph)
