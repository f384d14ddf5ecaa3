from cards.models.cards import (
    ACTIVE,
    AT_WORK,
    Card,
    CardEvent,
    CardQuerySet,
    Lane,
    Run,
    RunStatus,
    first_files,
)
from cards.models.delivery import Delivery, MergeTurn
from cards.models.review import CardImage, LineComment, ReviewMark

__all__ = [
    "ACTIVE",
    "AT_WORK",
    "Card",
    "CardEvent",
    "CardImage",
    "CardQuerySet",
    "Delivery",
    "Lane",
    "LineComment",
    "MergeTurn",
    "ReviewMark",
    "Run",
    "RunStatus",
    "first_files",
]
