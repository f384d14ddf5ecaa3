from admin_policy import feed
from admin_policy.models import User

TOPIC = "desktops"


def announce_change(owner: User) -> None:
    feed.announce(TOPIC, to=owner.pk)
    feed.announce(feed.ACCESS, to=owner.pk)  # A socket may be open under the old token or address.
