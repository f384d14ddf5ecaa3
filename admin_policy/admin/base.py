"""What all our admin pages share."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from django import forms
from django.contrib import admin, messages
from django.db.models import Model, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.timesince import timesince

from admin_policy.errors import BadInput, Refusal
from admin_policy.models import Numbered, User

Row = TypeVar("Row", bound=Model)
NumberedRow = TypeVar("NumberedRow", bound=Numbered)

MAX_SEARCH = 320
SECRET_INPUT = forms.PasswordInput(attrs={"autocomplete": "off", "class": "vTextField"})


def acting_user(request: HttpRequest) -> User:
    return cast(User, request.user)


class NeverDeleted:
    def has_delete_permission(self, request: HttpRequest, obj: Model | None = None) -> bool:
        return False


class NeverAdded:
    def has_add_permission(self, request: HttpRequest) -> bool:
        return False


class ReadOnly(NeverAdded, NeverDeleted):
    def has_change_permission(self, request: HttpRequest, obj: Model | None = None) -> bool:
        return False


class ConsolePage(admin.ModelAdmin[Row]):
    show_full_result_count = False

    def lookup_allowed(self, lookup: str, value: str, request: HttpRequest | None = None) -> bool:
        """Only the listed filters. Django allows any field, which would let one guess a prompt."""
        return lookup.removesuffix("__exact") in self.list_filter

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet[Row], search_term: str
    ) -> tuple[QuerySet[Row], bool]:
        if len(search_term) > MAX_SEARCH:
            raise BadInput(f"a search is longer than the limit of {MAX_SEARCH} characters")
        return super().get_search_results(request, queryset, search_term)

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Row]) -> None:
        """One by one, so that none goes without what `delete_model` does about it."""
        for row in queryset:
            self.delete_model(request, row)

    def act_on_each(
        self, request: HttpRequest, rows: QuerySet[Row], action: Callable[..., None], done: str
    ) -> None:
        for row in rows:
            try:
                action(row, actor=acting_user(request))
                self.message_user(request, f"{row}: {done}.")
            except Refusal as refusal:
                self.message_user(request, f"{row}: {refusal}.", messages.ERROR)


class OnlyRow(NeverAdded, NeverDeleted, ConsolePage[Row]):
    """Settings, whose list leads straight to their form."""

    def changelist_view(
        self, request: HttpRequest, extra_context: dict[str, Any] | None = None
    ) -> HttpResponse:
        row, _ = self.model._default_manager.get_or_create(pk=1)
        return redirect(f"admin:{self.opts.app_label}_{self.opts.model_name}_change", row.pk)


class OperationalFacts(ReadOnly, ConsolePage[NumberedRow]):
    """Other people's cards and sessions: that they exist, and nothing that was written in them."""

    list_display_links = None
    list_per_page = 50
    search_help_text = "Search by id, owner or repo."

    def has_view_permission(self, request: HttpRequest, obj: NumberedRow | None = None) -> bool:
        return obj is None and super().has_view_permission(request)

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet[NumberedRow], search_term: str
    ) -> tuple[QuerySet[NumberedRow], bool]:
        if pk := self.model.pk_for(search_term):
            return queryset.filter(pk=pk), False
        return super().get_search_results(request, queryset, search_term)

    @admin.display(description="id", ordering="pk")
    def key(self, row: NumberedRow) -> str:
        return row.key

    @admin.display(ordering="-created_at")
    def age(self, row: Any) -> str:
        return timesince(row.created_at, depth=1)
