"""Who may do what with a session. Fetching one is the check."""

from enum import IntEnum

from admin_policy.errors import Forbidden, NotFound
from admin_policy.models import User
from sessions.models import Session

NOT_FOUND = "interactive session not found"


class Access(IntEnum):
    """Each level includes those before it."""

    NONE = 0
    VIEW = 1
    WATCH = 2
    CONTROL = 3
    MANAGE = 4


def access_level(user: User, session: Session) -> Access:
    return Access.MANAGE if session.owner_id == user.pk else Access.NONE


def access_session(user: User, key: str, *, need: Access) -> Session:
    session = Session.objects.visible_to(user).with_related().filter(pk=Session.pk_for(key)).first()
    if session is None:
        raise NotFound(NOT_FOUND)
    if access_level(user, session) < need:
        raise Forbidden("ask the session's owner for more access")
    return session
