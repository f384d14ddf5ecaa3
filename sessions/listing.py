"""Lists of the sessions that someone can see, at a cost that their history does not raise."""

from django.conf import settings
from django.db.models import Q

from admin_policy.models import User
from sessions.models import Session, SessionQuerySet
from sessions.models.sessions import shared_with


def visible_parts(user: User) -> list[SessionQuerySet]:
    """`visible_to`, in parts that do not overlap. No one index can serve it whole."""
    if user.agent_of or settings.SHARED_TENANCY:
        return [Session.objects.visible_to(user)]
    kept = Session.objects.filter(removed=False)
    return [kept.filter(owner=user), kept.filter(shared_with(user)).exclude(owner=user)]


def newest_visible(user: User, among: Q, *, by: str, limit: int) -> SessionQuerySet:
    """The first `limit`, in falling order of `by`."""
    found = [
        pair
        for part in visible_parts(user)
        for pair in part.filter(among).order_by(f"-{by}").values_list(by, "pk")[:limit]
    ]
    pks = [pk for _, pk in sorted(found, reverse=True)[:limit]]
    return Session.objects.with_role_of(user).filter(pk__in=pks).order_by(f"-{by}")
