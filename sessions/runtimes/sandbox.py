"""The built-in sandbox. Its host does the work, and needs only to be told to look."""

from datetime import timedelta

from django.utils import timezone

from admin_policy.models import User
from sessions.actions import sync_on_commit
from sessions.models import Session
from sessions.reconciling import hosted
from sessions.runtimes.base import usual_capabilities

# A keeper's heartbeat comes every ten seconds.
DOUBTFUL_AFTER = timedelta(seconds=15)


class SandboxRuntime:
    def start(self, session: Session) -> None:
        sync_on_commit(session)

    def stop(self, session: Session, actor: User | None) -> None:
        sync_on_commit(session)

    def look(self, session: Session) -> None:
        now = timezone.now()
        heard = max(filter(None, [session.created_at, session.heartbeat_at, session.reconciled_at]))
        if session.is_finished or now - heard < DOUBTFUL_AFTER:
            return
        if (
            hosted()
            .filter(pk=session.pk, reconciled_at=session.reconciled_at)
            .update(reconciled_at=now)
        ):
            sync_on_commit(session)

    def capabilities(self, session: Session) -> dict[str, bool]:
        return usual_capabilities(session)
