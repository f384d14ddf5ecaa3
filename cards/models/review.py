"""What people attach to a card, and what they leave on its diff."""

from django.db import models
from django.utils import timezone

from admin_policy.models import User
from cards.models.cards import Card
from sessions.models import SavedWork


class CardImage(models.Model):
    card = models.ForeignKey(Card, models.CASCADE, related_name="images")
    stored_as = models.CharField(max_length=200)
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.stored_as

    @property
    def content_type(self) -> str:
        return f"image/{self.stored_as.rpartition('.')[2]}"


class LineComment(models.Model):
    """A draft. Sending turns all of a person's comments on a card into one follow-up."""

    card = models.ForeignKey(Card, models.CASCADE, related_name="comments")
    owner = models.ForeignKey(User, models.CASCADE, related_name="+")
    commit = models.CharField(max_length=64)
    path = models.TextField()
    line = models.PositiveIntegerField()
    removed = models.BooleanField(help_text="It is on a line of the old version.")
    quote = models.CharField(max_length=500, blank=True)
    body = models.TextField()

    class Meta:
        ordering = ["path", "line", "id"]

    def __str__(self) -> str:
        return f"{self.path}:{self.line}"


class ReviewMark(models.Model):
    """The work as a person last reviewed it."""

    card = models.ForeignKey(Card, models.CASCADE, related_name="review_marks", db_index=False)
    reviewer = models.ForeignKey(User, models.CASCADE, related_name="+")
    work = models.ForeignKey(SavedWork, models.CASCADE, related_name="+")

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["card", "reviewer"], name="one_mark_per_reviewer")
        ]

    def __str__(self) -> str:
        return f"{self.reviewer} on {self.work}"
