from django.db import models
from django.utils import timezone

from admin_policy.models import Repo
from sessions.workflow_file import WorkflowFile


class Workflow(models.Model):
    """A repo's CRABBOX.md, as it was last read from the default branch."""

    class Status(models.TextChoices):
        OK = "ok", "OK"
        MISSING = "missing"
        INVALID = "invalid"
        ERROR = "error"

    repo = models.OneToOneField(Repo, models.CASCADE, primary_key=True, related_name="workflow")
    status = models.CharField(max_length=10, choices=Status)
    sha = models.CharField("blob", max_length=64, blank=True)
    error = models.CharField(max_length=2000, blank=True)
    config = models.JSONField(default=dict)
    evaluated_at = models.DateTimeField(default=timezone.now)
    updated_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"CRABBOX.md of {self.repo}"

    @classmethod
    def settings_of(cls, repo: Repo | int) -> WorkflowFile:
        """Only a file that is valid has any effect."""
        config = cls.objects.filter(repo=repo, status=cls.Status.OK).values_list(
            "config", flat=True
        )
        return WorkflowFile(**config.first() or {})
