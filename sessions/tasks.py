import logging

from celery import shared_task

from admin_policy.errors import Unavailable
from sessions.host_client import call_host
from sessions.wire.orders import Sync

logger = logging.getLogger(__name__)


@shared_task
def sync_sessions(keys: list[str]) -> None:
    """Only a nudge: the host reads what is wanted from the database, by way of web."""
    try:
        call_host(Sync(session_ids=keys))
    except Unavailable as error:
        logger.warning("%s must wait for the next reconciliation: %s", ", ".join(keys), error)
