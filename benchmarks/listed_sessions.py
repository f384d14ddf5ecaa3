"""Fills the data directory in CRABFLEET_DATA_DIR with sessions that `list` will show."""

import sys

import django
from django.utils import timezone


def fill(count):
    from admin_policy.models import Repo, User
    from sessions.models import Session, SessionEvent, Workspace

    mine, repo = {"owner": User.objects.get()}, Repo.objects.get()
    for number in range(count):
        workspace = Workspace.objects.create(repo=repo, base_branch="main", branch="b", **mine)
        # Unfinished, so that all are listed; and a runner's, so that no sandbox is looked for.
        session = Session.objects.create(
            workspace=workspace,
            status="pending_adapter",
            backend="actions",
            command="codex",
            prompt="Words. " * 300,
            summary=f"Task {number}, about as long as people make them",
            started_at=timezone.now(),
            **mine,
        )
        SessionEvent.objects.bulk_create(
            SessionEvent(session=session, message="A step") for _ in range(10)
        )


if __name__ == "__main__":
    django.setup()
    with django.db.transaction.atomic():
        fill(int(sys.argv[1]))
