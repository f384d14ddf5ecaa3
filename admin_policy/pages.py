"""What the views of every app share."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django_htmx.http import HttpResponseClientRedirect, trigger_client_event

from admin_policy.errors import Refusal
from admin_policy.models import Repo


@dataclass
class Caught:
    """An action's refusal, or with these defaults, the lack of one."""

    message: str = ""
    status: int = 200


@contextmanager
def catching_refusal() -> Iterator[Caught]:
    """For a page that shows a refusal itself, and so keeps the error page away."""
    caught = Caught()
    try:
        yield caught
    except Refusal as refusal:
        caught.message, caught.status = str(refusal), refusal.status


@contextmanager
def refusals_shown_on(form: forms.BaseForm) -> Iterator[None]:
    """Put an action's refusal on the form, which keeps what the person typed."""
    try:
        yield
    except Refusal as refusal:
        form.add_error(None, str(refusal))


def render_form(request: HttpRequest, template: str, context: dict[str, Any]) -> HttpResponse:
    """In a dialog for htmx, else as a page of its own."""
    layout = "dialog.html" if "HX-Request" in request.headers else "form_page.html"
    return render(request, template, {"layout": layout, **context})


def go_to(request: HttpRequest, url: str) -> HttpResponse:
    return HttpResponseClientRedirect(url) if "HX-Request" in request.headers else redirect(url)


def done(request: HttpRequest, message: str, *, fallback_url: str) -> HttpResponse:
    """Stay on the page, which updates itself, and say what happened."""
    if "HX-Request" in request.headers:
        return trigger_client_event(HttpResponse(status=204), "done", {"message": message})
    if message:
        messages.success(request, message)
    return redirect(fallback_url)


class RepoField(forms.CharField):
    """A menu of the enabled repos. The action checks the choice."""

    widget = forms.Select

    def get_bound_field(self, form: forms.BaseForm, field_name: str) -> forms.BoundField:
        self.widget.choices = list(Repo.objects.offered().values_list("name", "name"))
        return super().get_bound_field(form, field_name)


class Standing(NamedTuple):
    """A state as pages show it: a word, and a tone that picks its shape and colour."""

    word: str
    tone: Literal["waiting", "working", "needs-you", "good", "bad", "ended"]
