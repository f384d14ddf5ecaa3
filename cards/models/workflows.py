from django.db import models

from admin_policy.models import Repo


class RepoTemplates(models.Model):
    """A repo's own workflows, as they were last read from its default branch."""

    repo = models.OneToOneField(Repo, models.CASCADE, primary_key=True, related_name="+")
    files = models.JSONField(default=dict)

    class Meta:
        verbose_name_plural = "repo templates"

    def __str__(self) -> str:
        return f"workflows of {self.repo}"
