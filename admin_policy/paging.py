from typing import TypeVar

from django.db.models import QuerySet

from admin_policy.errors import BadInput
from admin_policy.models import Numbered

PAGE_SIZE = 100

Row = TypeVar("Row", bound=Numbered)


def page_before(rows: QuerySet[Row], before: str) -> tuple[list[Row], str | None]:
    """The newest rows that are older than the key `before`, and the key to ask for next."""
    if before:
        if (pk := rows.model.pk_for(before)) < 1:
            raise BadInput(f"before must be an id such as {rows.model.key_for(1)}")
        rows = rows.filter(pk__lt=pk)
    found = list(rows.order_by("-pk")[: PAGE_SIZE + 1])
    return found[:PAGE_SIZE], found[PAGE_SIZE - 1].key if len(found) > PAGE_SIZE else None
