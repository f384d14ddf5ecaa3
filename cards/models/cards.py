import re
from datetime import datetime
from typing import TYPE_CHECKING

from django.conf import settings
from django.db import models
from django.db.models import Prefetch, Q
from django.urls import reverse
from django.utils import timezone

from admin_policy.models import Event, Numbered, Repo, User
from sessions.models import ChangedFile, SavedWork, Session, Workspace

if TYPE_CHECKING:
    from cards.models.delivery import Delivery


class Lane(models.TextChoices):
    TODO = "Todo", "Todo"
    RUNNING = "Running", "Running"
    REVIEW = "Human Review", "Human Review"
    DONE = "Done", "Done"


class RunStatus(models.TextChoices):
    QUEUED = "queued"
    LEASING = "leasing", "Starting"
    RUNNING = "running"
    REVIEW = "review"
    COMPLETED = "completed"
    FAILED = "failed"
    STALLED = "stalled"
    CANCELED = "canceled", "Stopped"


AT_WORK = (RunStatus.LEASING, RunStatus.RUNNING)
ACTIVE = (RunStatus.QUEUED, *AT_WORK)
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
        return getattr(self.run and self.run.workspace, "delivery", None)

    @property
    def is_delivering(self) -> bool:
        """No agent is at work, but the card is on its way to a merge."""
        return self.lane == Lane.RUNNING and not self.active_run

    def hold_deliveries(self) -> None:
        """Nothing more happens by itself, except that a pull request is still watched."""
        self.deliveries.filter(state__in=["under_way", "blocked"]).update(
            state="idle", approved_commit=""
        )
        idle = self.deliveries.filter(state="idle")
        idle.update(reason="")
        idle.exclude(pull_number=None).update(next_check_at=timezone.now())

    def note_persons_word(self) -> None:
        """The count of repairs starts afresh, and more work may get a new pull request."""
        self.deliveries.update(repairs=0)
        self.deliveries.filter(state__in=["closed", "merged"]).update(outlives_pull=True)

    @property
    def was_cut_short(self) -> bool:
        """Its agent began, and could carry on where it left off."""
        ended_early = self.run and self.run.outcome in (Run.Outcome.FAILED, Run.Outcome.STOPPED)
        workspace = self.run and not self.is_conducted and self.run.workspace
        return bool(ended_early and workspace and workspace.thread_id)

    @property
    def has_changes(self) -> bool:
        return bool(self.work and self.work.file_count)

    @property
    def is_pushed(self) -> bool:
        workspace = self.run and self.run.workspace
        return bool(self.work and workspace and workspace.pushed_commit == self.work.head_commit)


class Run(models.Model):
    """One attempt at a card. A follow-up is a new attempt in the same workspace."""

    class Outcome(models.TextChoices):
        CHANGED = "changed"
        NO_CHANGE = "no_change"
        UNKNOWN = "unknown"  # It ran on an adapter.
        FAILED = "failed"
        STOPPED = "stopped"
        PAUSED = "paused"

    card = models.ForeignKey(Card, models.CASCADE, related_name="runs")
    attempt = models.PositiveIntegerField()
    step = models.PositiveIntegerField(default=0, help_text="Above 0, it is a turn in a mode.")
    workflow = models.CharField(max_length=60, blank=True)
    read_only = models.BooleanField(default=False)
    workspace = models.ForeignKey(Workspace, models.PROTECT, null=True, related_name="+")
    session = models.OneToOneField(Session, models.PROTECT, null=True, related_name="run")
    status = models.CharField(max_length=20, choices=RunStatus, default=RunStatus.QUEUED)
    outcome = models.CharField(max_length=20, choices=Outcome, blank=True)
    runtime = models.CharField(max_length=20)
    selection_reason = models.CharField(max_length=120)
    operator = models.CharField(max_length=400, blank=True, help_text="Who has taken it over.")
    error = models.CharField(max_length=2000, blank=True)
    waiting_for = models.CharField(max_length=1000, blank=True, help_text="Other than a free slot.")
    paused = models.BooleanField(default=False, help_text="By a budget or a usage limit.")
    not_before = models.DateTimeField(null=True)

    created_at = models.DateTimeField(default=timezone.now)
    updated_at = models.DateTimeField(auto_now=True)
    pulsed_at = models.DateTimeField(default=timezone.now)
    started_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)

    asked = models.JSONField(default=list, help_text="Commands that wait for a person's leave.")
    summary = models.TextField(blank=True, help_text="The agent's last message.")
    message = models.TextField(blank=True, help_text="The follow-up that it answers, if any.")

    class Meta:
        indexes = [models.Index(fields=["status"])]
        constraints = [
            models.UniqueConstraint(fields=["card", "attempt", "step"], name="one_run_per_step"),
            models.UniqueConstraint(
                fields=["card"],
                condition=Q(status__in=ACTIVE, step=0),
                name="one_active_run_per_card",
            ),
        ]

    def __str__(self) -> str:
        return self.key

    @property
    def key(self) -> str:
        attempt = f"{Card.key_for(self.card_id)}-R{self.attempt}"
        return f"{attempt}.{self.step}" if self.step else attempt

    @property
    def is_active(self) -> bool:
        return self.status in ACTIVE

    @property
    def needs_sandbox(self) -> bool:
        """It has terms that no adapter could be held to."""
        return bool(self.step or self.read_only or self.card.profile != Card.Profile.STANDARD)

    @property
    def heartbeat_at(self) -> datetime:
        """Its keeper beats while the agent lives. The `pulse` action counts too."""
        beat = self.session and self.session.heartbeat_at
        return max(beat, self.pulsed_at) if beat else self.pulsed_at


class CardEvent(Event):
    card = models.ForeignKey(Card, models.CASCADE, related_name="events")
    routine = models.BooleanField(default=False, help_text="Clients expect it; pages leave it out.")
