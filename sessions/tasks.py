import logging

from celery import shared_task

from admin_policy.errors import Unavailable
from sessions.host_client import call_host
from sessions.models import Machine
from sessions.wire.calls import Sync

logger = logging.getLogger(__name__)

NUDGE_SECONDS = 60


@shared_task
def sync_sessions(keys: list[str]) -> None:
    """Only a nudge, to this machine's host: it reads what is wanted by way of web."""
    try:
        call_host(Sync(session_ids=keys))
    except Unavailable as error:
        logger.warning("%s must wait for the next reconciliation: %s", ", ".join(keys), error)


def nudge(machine: Machine, keys: list[str]) -> None:
    """A machine that is away for longer looks at all its sessions when it returns."""
    sync_sessions.apply_async((keys,), queue=machine.queue, expires=NUDGE_SECONDS)
