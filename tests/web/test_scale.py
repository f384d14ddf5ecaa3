"""Lists stay bounded, and take a fixed number of queries."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from cards.models import Card, CardEvent


@pytest.mark.parametrize(
    "path",
    [
        "/app",
        "/app/fleet",
        "/app/terminals",
        "/api/state",
        "/api/cards",
        "/api/inbox",
        "/app/costs",
    ],
)
def test_more_cards_take_no_more_queries(owner, host, running, path):
    def queries_after_adding(count):
        for _ in range(count):
            host.end(running()[1])
            running()
        with CaptureQueriesContext(connection) as queries:
            assert owner.get(path).status_code == 200
        return len(queries)

    assert queries_after_adding(1) == queries_after_adding(4)


def test_state_fits_what_clients_read_and_paging_gives_the_rest(owner, repo):
    cards = Card.objects.bulk_create(
        Card(owner=owner.user, repo=repo, title="t", prompt="p" * 50_000) for _ in range(130)
    )
    CardEvent.objects.bulk_create(
        CardEvent(card=card, message="m" * 900) for card in cards for _ in range(90)
    )

    response = owner.get("/api/state")

    assert len(response.content) <= 3 * 1024 * 1024
    state = response.json()
    assert (
        state["truncated"],
        len(state["cards"][0]["prompt"]),
        len(state["cards"][0]["logs"]),
    ) == (True, 500, 80)
    first = owner.get("/api/cards").json()
    second = owner.get(f"/api/cards?before={first['next']}").json()
    assert [card["id"] for card in first["cards"] + second["cards"]] == [
        card.key for card in reversed(cards)
    ]
    assert second["next"] is None
