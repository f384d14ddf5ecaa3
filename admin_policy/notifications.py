"""Where a person wants to be told that something needs them."""

from django.db import transaction

from admin_policy import notifier
from admin_policy.audit import record_audit
from admin_policy.encryption import seal, unseal
from admin_policy.errors import NotFound, TooMany
from admin_policy.inputs import clean_line
from admin_policy.models import Policy, User
from admin_policy.text import one_line

MAX_TARGETS = 5


def add_target(url: str | None, *, actor: User) -> None:
    url = clean_line(url, "the URL", 2000, required=True)
    label = one_line(notifier.check_url(url), 200)
    with transaction.atomic():
        if actor.notification_targets.count() >= MAX_TARGETS:
            raise TooMany(f"you already have {MAX_TARGETS} notification URLs; remove one first")
        actor.notification_targets.create(label=label, sealed_url=seal(url))
        record_audit("notifications.added", actor=actor)


@transaction.atomic
def remove_target(pk: int, *, actor: User) -> None:
    if not actor.notification_targets.filter(pk=pk).delete()[0]:
        raise NotFound("no such notification URL")
    record_audit("notifications.removed", actor=actor)


def notify(user: User, title: str, body: str) -> list[str]:
    """Returns what went wrong, if anything. Waits for the services: hold no transaction."""
    targets = list(user.notification_targets.all())
    urls = [unseal(target.sealed_url) for target in targets]
    errors = notifier.send(urls, title, body, Policy.current().allowed_networks()) if urls else []
    for target, error in zip(targets, errors, strict=True):
        user.notification_targets.filter(pk=target.pk).update(last_error=one_line(error))
    return list(filter(None, errors))
