from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import TextField
from django.http import HttpRequest, HttpResponse

from admin_policy import repos
from admin_policy.admin.base import SECRET_INPUT, ConsolePage, NeverDeleted, acting_user
from admin_policy.audit import record_audit
from admin_policy.inputs import clean_branch
from admin_policy.models import Repo
from admin_policy.pages import refusals_shown_on

WIDE_INPUT = forms.TextInput(attrs={"class": "vLargeTextField", "autofocus": True})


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
    pull_again = forms.BooleanField(
        label="Pull the image again",
        required=False,
        help_text="For a tag that has moved. Running sessions keep the copy that they have.",
    )

    def clean(self) -> None:
        repo, data = self.instance, self.cleaned_data
        if self.errors:
            return
        with refusals_shown_on(self):
            repo.sealed_token = "" if data["forget_token"] else repo.sealed_token
            repos.set_token(repo, data["token"])
            repos.set_image(repo, data["image"], pull_again=data["pull_again"])
            data["image"] = repo.image
            repo.default_branch = clean_branch(data["default_branch"])
            if data["enabled"]:
                repos.check_readable(repo, repo.default_branch)
            data["default_branch"] = repo.default_branch


@admin.register(Repo)
class RepoAdmin(NeverDeleted, ConsolePage[Repo]):
    list_display = ["name", "clone_url", "default_branch", "image", "enabled"]
    list_filter = ["enabled"]
    search_fields = ["name", "clone_url"]
    autocomplete_fields = ["readable_repos"]
    formfield_overrides = {TextField: {"widget": forms.Textarea(attrs={"rows": 5, "cols": 70})}}

    def get_form(
        self, request: HttpRequest, obj: Repo | None = None, change: bool = False, **kwargs: Any
    ) -> type[forms.ModelForm[Repo]]:
        kwargs["form"] = ChangeRepoForm if obj else EnableRepoForm
        return super().get_form(request, obj, change, **kwargs)

    def get_fields(self, request: HttpRequest, obj: Repo | None = None) -> list[Any]:
        if obj is None:
            return ["address", "alias", "token"]
        own = ["name", "clone_url", "default_branch", "enabled", "token", "forget_token"]
        return [*own, "image", "pull_again", "hosts", "variables", "readable_repos"]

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
        if changed := {"hosts", "variables", "readable_repos"} & set(form.changed_data):
            detail = f"{', '.join(sorted(changed))} changed; hosts: {obj.hosts or 'none'}"
            record_audit(
                "repo.sandbox_changed", actor=acting_user(request), target=obj, detail=detail
            )
