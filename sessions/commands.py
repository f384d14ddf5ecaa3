"""Session actions by the names that the API and the pages give them, with what each needs."""

from collections.abc import Callable
from functools import partial

from django.http import HttpRequest
from django.urls import reverse

from admin_policy.errors import BadInput
from admin_policy.models import User
from admin_policy.signin.requests import absolute_url
from sessions import actions, lifetime, moving, pushing, sharing
from sessions.access import Access, access_session
from sessions.models import Session

ACTIONS: dict[str, tuple[Access, Callable[..., Session | str | None]]] = {
    "attach": (Access.CONTROL, actions.mark_attached),
    "stop": (Access.MANAGE, actions.stop_session),
    "push": (Access.MANAGE, pushing.push_session),
    "extend": (Access.MANAGE, lifetime.extend),
    "resume": (Access.MANAGE, lifetime.resume),
    "relocate": (Access.MANAGE, moving.give_up),
    "dismiss": (Access.MANAGE, actions.dismiss),
    "share_link": (Access.MANAGE, sharing.share_link),
    "disable_share": (Access.MANAGE, sharing.disable_share),
    "request_control": (Access.VIEW, sharing.request_control),
    "approve_control": (Access.MANAGE, sharing.approve_control),
    "deny_control": (Access.MANAGE, sharing.deny_control),
    "revoke_control": (Access.MANAGE, sharing.revoke_control),
    "enable_multiplayer": (Access.MANAGE, partial(sharing.set_multiplayer, on=True)),
    "disable_multiplayer": (Access.MANAGE, partial(sharing.set_multiplayer, on=False)),
}


def perform(name: str, key: str, *, actor: User, requester: str = "") -> tuple[Session, str | None]:
    """Returns the session, which for `resume` is the new one, and for `share_link` its token."""
    name = name.strip().lower()
    need, action = ACTIONS.get(name, (Access.VIEW, None))
    session = access_session(actor, key, need=need)
    if action is None:
        raise BadInput("unknown action")
    extra = {"requester": requester} if name == "approve_control" else {}
    result = action(session, actor=actor, **extra)
    return (result, None) if isinstance(result, Session) else (session, result)


def share_url(request: HttpRequest, session: Session, token: str) -> str:
    return absolute_url(request, f"{reverse('shared_session', args=[session.key])}?token={token}")
