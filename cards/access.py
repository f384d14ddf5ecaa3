"""Who may do what with a card. Fetching one is the check."""

from admin_policy.errors import NotFound
from admin_policy.models import Role, User
from cards.models import Card


def access_card(user: User, key: str, *, need: Role = Role.VIEWER) -> Card:
    card = Card.objects.visible_to(user).with_related().filter(pk=Card.pk_for(key)).first()
    if card is None:
        raise NotFound("card not found")
    user.require_role(need)
    return card


def lock_card(pk: int) -> Card:
    """The card as it is now, held until the transaction ends."""
    return Card.objects.with_related().select_for_update(of=["self"]).get(pk=pk)
