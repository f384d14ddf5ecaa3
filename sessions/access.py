"""Who may do what with a session. Fetching one is the check."""

from contextlib import suppress
from enum import IntEnum

from django.conf import settings
from django.utils.crypto import constant_time_compare

from admin_policy.errors import Forbidden, NotFound
from admin_policy.models import User
from admin_policy.tokens import digest_of
from sessions.embedding import is_ticket, ticket_admits
from sessions.models import Grant, Session

NOT_FOUND = "interactive session not found"


class Access(IntEnum):
    """Each level includes those before it."""

    NONE = 0
    VIEW = 1  # The session, its events, transcript and changes.
    WATCH = 2  # Its terminal.
    CONTROL = 3  # Typing and resizing.
    MANAGE = 4  # Stopping, describing and sharing.


GRANTED = {Grant.Role.VIEWER.value: Access.WATCH, Grant.Role.CONTROLLER.value: Access.CONTROL}


def access_level(user: User, session: Session) -> Access:
    """Makes no query. Grants count only if the session was fetched through `visible_to`."""
    if session.owner_id == user.pk or (settings.SHARED_TENANCY and user.is_maintainer):
        return Access.MANAGE
    if session.has_lease and session.controller_id == user.pk:
        return Access.CONTROL
    ungranted = Access.VIEW if settings.SHARED_TENANCY else Access.NONE
    return GRANTED.get(getattr(session, "granted_role", ""), ungranted)


def access_session(user: User, key: str, *, need: Access) -> Session:
    session = Session.objects.visible_to(user).with_related().filter(pk=Session.pk_for(key)).first()
    if session is None:
        raise NotFound(NOT_FOUND)
    if access_level(user, session) < need:
        raise Forbidden("ask the session's owner for more access")
    return session


def access_by_link(key: str, token: str) -> Session:
    """By a share link or an embed ticket, for as long as its owner is allowed in."""
    allowed = Session.objects.with_related().filter(owner__is_active=True, removed=False)
    if session := allowed.filter(pk=Session.pk_for(key)).first():
        session.is_embedded = is_ticket(token) and ticket_admits(session.key, token)
        if session.is_embedded or constant_time_compare(session.share_digest, digest_of(token)):
            return session
    raise NotFound(NOT_FOUND)


def access_terminal(user: User | None, key: str, token: str) -> tuple[Session, Access | None]:
    """By the person's own rights, else by a link, for which the level is None."""
    if user and not is_ticket(token):
        with suppress(NotFound, Forbidden):
            session = access_session(user, key, need=Access.WATCH)
            return session, access_level(user, session)
    return access_by_link(key, token), None
