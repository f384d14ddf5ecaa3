"""Policy, the deployment's keys, the reconciler and the audit log."""

from datetime import timedelta
from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils import timezone

from admin_policy import policy
from admin_policy.admin.base import (
    SECRET_INPUT,
    ConsolePage,
    OnlyRow,
    ReadOnly,
    acting_user,
)
from admin_policy.models import AuditEvent, Credential, Policy, Reconciliation
from admin_policy.pages import refusals_shown_on


@admin.register(Policy)
class PolicyAdmin(OnlyRow[Policy]):
    def save_model(self, request: HttpRequest, obj: Policy, form: Any, change: bool) -> None:
        policy.save_policy(obj, actor=acting_user(request))


class CredentialForm(forms.ModelForm[Credential]):
    secret = forms.CharField(
        widget=SECRET_INPUT,
        help_text="It is stored encrypted, never shown again, and never enters a sandbox.",
    )

    class Meta:
        model = Credential
        fields = ["kind"]

    def clean(self) -> None:
        # Django's check for a second row of one kind is left out: a new key replaces the old.
        if "secret" in self.cleaned_data:
            with refusals_shown_on(self):
                policy.clean_secret(self.cleaned_data["secret"])


@admin.register(Credential)
class CredentialAdmin(ConsolePage[Credential]):
    form = CredentialForm
    list_display = ["kind", "updated_at"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Credential]:
        return super().get_queryset(request).filter(owner=None)  # People's own keys are theirs.

    def get_readonly_fields(self, request: HttpRequest, obj: Credential | None = None) -> list[str]:
        return ["kind"] if obj else []

    def save_model(self, request: HttpRequest, obj: Credential, form: Any, change: bool) -> None:
        secret = form.cleaned_data["secret"]
        obj.pk = policy.set_credential(obj.kind, secret, actor=acting_user(request)).pk

    def delete_model(self, request: HttpRequest, obj: Credential) -> None:
        policy.remove_credential(obj, actor=acting_user(request))


@admin.register(AuditEvent)
class AuditEventAdmin(ReadOnly, ConsolePage[AuditEvent]):
    list_display = ["created_at", "actor", "action", "target", "detail"]
    list_filter = ["action"]
    search_fields = ["actor", "action", "target", "detail"]


@admin.register(Reconciliation)
class ReconciliationAdmin(ReadOnly, ConsolePage[Reconciliation]):
    list_display = ["last_run_at", "on_time", "unfinished_sessions", "awake_since"]
    list_display_links = None

    @admin.display(boolean=True)
    def on_time(self, record: Reconciliation) -> bool:
        return timezone.now() - record.last_run_at < timedelta(minutes=2)
