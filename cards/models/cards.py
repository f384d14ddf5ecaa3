import re
from typing import TYPE_CHECKING

from django.conf import settings
from django.db import models
from django.db.models import Prefetch, Q
from django.urls import reverse
from django.utils import timezone

from admin_policy.models import Event, Numbered, Repo, User
from sessions.models import ChangedFile, SavedWork, Usage, Workspace

if TYPE_CHECKING:
    from cards.models.delivery import Delivery
    from cards.models.runs import Run


class Lane(models.TextChoices):
    TODO = "Todo", "Todo"
    RUNNING = "Running", "Running"
    REVIEW = "Human Review", "Human Review"
    DONE = "Done", "Done"


ON_A_TILE = ["-updated_at", "run", "work", "mode", "repo", "title"]


def first_files(count: int) -> "Prefetch[str]":
    """As `work.first_files`. A plain list spares Django a queryset for each card."""
    return Prefetch("work__files", ChangedFile.objects.filter(position__lt=count), "first_files")


class CardQuerySet(models.QuerySet["Card"]):
    def visible_to(self, user: User) -> "CardQuerySet":
        return self.all() if settings.SHARED_TENANCY else self.filter(owner=user)

    def with_related(self) -> "CardQuerySet":
        """All that is needed to show one, less the texts that can be large."""
        related = self.select_related(
            "owner", "repo", "work", "mode_run", "run__session", "run__workspace__delivery"
        )
        return related.defer(
            "prompt",
            "pending_message",
            "work__validation_log",
            "work__review",
            "mode_run__draft",
            "mode_run__agreed",
            "run__message",
            "run__summary",
            "run__session__prompt",
            "run__session__hand_back_message",
        )

    def matching(self, words: str) -> "CardQuerySet":
        """Each word has to be in the title, the repo or the key, or be the source's number."""
        cards = self
        for word in words[:500].split()[:10]:
            if source := re.fullmatch(r"#([0-9]{1,9})", word):
                cards = cards.filter(source_number=source[1])
                continue
            repos = Repo.objects.filter(name__icontains=word)
            cards = cards.filter(
                Q(title__icontains=word) | Q(repo__in=repos) | Q(pk=Card.pk_meant_by(word))
            )
        return cards


class Card(Numbered):
    KEY_PREFIX = "CY"

    class Source(models.TextChoices):
        PROMPT = "Prompt"
        ISSUE = "Issue"
        PR = "PR", "PR"

    class Runtime(models.TextChoices):
        AUTO = "auto"
        CONTAINER = "container"
        CRABBOX = "crabbox"

    class Policy(models.TextChoices):
        OPEN_PR = "open_pr", "Open a PR when I approve"
        MERGE_WHEN_GREEN = "merge_when_green", "Merge when green"
        FIX_UNTIL_GREEN_AND_MERGE = "fix_until_green_and_merge", "Fix until green, then merge"

    class Mode(models.TextChoices):
        SOLO = "solo", "One agent"
        BEST_OF_N = "best_of_n", "Best of N"
        COUNCIL = "council"
        LOOP = "loop", "Autoloop"
        FORGE = "forge"

    class Profile(models.TextChoices):
        STANDARD = "standard"
        LEAN = "lean", "Lean: no optional tools"
        CAUTIOUS = "cautious", "Cautious: asks before commands"

    owner = models.ForeignKey(User, models.PROTECT, related_name="+")
    repo = models.ForeignKey(Repo, models.PROTECT, related_name="+")
    branch = models.CharField(
        max_length=120, blank=True, help_text="Where it starts from. Empty is the repo's default."
    )
    title = models.CharField(max_length=140)
    source = models.CharField(max_length=10, choices=Source, default=Source.PROMPT)
    runtime = models.CharField(max_length=20, choices=Runtime, default=Runtime.AUTO)
    policy = models.CharField(max_length=40, choices=Policy, default=Policy.OPEN_PR)
    policy_is_default = models.BooleanField(default=False, help_text="It was left to the repo.")
    agent = models.CharField(max_length=40, default="codex")
    model = models.CharField(max_length=120, blank=True)
    mode = models.CharField(max_length=20, choices=Mode, default=Mode.SOLO)
    profile = models.CharField(max_length=20, choices=Profile, default=Profile.STANDARD)
    workflow = models.CharField(max_length=60, blank=True, help_text="What it was written from.")
    read_only = models.BooleanField(default=False)
    review_first = models.BooleanField(default=False, help_text="A second agent reviews the work.")
    budget = models.DecimalField(max_digits=9, decimal_places=2, null=True)
    depends_on = models.ManyToManyField("self", symmetrical=False, related_name="dependants")

    source_number = models.PositiveIntegerField(null=True, help_text="Its issue or pull request.")
    source_url = models.CharField(max_length=500, blank=True)
    pull_branch = models.CharField(max_length=255, blank=True)

    every_ms = models.PositiveBigIntegerField(null=True)
    start_at = models.DateTimeField(null=True)
    next_run_at = models.DateTimeField(null=True, db_index=True)
    last_scheduled_run_at = models.DateTimeField(null=True)
    archived_at = models.DateTimeField(null=True)

    lane = models.CharField(max_length=20, choices=Lane, default=Lane.TODO)
    run = models.ForeignKey(
        "Run", models.SET_NULL, null=True, related_name="+", help_text="The latest attempt."
    )
    mode_run = models.ForeignKey("ModeRun", models.SET_NULL, null=True, related_name="+")
    work = models.ForeignKey(
        SavedWork,
        models.SET_NULL,
        null=True,
        related_name="cards",
        help_text="What is up for review.",
    )
    created_at = models.DateTimeField(default=timezone.now)
    updated_at = models.DateTimeField(default=timezone.now)
    started_at = models.DateTimeField(null=True)

    # Last, because SQLite reads through a long column to reach the ones after it.
    options = models.JSONField(default=dict, help_text="Its mode's.")
    allowed_commands = models.JSONField(default=list, help_text="For a cautious agent.")
    pending_message = models.TextField(
        blank=True, help_text="A follow-up that the agent has not been given yet."
    )
    prompt = models.TextField()

    objects = CardQuerySet.as_manager()

    class Meta:
        indexes = [
            models.Index(fields=["owner", "-updated_at"]),
            models.Index(fields=["-updated_at"]),
            # The board counts, filters and searches without a look at the rows, which are wide.
            models.Index(fields=["owner", "archived_at", "lane", *ON_A_TILE]),
            models.Index(fields=["lane", "archived_at", *ON_A_TILE]),
        ]

    def get_absolute_url(self) -> str:
        return reverse("card", args=[self.key])

    @property
    def active_run(self) -> "Run | None":
        return self.run if self.run and self.run.is_active else None

    @property
    def workspace(self) -> Workspace | None:
        """That of its latest attempt."""
        return self.run.workspace if self.run else None

    @property
    def usage(self) -> models.QuerySet[Usage]:
        return Usage.objects.filter(session__run__card=self)

    @property
    def is_conducted(self) -> bool:
        """Its latest attempt is a mode's lead, and no follow-up or repair of that mode's result."""
        return bool(self.mode_run and self.mode_run.lead_id == self.run_id)

    @property
    def question(self) -> str:
        """What its mode or its agent has left a person to decide."""
        if self.lane != Lane.REVIEW or not self.run:
            return ""
        if self.mode_run and self.is_conducted:
            return self.mode_run.note
        return f"The agent asks to run: {self.run.asked[0]}" if self.run.asked else ""

    @property
    def merges(self) -> bool:
        return self.policy != self.Policy.OPEN_PR

    @property
    def merge_is_held_up(self) -> bool:
        """Its commit has been approved, and something else is in the way."""
        delivery = self.delivery
        if not (self.merges and self.work and delivery and delivery.reason):
            return False
        return delivery.approved_commit == self.work.head_commit and not self.is_delivering

    @property
    def delivery(self) -> "Delivery | None":
        return self.run.delivery if self.run else None

    @property
    def is_delivering(self) -> bool:
        """No agent is at work, but the card is on its way to a merge."""
        return self.lane == Lane.RUNNING and not self.active_run

    @property
    def was_cut_short(self) -> bool:
        """Its agent began, and could carry on where it left off."""
        ended_early = self.run and self.run.ended_early and not self.is_conducted
        return bool(ended_early and self.workspace and self.workspace.thread_id)

    @property
    def has_changes(self) -> bool:
        return bool(self.work and self.work.file_count)

    @property
    def is_pushed(self) -> bool:
        work, workspace = self.work, self.workspace
        return bool(work and workspace and workspace.pushed_commit == work.head_commit)


class CardEvent(Event):
    card = models.ForeignKey(Card, models.CASCADE, related_name="events")
    routine = models.BooleanField(default=False, help_text="Clients expect it; pages leave it out.")
