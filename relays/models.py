from django.contrib.sessions.models import Session as SignIn
from django.db import models
from django.urls import reverse
from django.utils import timezone

from admin_policy.models import User
from sessions.models import Machine, Session


class PreviewPass(models.Model):
    """Lets one browser into one preview: first as a ticket, which works once, then as a cookie."""

    digest = models.CharField(max_length=64, unique=True)
    is_ticket = models.BooleanField(default=True)
    session = models.ForeignKey(Session, models.CASCADE, related_name="+")
    port = models.PositiveIntegerField()
    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    sign_in = models.ForeignKey(
        SignIn, models.CASCADE, null=True, related_name="+", help_text="Signing out ends the pass."
    )
    issued_under = models.CharField(max_length=64, help_text="Its user's sign-in hash.")
    expires_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"{self.user} at {self.session}:{self.port}"


class DesktopHost(models.Model):
    """One display that a publisher has registered. Only its owner ever sees it."""

    owner = models.ForeignKey(User, models.CASCADE, related_name="desktop_hosts")
    key = models.CharField(max_length=80)
    name = models.CharField(max_length=100)
    address = models.CharField(max_length=15, blank=True, help_text="Empty if it is relay only.")
    port = models.PositiveIntegerField(default=0)
    quic_port = models.PositiveIntegerField(null=True)
    quic_cert_hash = models.CharField(max_length=43, blank=True)
    webtransport = models.BooleanField(default=False)
    webtransport_cert_hash = models.CharField(max_length=43, blank=True)
    relay_only = models.BooleanField(default=False)
    publication_id = models.CharField(max_length=200, blank=True)
    token_digest = models.CharField(max_length=64, blank=True, db_index=True)
    sealed_token = models.TextField(blank=True, help_text="A publisher may ask for it again.")
    online_until = models.DateTimeField(null=True, help_text="Its relay socket keeps moving this.")
    created_at = models.DateTimeField(default=timezone.now)
    updated_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["-updated_at", "-pk"]
        constraints = [models.UniqueConstraint(fields=["owner", "key"], name="one_host_per_key")]

    def __str__(self) -> str:
        return self.key

    def get_absolute_url(self) -> str:
        return reverse("desktop_host", args=[self.key])

    @property
    def is_online(self) -> bool:
        return self.online_until is not None and self.online_until > timezone.now()

    @property
    def direct_url(self) -> str:
        """Where a browser reaches it without the relay, if one can."""
        offered = self.webtransport and self.webtransport_cert_hash and self.quic_port
        return f"https://{self.address}:{self.quic_port}/" if offered and self.address else ""


class RelaySeat(models.Model):
    """Where the newest socket of a desktop host's publisher, or of its viewer, can be reached."""

    host = models.ForeignKey(DesktopHost, models.CASCADE, related_name="+", db_index=False)
    role = models.CharField(max_length=10)
    machine = models.ForeignKey(Machine, models.CASCADE, related_name="+")
    ticket = models.CharField(max_length=24)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["host", "role"], name="one_seat_per_role")]

    def __str__(self) -> str:
        return f"the {self.role} of {self.host}"


class SavedDesktop(models.Model):
    """A VNC server that this server connects to for its owner. Its password is never stored."""

    owner = models.ForeignKey(User, models.CASCADE, related_name="saved_desktops")
    name = models.CharField(max_length=100)
    address = models.CharField(max_length=300, help_text="With its port.")
    mac = models.CharField(max_length=17, blank=True)
    wake_address = models.CharField(max_length=300, blank=True)
    wakes_when_opened = models.BooleanField(default=False)

    class Meta:
        ordering = ["name", "pk"]

    def __str__(self) -> str:
        return self.address

    def get_absolute_url(self) -> str:
        return reverse("saved_desktop", args=[self.pk])


class DesktopRange(models.Model):
    network = models.CharField(
        max_length=60,
        unique=True,
        help_text="Such as 192.168.1.0/24, or one address. Everyone who can sign in may then "
        "reach VNC servers there, and wake machines there, through this server.",
    )

    class Meta:
        ordering = ["network"]
        verbose_name = "address range for saved desktops"
        verbose_name_plural = "address ranges for saved desktops"

    def __str__(self) -> str:
        return self.network
