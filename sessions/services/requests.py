"""A service may send a request again when it has not heard the answer."""

import json
from collections.abc import Callable
from datetime import timedelta

from django.db import transaction
from django.utils import timezone
from django.utils.crypto import salted_hmac

from admin_policy.errors import Conflict, Unavailable
from sessions.models import ServiceRequest, Session

LONGEST_PREPARATION = timedelta(minutes=2)


def once(
    service: str,
    request_id: str,
    request: dict[str, object],
    create: Callable[[], Session],
    prepare: Callable[[], None] = lambda: None,
) -> Session:
    """`prepare` may be slow, and must be safe to repeat. `create` runs in a transaction."""
    if not request_id:
        prepare()
        return transaction.atomic(create)()
    # Keyed, since the request may hold a token.
    digest = salted_hmac(
        service, json.dumps(request, sort_keys=True), algorithm="sha256"
    ).hexdigest()
    record = _claim(service, request_id, digest)
    if record.session:
        return record.session
    ours = ServiceRequest.objects.filter(pk=record.pk, claimed_at=record.claimed_at, session=None)
    try:
        prepare()
        with transaction.atomic():
            session = create()
            if not ours.update(session=session):
                raise Unavailable("a later copy of this request has taken over; ask again")
    except Exception:
        ours.delete()
        raise
    return session


@transaction.atomic
def _claim(service: str, request_id: str, digest: str) -> ServiceRequest:
    record, created = ServiceRequest.objects.select_for_update().get_or_create(
        service=service, request_id=request_id, defaults={"digest": digest}
    )
    if record.digest != digest:
        raise Conflict("that id was already used for a different request")
    if record.session and record.session.removed:
        raise Conflict("the session that this request made has since been cleaned up")
    if not (created or record.session):
        if timezone.now() - record.claimed_at < LONGEST_PREPARATION:
            raise Unavailable("the first copy of this request is still being prepared")
        record.claimed_at = timezone.now()
        record.save()
    return record
