"""Fills the data directory in CRABFLEET_DATA_DIR with the cards of a long-used board."""

import random
import sys

import django
from django.utils import timezone

LANES = {"Todo": 15, "Human Review": 5, "Done": 80}


def fill(count, chance):
    from admin_policy.models import Repo, User
    from cards.models import Card, CardEvent, Run
    from sessions.models import ChangedFile, SavedWork, Session, Workspace

    mine, now = {"owner": User.objects.get()}, timezone.now()
    repo = Repo.objects.get()
    cards = Card.objects.bulk_create(
        Card(repo=repo, title=f"Task {number}", prompt="Words. " * 300, lane=lane, **mine)
        for number, lane in enumerate(chance.choices(list(LANES), LANES.values(), k=count))
    )
    for card in (each for each in cards if each.lane != "Todo"):
        workspace = Workspace.objects.create(repo=repo, base_branch="main", branch="b", **mine)
        session = Session.objects.create(
            workspace=workspace, status="stopped", started_at=now, stopped_at=now, **mine
        )
        commits = {"base_commit": "a" * 40, "head_commit": "b" * 40}
        card.work = SavedWork.objects.create(
            session=session, file_count=5, additions=50, deletions=5, **commits
        )
        change = {"status": "modified", "additions": 10, "deletions": 1, "binary": False}
        ChangedFile.objects.bulk_create(
            ChangedFile(work=card.work, position=position, path=f"src/{number}.py", **change)
            for position, number in enumerate(chance.sample(range(2000), 5))
        )
        status = "completed" if card.lane == "Done" else "review"
        ending = {"status": status, "outcome": "changed", "ended_at": now}
        card.run = Run.objects.create(
            card=card, attempt=1, workspace=workspace, session=session, **ending
        )
        CardEvent.objects.bulk_create(CardEvent(card=card, message="A step") for _ in range(10))
        card.save()


if __name__ == "__main__":
    django.setup()
    with django.db.transaction.atomic():
        fill(int(sys.argv[1]), random.Random(sys.argv[2]))
