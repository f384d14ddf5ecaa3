from datetime import timedelta

from django.conf import settings
from django.db import models
from django.db.models import OuterRef, Q, Subquery
from django.urls import reverse
from django.utils import timezone

from admin_policy.models import Numbered, User
from sessions.agents import program_of
from sessions.models.grants import Grant
from sessions.models.machines import Machine
from sessions.models.states import ACTIVE, LIVE, UNFINISHED, Backend, Runtime, Status

ACTIONS_RUNTIME = "github_actions"
OPENCLAW = "service:openclaw"
SLOW_START = timedelta(minutes=15)


def shared_with(user: User) -> Q:
    granted = Q(pk__in=Grant.objects.unexpired().filter(user=user).values("session"))
    return granted | Q(controller=user, control_expires_at__gt=timezone.now())


class SessionQuerySet(models.QuerySet["Session"]):
    def visible_to(self, user: User) -> "SessionQuerySet":
        """Each comes with `granted_role`, for `access_level`."""
        if user.agent_of:  # Itself, and the children that it made.
            itself, its_own = Session.pk_for(user.agent_of), f"session:{user.agent_of}"
            return self.filter(Q(pk=itself) | Q(parent=itself, created_by=its_own), removed=False)
        sessions = self.filter(removed=False).with_role_of(user)
        return sessions if settings.SHARED_TENANCY else sessions.watchable_by(user)

    def with_role_of(self, user: User) -> "SessionQuerySet":
        if user.agent_of:  # Its owner's grants are not an agent's.
            return self
        grants = Grant.objects.unexpired().filter(user=user, session=OuterRef("pk"))
        return self.annotate(granted_role=Subquery(grants.values("role")))

    def watchable_by(self, user: User) -> "SessionQuerySet":
        """Those for which `access_level` gives WATCH or more."""
        if settings.SHARED_TENANCY and user.is_maintainer:
            return self
        return self.filter(Q(owner=user) | shared_with(user))

    def unfinished(self) -> "SessionQuerySet":
        return self.filter(status__in=UNFINISHED)

    def with_related(self) -> "SessionQuerySet":
        """All that is needed to show one, less the prompts, which can be large."""
        related = self.select_related(
            "owner",
            "workspace__repo",
            "saved_work",
            "controller",
            "control_requested_by",
            "archive",
            "adapter",
            "actions_work",
            "machine",
        )
        return related.defer(
            "adapter__payload",
            "machine__fingerprints",
            "prompt",
            "hand_back_message",
            "saved_work__validation_log",
            "saved_work__review",
        )


class Session(Numbered):
    KEY_PREFIX = "IS"

    owner = models.ForeignKey(User, models.PROTECT, related_name="+")
    workspace = models.ForeignKey("Workspace", models.PROTECT, related_name="sessions")
    parent = models.ForeignKey("self", models.PROTECT, null=True, related_name="+")
    root = models.ForeignKey("self", models.PROTECT, null=True, related_name="+")
    created_by = models.CharField(
        max_length=240, blank=True, help_text="A service or `session:<key>`. Empty for a person."
    )
    patron = models.ForeignKey(
        "self",
        models.PROTECT,
        null=True,
        related_name="+",
        help_text="For one that an agent made: the session whose rights and budget it shares.",
    )
    in_room = models.BooleanField(default=False, help_text="The service API can reach it.")
    admission_closed = models.BooleanField(default=False, help_text="Its room takes no more.")
    runtime = models.CharField(max_length=20, default=Runtime.CONTAINER)
    backend = models.CharField(max_length=10, choices=Backend, default=Backend.SANDBOX)
    machine = models.ForeignKey(
        Machine, models.SET_NULL, null=True, related_name="sessions", db_index=False
    )
    moves = models.PositiveIntegerField(default=0, help_text="Its workspace's, when it was placed.")
    unreachable = models.BooleanField(default=False, help_text="Its machine is lost, for now.")
    abandoned = models.BooleanField(default=False, help_text="Its workspace moved on without it.")
    has_pushed = models.BooleanField(default=False, help_text="From inside its sandbox.")
    lifetime_seconds = models.PositiveIntegerField(null=True, help_text="If not the usual.")
    sealed_github_token = models.TextField(blank=True)
    profile = models.CharField(max_length=120, default="default")
    agent = models.CharField(max_length=40, default="codex")
    model = models.CharField(max_length=120, blank=True, help_text="Empty leaves it to the agent.")
    command = models.CharField(
        max_length=240, blank=True, help_text="Empty when the agent works unattended."
    )
    purpose = models.CharField(max_length=500)
    summary = models.CharField(max_length=500)
    images = models.JSONField(default=list, help_text="Names in storage.")
    wants_review = models.BooleanField(default=False)
    commit_message = models.CharField(max_length=500)

    status = models.CharField(max_length=20, choices=Status, default=Status.PROVISIONING)
    activity = models.CharField(max_length=20, default="idle")
    phase = models.CharField(max_length=20, blank=True)
    asked_at = models.DateTimeField(null=True, help_text="When it last began to wait for input.")
    dismissed = models.BooleanField(default=False, help_text="Its failure has been seen.")
    quiet = models.BooleanField(default=False)
    memory_mb = models.PositiveIntegerField(default=0)
    processes = models.PositiveIntegerField(default=0)
    disk_mb = models.PositiveIntegerField(default=0)
    ports = models.JSONField(default=list, help_text="Those that listen in its sandbox.")
    expires_at = models.DateTimeField(null=True, help_text="As its keeper last reckoned it.")
    expiring = models.BooleanField(default=False)
    extensions = models.PositiveIntegerField(default=0)
    last_line = models.CharField(max_length=200, blank=True)
    last_event = models.CharField(max_length=1000, blank=True)
    problem = models.CharField(
        max_length=2000, blank=True, help_text="Why it failed, or why it cannot start."
    )
    handovers = models.PositiveIntegerField(
        default=0, help_text="Take-overs and hand-backs so far: odd while a person drives."
    )

    share_digest = models.CharField(max_length=64, blank=True)
    share_preview = models.CharField(max_length=8, blank=True)
    multiplayer = models.BooleanField(default=False)
    control_requested_by = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    control_requested_at = models.DateTimeField(null=True)
    controller = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    control_granted_at = models.DateTimeField(null=True)
    control_expires_at = models.DateTimeField(null=True)

    created_at = models.DateTimeField(default=timezone.now)
    updated_at = models.DateTimeField(default=timezone.now)
    last_seen_at = models.DateTimeField(default=timezone.now)
    started_at = models.DateTimeField(null=True)
    heartbeat_at = models.DateTimeField(null=True)
    stopped_at = models.DateTimeField(null=True)
    reconciled_at = models.DateTimeField(null=True)
    history_removed = models.BooleanField(default=False)
    removed = models.BooleanField(
        default=False, help_text="Cleaned up. The row stays, so that its spending still counts."
    )

    # Last, because SQLite reads through a long column to reach the ones after it.
    refusals = models.JSONField(default=list, help_text="What the gateway would not let through.")
    hand_back_message = models.TextField(blank=True)
    prompt = models.TextField(blank=True)

    objects = SessionQuerySet.as_manager()

    is_embedded = False
    """Not stored. It was fetched with an embed ticket."""

    class Meta:
        indexes = [
            models.Index(fields=["status"]),
            models.Index(fields=["machine", "stopped_at"]),
            models.Index(fields=["owner", "-updated_at"]),
            models.Index(fields=["-updated_at"]),
            # These answer counts and sweeps without a look at the rows, which are wide.
            models.Index(fields=["owner", "status", "runtime", "removed"]),
            models.Index(fields=["status", "runtime", "removed"]),
            models.Index(
                fields=["stopped_at", "removed", "history_removed"],
                condition=Q(history_removed=False),
                name="sessions_with_history",
            ),
        ]
        constraints = [
            models.UniqueConstraint(
                fields=["workspace"],
                condition=Q(status__in=UNFINISHED),
                name="one_session_at_a_time_in_a_workspace",
            )
        ]

    def get_absolute_url(self) -> str:
        return reverse("session", args=[self.key])

    def stored_as(self, name: str) -> str:
        return f"sessions/{self.key}/{name}"

    @property
    def folder(self) -> str:
        """Its workspace's name on its machine. One that moves away and back starts afresh."""
        return f"{self.workspace_id}-{self.moves}" if self.moves else str(self.workspace_id)

    @property
    def is_stranded(self) -> bool:
        """It runs on a machine that is lost, or waits for one."""
        if self.status == Status.PROVISIONING and self.machine_id is None:
            return bool(self.workspace.machine and self.workspace.machine.is_lost)
        return self.unreachable

    @property
    def is_live(self) -> bool:
        return self.status in LIVE

    @property
    def is_active(self) -> bool:
        return self.status in ACTIVE

    @property
    def is_finished(self) -> bool:
        return self.status not in UNFINISHED

    @property
    def is_taken_over(self) -> bool:
        return self.handovers % 2 == 1

    @property
    def takes_input(self) -> bool:
        return bool(self.command) or self.is_taken_over

    @property
    def runs_agent(self) -> bool:
        return not self.command or program_of(self.command) == self.agent

    @property
    def is_sandboxed(self) -> bool:
        return self.backend == Backend.SANDBOX

    @property
    def creator(self) -> str:
        return self.created_by or self.owner.actor

    @property
    def has_lease(self) -> bool:
        return bool(self.control_expires_at and self.control_expires_at > timezone.now())

    @property
    def attention_reason(self) -> str:
        if self.unreachable:
            return "Its machine is unreachable. It may still be at work, and returns with it."
        if self.status in (Status.FAILED, Status.PENDING_ADAPTER):
            return self.problem
        if self.status == Status.STOPPING:
            saving = "It is saving its work and stopping."
            return saving if self.is_sandboxed else "The adapter has yet to release its workspace."
        if self.status == Status.PROVISIONING and self.problem:
            return self.problem
        if (
            self.status == Status.PROVISIONING
            and self.expires_at
            and self.expires_at < timezone.now()
        ):
            return "Its time ran out before it had started."
        if self.status == Status.PROVISIONING and timezone.now() - self.updated_at > SLOW_START:
            return "It has been starting for more than 15 minutes."
        if self.is_live and self.expiring:
            return "It ends soon, unless it is extended."
        if self.is_live and self.activity == "paused":
            return self.problem
        if self.is_live and self.quiet and self.backend == Backend.ACTIONS:
            return "Its runner has said nothing for more than 3 minutes."
        if self.is_live and self.quiet:
            return "The agent has printed nothing for more than 5 minutes."
        return ""
