from typing import Any, cast

from django import forms
from django.contrib import admin
from django.db.models import Model, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from admin_policy import policy, repos
from admin_policy.inputs import clean_branch
from admin_policy.models import AuditEvent, Credential, Policy, Repo, User
from admin_policy.pages import refusals_shown_on

SECRET_INPUT = forms.PasswordInput(attrs={"autocomplete": "off", "class": "vTextField"})
WIDE_INPUT = forms.TextInput(attrs={"class": "vLargeTextField", "autofocus": True})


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


class RepoForm(forms.ModelForm[Repo]):
    token = forms.CharField(
        required=False,
        widget=SECRET_INPUT,
        help_text="For a private repo over HTTPS: an access token, or user:password. It is stored "
        "encrypted and never shown again. Repos on GitHub otherwise use the GitHub token.",
    )

    class Meta:
        model = Repo
        fields: list[str] = []


class EnableRepoForm(RepoForm):
    address = forms.CharField(
        label="Repo",
        widget=WIDE_INPUT,
        help_text="owner/name on GitHub, any git URL, or the path of a repo on this machine.",
    )
    alias = forms.CharField(
        label="Name", required=False, help_text="owner/name. By default it comes from the address."
    )

    def clean(self) -> None:
        data = self.cleaned_data
        if self.errors:
            return
        with refusals_shown_on(self):
            source, url = (
                (data["alias"], data["address"]) if data["alias"] else (data["address"], "")
            )
            self.instance = repos.draft_repo(source, clone_url=url, token=data["token"])


class ChangeRepoForm(RepoForm):
    forget_token = forms.BooleanField(label="Forget the stored token", required=False)

    def clean(self) -> None:
        repo, data = self.instance, self.cleaned_data
        if self.errors:
            return
        with refusals_shown_on(self):
            repo.sealed_token = "" if data["forget_token"] else repo.sealed_token
            repos.set_token(repo, data["token"])
            repo.default_branch = clean_branch(data["default_branch"])
            if data["enabled"]:
                repos.check_readable(repo)
            data["default_branch"] = repo.default_branch


@admin.register(Repo)
class RepoAdmin(NeverDeleted, admin.ModelAdmin[Repo]):
    list_display = ["name", "clone_url", "default_branch", "enabled"]
    list_filter = ["enabled"]
    search_fields = ["name", "clone_url"]

    def get_form(
        self, request: HttpRequest, obj: Repo | None = None, change: bool = False, **kwargs: Any
    ) -> type[forms.ModelForm[Repo]]:
        kwargs["form"] = ChangeRepoForm if obj else EnableRepoForm
        return super().get_form(request, obj, change, **kwargs)

    def get_fields(self, request: HttpRequest, obj: Repo | None = None) -> list[Any]:
        if obj is None:
            return ["address", "alias", "token"]
        return ["name", "clone_url", "default_branch", "enabled", "token", "forget_token"]

    def get_readonly_fields(self, request: HttpRequest, obj: Repo | None = None) -> list[str]:
        return ["name", "clone_url"] if obj else []

    def changeform_view(
        self,
        request: HttpRequest,
        object_id: str | None = None,
        form_url: str = "",
        extra_context: dict[str, Any] | None = None,
    ) -> HttpResponse:
        # Without the usual transaction, which would lock SQLite while a slow remote is checked.
        return self._changeform_view(request, object_id, form_url, extra_context)  # type: ignore[attr-defined, no-any-return]

    def save_model(self, request: HttpRequest, obj: Repo, form: Any, change: bool) -> None:
        repos.save_repo(obj, actor=acting_user(request))


@admin.register(Policy)
class PolicyAdmin(NeverAdded, NeverDeleted, admin.ModelAdmin[Policy]):
    def changelist_view(
        self, request: HttpRequest, extra_context: dict[str, Any] | None = None
    ) -> HttpResponse:
        return redirect("admin:admin_policy_policy_change", Policy.current().pk)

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
class CredentialAdmin(admin.ModelAdmin[Credential]):
    form = CredentialForm
    list_display = ["kind", "updated_at"]

    def get_readonly_fields(self, request: HttpRequest, obj: Credential | None = None) -> list[str]:
        return ["kind"] if obj else []

    def save_model(self, request: HttpRequest, obj: Credential, form: Any, change: bool) -> None:
        secret = form.cleaned_data["secret"]
        obj.pk = policy.set_credential(obj.kind, secret, actor=acting_user(request)).pk

    def delete_model(self, request: HttpRequest, obj: Credential) -> None:
        policy.remove_credential(obj, actor=acting_user(request))

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Credential]) -> None:
        for credential in queryset:
            self.delete_model(request, credential)


@admin.register(AuditEvent)
class AuditEventAdmin(ReadOnly, admin.ModelAdmin[AuditEvent]):
    list_display = ["created_at", "actor", "action", "target", "detail"]
    list_filter = ["action"]
    search_fields = ["actor", "action", "target", "detail"]
