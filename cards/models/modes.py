"""How far a mode has come. All of it is here, so it goes on where it was after any restart."""

from django.db import models
from django.utils import timezone

from cards.models.cards import Card
from cards.models.runs import Run, RunStatus
from sessions.models import SavedWork, Session


class ModeRun(models.Model):
    class State(models.TextChoices):
        WORKING = "working"
        QUESTION = "question", "Has a question"
        PROPOSAL = "proposal", "Waits for approval"
        CHOICE = "choice", "Ready to compare"
        PAUSED = "paused"
        STOPPED = "stopped"
        FAILED = "failed"
        LIMIT = "limit", "At its limit"
        SUCCEEDED = "succeeded", "Ready for review"

    card = models.ForeignKey(Card, models.CASCADE, related_name="mode_runs")
    lead = models.ForeignKey(
        Run, models.CASCADE, related_name="+", help_text="The attempt that stands for it."
    )
    state = models.CharField(max_length=10, choices=State, default=State.WORKING)
    note = models.CharField(max_length=2000, blank=True, help_text="How it stands, in a line.")
    batch = models.PositiveIntegerField(default=0, help_text="Turns of a batch run side by side.")
    round = models.PositiveIntegerField(default=0)
    first_round = models.PositiveIntegerField(default=1, help_text="Its limit counts from here.")
    base_commit = models.CharField(max_length=64, blank=True)
    result = models.ForeignKey(
        SavedWork, models.SET_NULL, null=True, related_name="+", help_text="What stands so far."
    )
    pause_wanted = models.BooleanField(default=False)
    serving = models.ForeignKey(Session, models.SET_NULL, null=True, related_name="+")
    serve_wanted = models.BooleanField(default=False, help_text="Once the last server has gone.")
    draft = models.JSONField(null=True, help_text="A plan or a spec that is not yet agreed.")
    agreed = models.JSONField(null=True)

    def __str__(self) -> str:
        return f"mode run {self.pk}"


class Turn(Run):
    """One session's part in a mode. As a run, it shares the cap, the budget and the costs."""

    class Access(models.TextChoices):
        WRITES = "writes"
        READS = "reads"
        CHECKS = "checks"  # No agent: Crabfleet merges and checks.

    mode_run = models.ForeignKey(ModeRun, models.CASCADE, related_name="turns")
    batch = models.PositiveIntegerField()
    round = models.PositiveIntegerField()
    seat = models.CharField(max_length=40, help_text="Each has a workspace and a conversation.")
    kind = models.CharField(max_length=20)
    access = models.CharField(max_length=10, choices=Access)
    replaced = models.BooleanField(default=False, help_text="It was asked for again.")
    preface = models.TextField(blank=True, help_text="Why it is asked for again.")
    sources = models.JSONField(default=list, help_text="As in a Job.")
    checks = models.JSONField(default=list, null=True, help_text="Null is the repo's own.")
    measure = models.TextField(blank=True)
    measured = models.CharField(max_length=500, blank=True)
    conflicts = models.JSONField(default=list)
    answer = models.JSONField(null=True, help_text="What was read from its reply, such as a vote.")

    @property
    def work(self) -> SavedWork | None:
        return getattr(self.session, "saved_work", None)

    @property
    def finished(self) -> bool:
        return self.status == RunStatus.COMPLETED


class Remark(models.Model):
    """A line of the chat. One with no seat is a person's."""

    mode_run = models.ForeignKey(ModeRun, models.CASCADE, related_name="remarks")
    seat = models.CharField(max_length=40, blank=True)
    heard = models.BooleanField(default=False, help_text="An agent has been given it.")
    created_at = models.DateTimeField(default=timezone.now)
    text = models.TextField()

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"{self.seat or 'person'}: {self.text}"


class Iteration(models.Model):
    """A line of an Autoloop's ledger."""

    class Verdict(models.TextChoices):
        BASELINE = "baseline"
        ADVANCE = "advance"
        HOLD = "hold"
        ROLLBACK = "rollback"

    mode_run = models.ForeignKey(ModeRun, models.CASCADE, related_name="iterations")
    number = models.PositiveIntegerField()
    verdict = models.CharField(max_length=10, choices=Verdict)
    metric = models.FloatField(null=True)
    work = models.ForeignKey(SavedWork, models.CASCADE, related_name="+")
    gates = models.CharField(max_length=10, blank=True, help_text="Empty if none ran.")
    notes = models.TextField(blank=True)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"iteration {self.number}"


class Version(models.Model):
    """A build of a Forge's app that passed verification."""

    mode_run = models.ForeignKey(ModeRun, models.CASCADE, related_name="versions", db_index=False)
    number = models.PositiveIntegerField()
    work = models.ForeignKey(SavedWork, models.CASCADE, related_name="+")
    reason = models.CharField(max_length=200)

    class Meta:
        ordering = ["number"]
        constraints = [
            models.UniqueConstraint(fields=["mode_run", "number"], name="one_version_per_number")
        ]

    def __str__(self) -> str:
        return f"v{self.number}"
