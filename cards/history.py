from django.dispatch import Signal
from django.utils import timezone

from admin_policy import feed
from admin_policy.audit import actor_name
from admin_policy.models import User
from admin_policy.text import one_line
from cards.models import Card, Lane

card_done = Signal()  # With `card`, inside the transaction.


def log_event(
    card: Card, message: str, *, actor: User | None = None, routine: bool = False
) -> None:
    """Add to the card's history, and tell the pages that show it."""
    card.events.create(actor=actor_name(actor), message=one_line(message, 1000), routine=routine)
    card.updated_at = timezone.now()
    card.save(update_fields=["updated_at"])
    feed.announce_owned(card.key, card.owner_id)


def put_in_lane(card: Card, lane: Lane, *, actor: User | None = None) -> None:
    if card.lane != lane:
        card.lane = lane
        card.save(update_fields=["lane"])
        log_event(card, f"moved to {lane}", actor=actor)
        if lane == Lane.DONE:
            card_done.send(Card, card=card)
