from django.contrib.sessions.models import Session as SignIn
from django.db import models

from admin_policy.models import User
from sessions.models import Session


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
