"""Copies of saved work in storage, by which any machine of a fleet can go on with it."""

from dataclasses import replace
from typing import IO
from uuid import UUID

from django.core.files.base import File
from django.core.files.storage import default_storage

from admin_policy.errors import Gone
from sessions.host_client import call_host
from sessions.lines import Unreachable
from sessions.models import SavedWork, Session
from sessions.placement import machine_with
from sessions.wire.orders import AboutWork, FetchCopies, HandInCopy, Order

NAME = "work.bundle"


def store(session: Session, bundle: IO[bytes]) -> None:
    default_storage.save(session.stored_as(NAME), File(bundle))


def open_copy(session: Session) -> IO[bytes]:
    """Work that was saved while its machine was alone is copied when it is first wanted."""
    if not default_storage.exists(session.stored_as(NAME)):
        if session.machine is None or session.machine.is_lost:
            raise Gone(f"the work of {session} is only on a machine that is unreachable")
        work = session.saved_work
        ends = {"base_commit": work.base_commit, "head_commit": work.head_commit}
        wish = HandInCopy(session_id=session.key, workspace=session.folder, **ends)
        call_host(wish, session.machine)
    return default_storage.open(session.stored_as(NAME))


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
