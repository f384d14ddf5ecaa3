"""Copies of saved work in storage, by which any machine of a fleet can go on with it."""

import logging
from dataclasses import replace
from typing import IO
from uuid import UUID

from celery import shared_task
from django.core.files.base import File
from django.core.files.storage import default_storage

from admin_policy.errors import Gone
from sessions.host_client import call_host
from sessions.lines import Unreachable
from sessions.models import Machine, SavedWork, Session
from sessions.placement import machine_with
from sessions.wire.calls import AboutWork, FetchCopies, HandInCopy
from sessions.wire.orders import Order

logger = logging.getLogger(__name__)

NAME = "work.bundle"
BATCH = 100


def store(session: Session, bundle: IO[bytes]) -> None:
    default_storage.save(session.stored_as(NAME), File(bundle))


def open_copy(session: Session) -> IO[bytes]:
    _ensure_copy(session)
    return default_storage.open(session.stored_as(NAME))


@shared_task
def copy_earlier_work() -> None:
    """What a machine saved while it was alone must outlive it too. The newest goes first."""
    for machine in Machine.objects.filter(work_to_copy__gt=0, is_lost=False).exclude(address=""):
        row, reached = Machine.objects.filter(pk=machine.pk), machine.work_to_copy
        saved = SavedWork.objects.filter(session__machine=machine, session__removed=False)
        left = saved.filter(pk__lte=reached).select_related("session").order_by("-pk")
        for work in (batch := left[:BATCH]):
            try:
                _ensure_copy(work.session)
            except Gone as error:
                logger.warning("%s", error)
            if not row.filter(work_to_copy=reached, is_lost=False).update(work_to_copy=work.pk - 1):
                return  # Another worker has overtaken this one, or the machine is lost.
            reached = work.pk - 1
        if len(batch) < BATCH:
            row.update(work_to_copy=0)


def _ensure_copy(session: Session) -> None:
    """Raises Gone if waiting would not help."""
    if default_storage.exists(session.stored_as(NAME)):
        return
    if session.machine is None or session.machine.is_lost:
        raise Gone(f"the work of {session} is only on a machine that is unreachable")
    work = session.saved_work
    ends = {"base_commit": work.base_commit, "head_commit": work.head_commit}
    wish = HandInCopy(session_id=session.key, workspace=session.folder, **ends)
    if obstacle := call_host(wish, session.machine):
        raise Gone(f"the work of {session} cannot leave {session.machine}: {obstacle}")


def remove(session: Session) -> None:
    default_storage.delete(session.stored_as(NAME))


def call_about(works: list[SavedWork], call: AboutWork) -> str:
    """Ask the host that has these commits, or else give another the copies and ask that one."""
    sessions = [work.session for work in works]
    latest = sessions[-1]
    if latest.machine and len({each.folder for each in sessions}) == 1:
        try:
            return call_host(call.model_copy(update={"workspace": latest.folder}), latest.machine)
        except Unreachable:
            if machine_with(latest.workspace.repo):
                raise
    fetch, machine = _fetching(sessions), machine_with(latest.workspace.repo)
    call_host(fetch, machine)
    return call_host(call.model_copy(update={"workspace": fetch.workspace}), machine)


def locate_sources(session: Session, order: Order) -> None:
    """Have the order name the folders in which its host will find the work that it starts from."""
    sources = []
    for source in order.job.sources or _after_a_move(session):
        saved = SavedWork.objects.select_related("session__workspace__repo")
        work = source["commit"] and (
            saved.filter(session__workspace=UUID(source["workspace"]), head_commit=source["commit"])
            .order_by("pk")
            .last()
        )
        if not work:  # Upstream has it.
            folder = session.folder
        elif work.session.machine_id == session.machine_id:
            folder = work.session.folder
        else:
            order.copies.append(_fetching([work.session]))
            folder = order.copies[-1].workspace
        sources.append(source | {"workspace": folder})
    order.job = replace(order.job, sources=sources)


def _after_a_move(session: Session) -> list[dict[str, str]]:
    """The newest commit that left a sandbox, if this is the first session in a new checkout."""
    workspace = session.workspace
    ran = workspace.sessions.exclude(started_at=None).exclude(pk=session.pk)
    if not workspace.moves or ran.filter(moves=workspace.moves).exists():
        return []
    for earlier in ran.select_related("saved_work").order_by("-pk"):
        if hasattr(earlier, "saved_work") and not earlier.abandoned:
            commit = earlier.saved_work.head_commit
        elif earlier.has_pushed:
            commit = workspace.pushed_commit
        else:
            continue
        return [{"workspace": str(workspace.pk), "commit": commit, "name": ""}]
    return []


def _fetching(sessions: list[Session]) -> FetchCopies:
    workspace = sessions[0].workspace
    return FetchCopies(
        workspace=f"copy-{workspace.pk}",
        mirror=str(workspace.repo_id),
        remote=workspace.repo.remote(),
        session_ids=[each.key for each in sessions],
    )
