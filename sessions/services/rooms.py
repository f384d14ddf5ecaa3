"""Rooms: a session that the OpenClaw service made, and those that it or agents put under it."""

from contextlib import suppress
from functools import partial
from urllib.parse import quote

from django.db import transaction
from django.db.models import Q

from admin_policy.audit import record_audit
from admin_policy.encryption import seal
from admin_policy.errors import BadInput, NotFound, Unauthorized, Unavailable
from admin_policy.github.client import Denied, GitHub
from admin_policy.inputs import clean_branch, clean_line
from admin_policy.models import Repo, User
from admin_policy.people import find_person
from admin_policy.repos import access_repo, github_token
from admin_policy.text import one_line
from sessions.access import NOT_FOUND
from sessions.actions import MAX_SUMMARY, stop_session
from sessions.creating import SessionRequest, open_session
from sessions.models import Session, SessionQuerySet
from sessions.models.sessions import OPENCLAW
from sessions.services.requests import once
from sessions.waiting import wait_while

STOP_SECONDS = 60


class CrabboxRequest(SessionRequest):
    owner: str | None = None
    base_branch: str | None = None
    github_token: str | None = None
    request_id: str | None = None


def members_of(root_key: str) -> SessionQuerySet:
    root = Session.pk_for(root_key)
    in_rooms = Session.objects.filter(in_room=True, removed=False)
    return in_rooms.filter(Q(pk=root, root=None) | Q(root=root))


def access_member(key: str, root_key: str | None) -> Session:
    root_key = clean_line(root_key, "rootSessionId", 120, required=True)
    if session := members_of(root_key).with_related().filter(pk=Session.pk_for(key)).first():
        return session
    raise NotFound(NOT_FOUND)


def access_room(root_key: str) -> SessionQuerySet:
    access_member(root_key, root_key)
    return members_of(root_key).order_by("pk")


def create_crabbox(request: CrabboxRequest) -> Session:
    owner, repo = find_person(request.owner, "owner"), access_repo(request.repo)
    token = clean_line(request.github_token, "githubToken", 4000)
    request.purpose, request.summary = (
        one_line(text or "", MAX_SUMMARY) for text in (request.purpose, request.summary)
    )
    branch, base = clean_branch(request.branch), clean_branch(request.base_branch)

    def create() -> Session:
        parent = None
        if key := request.parent_session_id:
            parent = Session.objects.filter(
                pk=Session.pk_for(key), in_room=True, removed=False
            ).first()
            if parent is None:
                raise BadInput("parentSessionId is not in a room")
        facts = {"created_by": OPENCLAW, "in_room": True, "sealed_github_token": seal(token)}
        return open_session(request, owner=owner, parent=parent, actor=None, **facts)

    asked = request.model_dump(exclude_defaults=True) | {"owner": owner.subject, "repo": repo.name}
    request_id = clean_line(request.request_id, "requestId", 200)
    return once("openclaw", request_id, asked, create, partial(_ensure_branch, repo, branch, base))


def stop_room(root_key: str) -> None:
    """Returns only when every member has ended. The room stays closed, whatever happens."""
    with transaction.atomic():
        members = access_room(root_key)
        if members.filter(root=None, admission_closed=False).update(admission_closed=True):
            record_audit("room.stopped", actor=None, target=root_key, detail=OPENCLAW)
        for session in members.unfinished():
            stop_session(session, actor=None)
    if not wait_while(members.unfinished().exists, STOP_SECONDS, every=0.1):
        raise Unavailable("the room is closed, but some of it is still stopping; ask again")


def _ensure_branch(repo: Repo, branch: str, base: str) -> None:
    """Where GitHub will not say or do, the checkout reports what is missing."""
    if not (branch and base and (token := github_token(repo, User())[0])):
        return
    refs = f"/repos/{repo.github_name}/git"
    with suppress(Denied, Unauthorized), GitHub(token) as github:
        with suppress(Denied):
            github.one(f"{refs}/ref/heads/{quote(branch)}")
            return
        commit = github.one(f"{refs}/ref/heads/{quote(base)}")["object"]["sha"]
        github.change("POST", f"{refs}/refs", ref=f"refs/heads/{branch}", sha=commit)
        record_audit("branch.created", actor=None, target=repo, detail=f"{branch} from {base}")
