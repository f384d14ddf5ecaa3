import uuid

from django.db import models
from django.db.models import Exists, F, OuterRef, Q, Subquery

from admin_policy.models import Repo, User
from sessions.models.machines import Machine
from sessions.models.sessions import Session
from sessions.models.states import UNFINISHED, Backend


class WorkspaceQuerySet(models.QuerySet["Workspace"]):
    def with_nothing_to_lose(self) -> "WorkspaceQuerySet":
        """Upstream has all that was made there. A checkpoint may hold work that is nowhere else."""
        here = Session.objects.filter(workspace=OuterRef("pk"), backend=Backend.SANDBOX)
        ran = here.exclude(started_at=None)
        head = F("saved_work__head_commit")
        safe = Session.objects.filter(
            Q(saved_work__already_pushed=True) | Q(workspace__pushed_commit=head)
            | Q(saved_work__start_commit=head) | Q(saved_work__base_commit=head),
            saved_work__note="",
        )  # fmt: skip
        latest = self.annotate(latest=Subquery(ran.order_by("-pk").values("pk")[:1]))
        return latest.filter(Q(latest=None) | Exists(safe.filter(pk=OuterRef("latest")))).exclude(
            sessions__checkpoints__isnull=False
        )


class Workspace(models.Model):
    """A checkout, a branch and a conversation. One session at a time works in it."""

    class Removal(models.TextChoices):
        DUE = "due"
        DONE = "done"

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    owner = models.ForeignKey(User, models.PROTECT, related_name="+")
    repo = models.ForeignKey(Repo, models.PROTECT, related_name="+")
    base_branch = models.CharField(
        max_length=255, blank=True, help_text="Empty until the repo's default has been looked up."
    )
    branch = models.CharField(max_length=255, help_text="Where its work is committed.")
    start_ref = models.CharField(
        max_length=60, blank=True, help_text="The pull request that it works on."
    )
    thread_id = models.CharField(max_length=64, blank=True)
    pushed_commit = models.CharField(max_length=64, blank=True)
    removal = models.CharField(
        max_length=10, choices=Removal, blank=True, help_text="Of its checkout and its home."
    )
    machine = models.ForeignKey(Machine, models.SET_NULL, null=True, related_name="+")
    moves = models.PositiveIntegerField(default=0, help_text="Each begins a new checkout.")

    objects = WorkspaceQuerySet.as_manager()

    def __str__(self) -> str:
        return self.branch

    @property
    def starts_from(self) -> str:
        return self.base_branch or self.repo.default_branch

    def is_in_use(self) -> bool:
        return self.sessions.filter(status__in=UNFINISHED).exists()
