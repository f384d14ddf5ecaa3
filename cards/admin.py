from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from admin_policy.admin.base import OperationalFacts
from cards.actions import emergency_stop
from cards.models import Card, CardQuerySet


@admin.register(Card)
class CardAdmin(OperationalFacts[Card]):
    list_display = ["key", "owner", "repo", "lane", "state", "age"]
    list_filter = ["lane"]
    list_select_related = []
    search_fields = ["owner__login", "owner__email", "repo__name"]
    actions = ["stop"]

    def get_queryset(self, request: HttpRequest) -> CardQuerySet:
        # With joins, a whole lane's rows would be put together before they are sorted.
        return Card.objects.prefetch_related("owner", "repo", "run").order_by("-pk")

    @admin.display(ordering="run__status")
    def state(self, card: Card) -> str:
        return card.run.get_status_display() if card.run else "Not started"

    @admin.action(description="Emergency stop (the work is saved)")
    def stop(self, request: HttpRequest, cards: QuerySet[Card]) -> None:
        self.act_on_each(request, cards, emergency_stop, "stopped")
