"""A person's own settings."""

from collections.abc import Callable

from django.conf import settings
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from admin_policy import notifications, people, policy, ssh_keys, tokens
from admin_policy.errors import BadInput, Forbidden
from admin_policy.inputs import whole_number
from admin_policy.models import Credential, Provider
from admin_policy.pages import catching_refusal
from admin_policy.signin import oauth
from admin_policy.signin.requests import SignedInRequest


def _save_author(request: SignedInRequest) -> str:
    people.set_git_author(
        request.POST.get("git_name"), request.POST.get("git_email"), actor=request.user
    )
    return "Saved. New sessions commit under that name."


def _save_key(request: SignedInRequest) -> str:
    kind = policy.clean_model_key_kind(request.POST.get("kind"))
    policy.set_credential(kind, request.POST.get("key", ""), actor=request.user, personal=True)
    return "Key saved."


def _remove_key(request: SignedInRequest) -> str:
    kind = policy.clean_model_key_kind(request.POST.get("kind"))
    for credential in request.user.credentials.filter(kind=kind):
        policy.remove_credential(credential, actor=request.user)
    return "Key removed."


def _revoke_token(request: SignedInRequest) -> str:
    tokens.revoke_token(whole_number(request.POST.get("token")), actor=request.user)
    return "Token revoked."


def _remove_ssh_key(request: SignedInRequest) -> str:
    ssh_keys.remove_key(whole_number(request.POST.get("ssh_key")), actor=request.user)
    return "Key removed."


def _add_target(request: SignedInRequest) -> str:
    notifications.add_target(request.POST.get("url"), actor=request.user)
    return "Added. Send a test to be sure that it works."


def _remove_target(request: SignedInRequest) -> str:
    notifications.remove_target(whole_number(request.POST.get("target")), actor=request.user)
    return "Removed."


def _test_targets(request: SignedInRequest) -> str:
    if errors := notifications.notify(request.user, settings.LABEL, "This is a test."):
        raise BadInput(f"the test was not delivered: {errors[0]}")
    return "Test sent."


CHANGES: dict[str, Callable[[SignedInRequest], str]] = {
    "save_author": _save_author,
    "save_key": _save_key,
    "remove_key": _remove_key,
    "revoke_token": _revoke_token,
    "remove_ssh_key": _remove_ssh_key,
    "add_target": _add_target,
    "remove_target": _remove_target,
    "test_targets": _test_targets,
}


@never_cache
def settings_page(request: SignedInRequest) -> HttpResponse:
    user, action = request.user, request.POST.get("action")
    new_token = ""
    with catching_refusal() as refusal:
        if action == "issue_token":  # No redirect: the secret is in this reply and nowhere else.
            _, new_token = tokens.issue_token(request.POST.get("name"), actor=user)
        elif action in CHANGES:
            messages.success(request, CHANGES[action](request))
            return redirect("settings")
        elif request.method == "POST":
            raise BadInput("unknown action")
    context = {
        "refusal": refusal.message,
        "new_token": new_token,
        "keys": [
            (kind, user.credentials.filter(kind=kind).first(), Credential.is_set(kind))
            for kind in policy.MODEL_KEYS
        ],
        "ssh_keys": ssh_keys.keys_of(user),
        "ssh_host": settings.SSH_HOST,
        "tokens": tokens.tokens_of(user),
        "offers_github": bool(settings.GITHUB_CLIENT_ID),
    }
    return render(request, "settings.html", context, status=refusal.status)


@require_POST
def hand_over(request: SignedInRequest) -> HttpResponse:
    if request.user.provider != Provider.BOOTSTRAP:
        raise Forbidden("only the bootstrap user can hand its work over")
    return oauth.go_to_github(request, hand_over=True)
