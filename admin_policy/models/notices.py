from django.db import models

from admin_policy.models.users import User


class NotificationTarget(models.Model):
    """An Apprise URL. It usually holds a secret."""

    owner = models.ForeignKey(User, models.CASCADE, related_name="notification_targets")
    label = models.CharField(max_length=200)
    sealed_url = models.TextField()
    last_error = models.CharField(max_length=500, blank=True)

    def __str__(self) -> str:
        return self.label


class Notice(models.Model):
    """That a person has been told of a cause. It is removed when the cause passes."""

    user = models.ForeignKey(User, models.CASCADE, related_name="notices", db_index=False)
    cause = models.CharField(max_length=120)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["user", "cause"], name="one_notice_per_cause")
        ]

    def __str__(self) -> str:
        return self.cause
