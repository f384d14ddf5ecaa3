from django.db import models

from sessions.models.sessions import Session


class SavedWork(models.Model):
    """What a workspace held when a session ended, compared with upstream."""

    session = models.OneToOneField(Session, models.CASCADE, related_name="saved_work")
    base_commit = models.CharField(max_length=64)
    head_commit = models.CharField(max_length=64)
    file_count = models.PositiveIntegerField()
    additions = models.PositiveBigIntegerField()
    deletions = models.PositiveBigIntegerField()
    note = models.CharField(max_length=500, blank=True, help_text="What is not part of it.")
    start_commit = models.CharField(max_length=64, blank=True)
    already_pushed = models.BooleanField(default=False, help_text="By the sandbox, to any branch.")
    touches_ci = models.BooleanField(default=False)
    touches_workflow = models.BooleanField(default=False)
    validation = models.CharField(max_length=10, blank=True, help_text="Empty if there was none.")
    validation_log = models.TextField(blank=True)
    review = models.TextField(blank=True, help_text="What the reviewing agent said.")

    def __str__(self) -> str:
        return self.head_commit[:12]

    @property
    def has_own_changes(self) -> bool:
        """A pull request's files differ from upstream's before the agent has done anything."""
        return self.file_count > 0 and self.head_commit != self.start_commit

    @property
    def needs_pushing(self) -> bool:
        """Even with no changes, if they undo what was pushed before."""
        pushed = self.session.workspace.pushed_commit
        return pushed != self.head_commit and bool(pushed or self.has_own_changes)


class ChangedFile(models.Model):
    work = models.ForeignKey(SavedWork, models.CASCADE, related_name="files", db_index=False)
    position = models.PositiveIntegerField()
    path = models.TextField()
    old_path = models.TextField(blank=True)
    status = models.CharField(max_length=10)
    additions = models.PositiveIntegerField()
    deletions = models.PositiveIntegerField()
    binary = models.BooleanField()

    class Meta:
        ordering = ["position"]
        indexes = [models.Index(fields=["path"])]
        constraints = [
            models.UniqueConstraint(fields=["work", "position"], name="one_file_per_position")
        ]

    def __str__(self) -> str:
        return self.path
