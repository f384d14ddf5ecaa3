import json

from admin_policy import feed
from admin_policy.sockets import SignedInConsumer


class LiveConsumer(SignedInConsumer):
    """Tells an open page what has changed. The page then fetches itself again, as its user."""

    async def changed(self, topics: set[str]) -> None:
        if news := topics - {feed.ACCESS}:
            await self.send(json.dumps(sorted(news)))
