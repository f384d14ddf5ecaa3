from django.db import models


class Toolchain(models.Model):
    """One that was found on this machine, outside the system's own folders."""

    manager = models.CharField(max_length=20, editable=False)
    path = models.CharField(max_length=1000, unique=True, editable=False)
    mounted = models.BooleanField(
        default=False, help_text="New sandboxes get it read-only, and on their PATH."
    )

    class Meta:
        ordering = ["manager", "-path"]

    def __str__(self) -> str:
        return self.path
