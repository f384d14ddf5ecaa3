from typing import Any

from django.db import models

from sessions.models.sessions import Session


class Chapter(models.Model):
    """A stretch of a terminal's recording. Its events are in storage."""

    session = models.ForeignKey(Session, models.CASCADE, related_name="chapters", db_index=False)
    starts = models.FloatField(help_text="In seconds from the session's start.")
    ends = models.FloatField()

    class Meta:
        ordering = ["starts"]
        constraints = [
            models.UniqueConstraint(fields=["session", "starts"], name="each_chapter_once")
        ]

    def __str__(self) -> str:
        return f"{Session.key_for(self.session_id)} from {self.starts} s"

    @property
    def stored_as(self) -> str:
        return f"sessions/{Session.key_for(self.session_id)}/recording/{self.starts:.3f}.gz"


class ChapterText(models.Model):
    """What a chapter shows, in an indexed table that a migration makes to suit the database."""

    chapter = models.OneToOneField(
        Chapter, models.CASCADE, primary_key=True, db_column="rowid", related_name="words"
    )
    text = models.TextField()

    class Meta:
        managed = False
        db_table = "fleet_sessions_chapter_text"

    def __str__(self) -> str:
        return f"the text of {self.chapter}"


class HasPhrase(models.Lookup[str]):
    """These words in this order. They hold only letters and digits, with a space between."""

    lookup_name = "has_phrase"

    def as_sqlite(self, compiler: Any, connection: Any) -> tuple[str, list[str]]:
        column, _ = self.process_lhs(compiler, connection)
        return f"{column} MATCH %s", [f'"{self.rhs}"']

    def as_postgresql(self, compiler: Any, connection: Any) -> tuple[str, list[str]]:
        column, _ = self.process_lhs(compiler, connection)
        gap = "[^[:alnum:]]"
        return f"{column} ~* %s", [f"(^|{gap}){self.rhs.replace(' ', gap + '+')}({gap}|$)"]


ChapterText._meta.get_field("text").register_lookup(HasPhrase)
