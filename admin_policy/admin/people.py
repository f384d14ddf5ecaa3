"""Users and the allowlist."""

from functools import partial
from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from admin_policy import allowlist, people
from admin_policy.admin.base import ConsolePage, ReadOnly, acting_user
from admin_policy.entries import parse_entries
from admin_policy.models import AllowEntry, User
from admin_policy.pages import refusals_shown_on
from admin_policy.text import shorten


@admin.register(User)
class UserAdmin(ReadOnly, ConsolePage[User]):
    list_display = ["__str__", "name", "subject", "role", "is_active", "last_login"]
    list_filter = ["role", "is_active"]
    search_fields = ["login", "email", "name", "subject"]
    ordering = ["login", "email"]
    fields = [
        *("subject", "login", "name", "email", "role", "is_active", "suspended"),
        *("in_org", "team_names", "github_check_due_at", "last_login", "created_at"),
    ]
    actions = ["suspend", "restore", "sign_out"]

    @admin.display(description="teams")
    def team_names(self, user: User) -> str:
        return ", ".join(user.teams) or "-"

    @admin.action(description="Suspend: shut out, whatever the allowlist says")
    def suspend(self, request: HttpRequest, users: QuerySet[User]) -> None:
        self.act_on_each(request, users, partial(people.set_suspended, suspended=True), "suspended")

    @admin.action(description="Lift the suspension")
    def restore(self, request: HttpRequest, users: QuerySet[User]) -> None:
        self.act_on_each(request, users, partial(people.set_suspended, suspended=False), "restored")

    @admin.action(description="End sign-ins and API tokens")
    def sign_out(self, request: HttpRequest, users: QuerySet[User]) -> None:
        self.act_on_each(request, users, people.sign_out_everywhere, "signed out everywhere")


class PasteForm(forms.ModelForm[AllowEntry]):
    entries = forms.CharField(
        widget=forms.Textarea(attrs={"rows": 10, "class": "vLargeTextField", "autofocus": True}),
        help_text="@login, @org/team or email addresses, on separate lines or with commas between. "
        "A line may end with its own role. Without one, an entry already listed keeps its role.",
    )

    class Meta:
        model = AllowEntry
        fields = ["role"]

    def clean(self) -> None:
        if not self.errors:
            with refusals_shown_on(self):
                data = self.cleaned_data
                listed = dict(AllowEntry.objects.values_list("value", "role"))
                data["parsed"] = {
                    value: role or listed.get(value, data["role"])
                    for value, role in parse_entries(data["entries"]).items()
                }


@admin.register(AllowEntry)
class AllowEntryAdmin(ConsolePage[AllowEntry]):
    list_display = ["value", "role", "account", "created_at"]
    list_editable = ["role"]
    list_filter = ["role"]
    list_select_related = ["account"]
    search_fields = ["value"]

    def get_form(
        self,
        request: HttpRequest,
        obj: AllowEntry | None = None,
        change: bool = False,
        **kwargs: Any,
    ) -> type[forms.ModelForm[AllowEntry]]:
        return super().get_form(
            request, obj, change, **kwargs | ({} if obj else {"form": PasteForm})
        )

    def get_fields(self, request: HttpRequest, obj: AllowEntry | None = None) -> list[Any]:
        return ["value", "account", "role"] if obj else ["entries", "role"]

    def get_readonly_fields(self, request: HttpRequest, obj: AllowEntry | None = None) -> list[str]:
        return ["value", "account"] if obj else []

    def save_model(self, request: HttpRequest, obj: AllowEntry, form: Any, change: bool) -> None:
        entries = {obj.value: obj.role} if change else form.cleaned_data["parsed"]
        saved = allowlist.allow(entries, actor=acting_user(request))
        if not change:
            obj.pk, obj.value = saved[0].pk, saved[0].value
            self.message_user(request, f"Allowed {len(saved)}: {shorten(', '.join(entries), 600)}")

    def response_add(
        self, request: HttpRequest, obj: AllowEntry, post_url_continue: str | None = None
    ) -> HttpResponse:
        page = "add" if "_addanother" in request.POST else "changelist"
        return redirect(f"admin:admin_policy_allowentry_{page}")

    def delete_model(self, request: HttpRequest, obj: AllowEntry) -> None:
        allowlist.disallow([obj.value], actor=acting_user(request))

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[AllowEntry]) -> None:
        allowlist.disallow([entry.value for entry in queryset], actor=acting_user(request))
