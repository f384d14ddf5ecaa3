from cards.models.cards import Card, CardEvent, CardQuerySet, Lane, first_files
from cards.models.delivery import Delivery, MergeTurn
from cards.models.modes import Iteration, ModeRun, Remark, Turn, Version
from cards.models.review import CardImage, LineComment, ReviewMark
from cards.models.runs import ACTIVE, AT_WORK, Run, RunStatus
from cards.models.workflows import RepoTemplates

__all__ = [
    "ACTIVE",
    "AT_WORK",
    "Card",
    "CardEvent",
    "CardImage",
    "CardQuerySet",
    "Delivery",
    "Iteration",
    "Lane",
    "LineComment",
    "MergeTurn",
    "ModeRun",
    "Remark",
    "RepoTemplates",
    "ReviewMark",
    "Run",
    "RunStatus",
    "Turn",
    "Version",
    "first_files",
]
