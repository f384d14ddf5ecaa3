from typing import TypeVar

from django.db.models import Q, QuerySet

from admin_policy.errors import BadInput
from admin_policy.models import Numbered

PAGE_SIZE = 100

Row = TypeVar("Row", bound=Numbered)


def older_than(model: type[Numbered], before: str) -> Q:
    if not before:
        return Q()
    if (pk := model.pk_for(before)) < 1:
        raise BadInput(f"before must be an id such as {model.key_for(1)}")
    return Q(pk__lt=pk)


def one_page(rows: QuerySet[Row]) -> tuple[list[Row], str | None]:
    """The newest rows, and the key to ask for next."""
    found = list(rows.order_by("-pk")[: PAGE_SIZE + 1])
    return found[:PAGE_SIZE], found[PAGE_SIZE - 1].key if len(found) > PAGE_SIZE else None
