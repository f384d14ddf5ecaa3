from django.db import models
from django.utils import timezone

from admin_policy.models import Repo
from cards.models.cards import Card
from sessions.models import SavedWork, Workspace


class DeliveryQuerySet(models.QuerySet["Delivery"]):
    def hold(self) -> None:
        """Nothing more happens by itself, except that a pull request is still watched."""
        self.filter(state__in=Delivery.WANTED).update(state=Delivery.State.IDLE, approved_commit="")
        idle = self.filter(state=Delivery.State.IDLE)
        idle.update(reason="")
        idle.exclude(pull_number=None).update(next_check_at=timezone.now())

    def note_persons_word(self) -> None:
        """The count of repairs starts afresh, and more work may get a new pull request."""
        self.update(repairs=0)
        ended = (Delivery.State.CLOSED, Delivery.State.MERGED)
        self.filter(state__in=ended).update(outlives_pull=True)

    def look_now(self) -> None:
        """At those that are being watched."""
        self.exclude(next_check_at=None).update(next_check_at=timezone.now())


class Delivery(models.Model):
    """How far one workspace's work has come on its way upstream."""

    class State(models.TextChoices):
        IDLE = "idle"  # Nothing is to be done, except to notice what happens to its pull request.
        UNDER_WAY = "under_way"
        BLOCKED = "blocked"  # It needs a person, but goes on by itself if the obstacle passes.
        MERGED = "merged"
        CLOSED = "closed"

    WANTED = (State.UNDER_WAY, State.BLOCKED)

    workspace = models.OneToOneField(
        Workspace, models.CASCADE, primary_key=True, related_name="delivery"
    )
    card = models.ForeignKey(Card, models.CASCADE, related_name="deliveries")
    state = models.CharField(max_length=10, choices=State, default=State.IDLE)
    reason = models.CharField(max_length=1000, blank=True, help_text="What it is waiting for.")
    next_check_at = models.DateTimeField(null=True, db_index=True)
    failures = models.PositiveSmallIntegerField(
        default=0, help_text="Checks in a row that got no answer."
    )

    judged_commit = models.CharField(
        max_length=64, blank=True, help_text="The work as it was when an agent last finished."
    )
    outlives_pull = models.BooleanField(
        default=False, help_text="A person has asked for more since its pull request ended."
    )
    approved_commit = models.CharField(max_length=64, blank=True)
    pushed_at = models.DateTimeField(null=True)
    pull_number = models.PositiveIntegerField(null=True)
    pull_url = models.CharField(max_length=500, blank=True)
    described_commit = models.CharField(
        max_length=64, blank=True, help_text="What the pull request's text is about."
    )
    called_as = models.CharField(
        max_length=400, blank=True, help_text="Whose GitHub token is used."
    )
    checks = models.JSONField(default=list)
    checks_changed_at = models.DateTimeField(null=True)

    repairs = models.PositiveSmallIntegerField(default=0, help_text="Since a person last spoke.")
    reported = models.JSONField(
        default=list, help_text="The findings that the agent has been sent."
    )

    objects = DeliveryQuerySet.as_manager()

    class Meta:
        verbose_name_plural = "deliveries"

    def __str__(self) -> str:
        return f"delivery of {self.workspace}"

    @property
    def is_wanted(self) -> bool:
        return self.state in self.WANTED

    def has_approval_for(self, work: SavedWork) -> bool:
        return self.approved_commit == work.head_commit

    def record(self, **fields: object) -> None:
        """Save only these, since a stop or a follow-up may have changed others meanwhile."""
        for name, value in fields.items():
            setattr(self, name, value)
        self.save(update_fields=list(fields))


class MergeTurn(models.Model):
    """The right to merge into one branch. It lapses, in case its holder dies."""

    repo = models.ForeignKey(Repo, models.CASCADE, related_name="+", db_index=False)
    branch = models.CharField(max_length=255)
    holder = models.ForeignKey(Delivery, models.CASCADE, related_name="+")
    expires_at = models.DateTimeField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["repo", "branch"], name="one_merge_at_a_time")
        ]

    def __str__(self) -> str:
        return f"{self.repo} {self.branch}"
