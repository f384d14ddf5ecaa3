"""Starting an interactive session: for a person, for a service, or for an agent's child."""

import shlex
from typing import Any

from django.db import transaction

from admin_policy.errors import BadInput, Conflict, Forbidden, TooMany
from admin_policy.inputs import clean_branch, clean_line, clean_prompt
from admin_policy.json_api import Shape
from admin_policy.models import Provider, Role, User
from admin_policy.repos import access_repo
from admin_policy.text import one_line
from sessions import catalogue
from sessions.access import Access, access_session
from sessions.actions import MAX_SUMMARY, launch
from sessions.agents import DEFAULT_AGENT, program_of
from sessions.models import Session, Status, Workspace
from sessions.runtimes.choosing import clean_profile, clean_runtime
from sessions.waiting import wait_while

MAX_COMMAND = 240
# For the sessions that agents make, counted from the one that a person or a card made.
MAX_DEPTH, MAX_CHILDREN, MAX_LIVE_IN_TREE, MAX_IN_TREE = 3, 8, 16, 200
MAX_IN_ROOM = 64


class SessionRequest(Shape):
    repo: str | None = None
    branch: str | None = None
    runtime: str | None = None
    profile: str | None = None
    command: str | None = None
    agent: str | None = None
    """Opens that agent, unless there is a `command`."""
    arguments: list[str] = []
    """Added to the command."""
    model: str | None = None
    prompt: str | None = None
    purpose: str | None = None
    summary: str | None = None
    parent_session_id: str | None = None
    root_session_id: str | None = None


@transaction.atomic
def create_session(request: SessionRequest, *, actor: User) -> Session:
    actor.require_role(Role.MAINTAINER)
    if actor.agent_of:
        return _create_child(request, actor)
    parent = request.parent_session_id
    return open_session(
        request,
        owner=actor,
        parent=access_session(actor, parent, need=Access.MANAGE) if parent else None,
        actor=actor,
    )


def _create_child(request: SessionRequest, agent: User) -> Session:
    """It has its parent's repo and runtime, whatever was asked, and shares its budget."""
    parent = access_session(agent, agent.agent_of, need=Access.MANAGE)
    workspace, patron = parent.workspace, parent.patron or parent
    if parent.phase == "checking":
        raise Forbidden("checks and reviewers cannot start sessions")
    if agent.provider == Provider.SERVICE:  # Nobody could see or stop them.
        raise Forbidden("a provisioned sandbox cannot start sessions")
    if request.repo and access_repo(request.repo) != workspace.repo:
        raise Forbidden(f"an agent can start sessions only in its own repo, {workspace.repo}")
    if clean_runtime(request.runtime or "container") not in (parent.runtime, "container"):
        raise Forbidden("an agent cannot start a session on a runtime that it does not have")
    _require_room_in_tree(parent, patron)
    inherited = {
        "repo": workspace.repo.name,
        "branch": request.branch or workspace.base_branch,
        "runtime": request.runtime or "container",
        "agent": request.agent or (parent.agent if parent.is_sandboxed else None),
        "root_session_id": None,
    }
    return open_session(
        request.model_copy(update=inherited),
        owner=User.objects.get(pk=agent.pk),
        parent=parent,
        actor=agent,
        created_by=f"session:{parent}",
        patron=patron,
        in_room=parent.in_room,
    )


def _require_room_in_tree(parent: Session, patron: Session) -> None:
    tree = Session.objects.filter(patron=Session.objects.select_for_update().get(pk=patron.pk))
    depth, ancestor = 1, parent
    while ancestor.patron_id and ancestor.parent:
        depth, ancestor = depth + 1, ancestor.parent
    if depth > MAX_DEPTH:
        raise TooMany(f"agents can start sessions only {MAX_DEPTH} levels deep")
    for counted, limit, what in [
        (tree.unfinished().filter(parent=parent), MAX_CHILDREN, "running children for each agent"),
        (tree.unfinished(), MAX_LIVE_IN_TREE, f"running sessions under {patron}"),
        (tree, MAX_IN_TREE, f"sessions ever started under {patron}"),
    ]:
        if counted.count() >= limit:
            raise TooMany(f"the limit is {limit} {what}")


def open_session(
    request: SessionRequest,
    *,
    owner: User,
    parent: Session | None,
    actor: User | None,
    **facts: Any,
) -> Session:
    """The caller holds a transaction, and has settled who may do this."""
    if request.root_session_id and not parent:
        raise BadInput("rootSessionId needs a parentSessionId")
    root = parent and (parent.root or parent)
    if root and facts.get("in_room"):
        _require_room_in(root)
    workspace = Workspace(
        owner=owner, repo=access_repo(request.repo), base_branch=clean_branch(request.branch)
    )
    agents = catalogue.agents()
    program = clean_line(request.command, "command", MAX_COMMAND)
    program = program or agents[catalogue.clean_agent(request.agent)].command
    session = Session(
        owner=owner,
        workspace=workspace,
        parent=parent,
        root=root,
        runtime=clean_runtime(request.runtime),
        profile=clean_profile(request.profile),
        command=clean_line(f"{program} {shlex.join(request.arguments)}", "command", MAX_COMMAND),
        agent=program_of(program) if program_of(program) in agents else DEFAULT_AGENT,
        model=catalogue.clean_model(request.model),
        prompt=clean_prompt(request.prompt),
        **facts,
    )
    session.purpose = clean_line(request.purpose, "purpose", MAX_SUMMARY) or one_line(
        session.prompt or f"{session.command} in {workspace.repo}@{workspace.starts_from}"
    )
    session.summary = clean_line(request.summary, "summary", MAX_SUMMARY) or session.purpose
    workspace.save()
    session.save()
    workspace.branch = f"crabfleet/{session.key.lower()}"
    workspace.save()
    session.commit_message = f"Save the work of {session}"
    return launch(session, actor=actor)


def _require_room_in(root: Session) -> None:
    if Session.objects.select_for_update().get(pk=root.pk).admission_closed:
        raise Conflict("that room has been stopped, and takes no more sessions")
    if Session.objects.filter(root=root, in_room=True).count() + 1 >= MAX_IN_ROOM:
        raise TooMany(f"a room holds at most {MAX_IN_ROOM} sessions")


def wait_for_start(session: Session, seconds: float) -> None:
    """For clients that attach only if the reply to their create is already live."""
    starting = Session.objects.filter(pk=session.pk, status=Status.PROVISIONING, problem="")
    wait_while(starting.exists, seconds)
