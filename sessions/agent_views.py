"""The page on which a person sets up their agents."""

import re
from collections.abc import Callable

from django.contrib import messages
from django.http import HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache

from admin_policy.errors import BadInput
from admin_policy.pages import catching_refusal
from admin_policy.signin.requests import SignedInRequest, absolute_url
from sessions import catalogue, chatgpt, mcp_servers, skills
from sessions.models import AgentPreferences, ChatGptPlan, McpServer, Skill
from sessions.preferences import save_preferences

# OpenAI returns only to this machine's loopback. From elsewhere, the person pastes the address.
CALLBACK_PATH, UNANSWERED_CALLBACK = "/auth/callback", "http://127.0.0.1:1455"
ATTEMPT = "chatgpt_attempt"


def _save_preferences(request: SignedInRequest) -> str:
    form = request.POST
    save_preferences(form.get("instructions"), form.get("effort"), actor=request.user)
    return "Saved, for your new sessions."


def _add_skills(request: SignedInRequest) -> str:
    if "skill" not in request.FILES:
        raise BadInput("choose a SKILL.md, or a zip")
    upload = request.FILES.getlist("skill")[0].read(skills.MAX_BYTES + 1)
    return f"Added {', '.join(skills.add_skills(upload, actor=request.user))}."


def _add_servers(request: SignedInRequest) -> str:
    names = mcp_servers.add_servers(request.POST.get("servers"), actor=request.user)
    return f"Added {', '.join(names)}."


def _remove(request: SignedInRequest) -> str:
    is_skill = request.POST.get("kind") == "skill"
    remove = skills.remove_skill if is_skill else mcp_servers.remove_server
    remove(request.POST.get("name", ""), actor=request.user)
    return "Removed."


def _finish_sign_in(request: SignedInRequest) -> str:
    pasted = request.POST.get("address", "").strip().partition("?")[2]
    answer = request.GET if request.method == "GET" else QueryDict(pasted)
    chatgpt.finish(request.session.get(ATTEMPT), answer, actor=request.user)
    del request.session[ATTEMPT]
    return "Codex now works on your ChatGPT plan."


def _sign_out(request: SignedInRequest) -> str:
    chatgpt.disconnect(actor=request.user)
    return "Signed out of ChatGPT."


CHANGES: dict[str, Callable[[SignedInRequest], str]] = {
    "save_preferences": _save_preferences,
    "add_skills": _add_skills,
    "add_servers": _add_servers,
    "remove": _remove,
    "finish_sign_in": _finish_sign_in,
    "sign_out": _sign_out,
}


@never_cache
def agent_settings(request: SignedInRequest, action: str = "") -> HttpResponse:
    user, action = request.user, action or request.POST.get("action", "")
    site, sign_in_url = absolute_url(request), ""
    returns_here = bool(re.fullmatch(r"http://127\.0\.0\.1:\d+", site))
    with catching_refusal() as refusal:
        if action == "sign_in":
            callback = (site if returns_here else UNANSWERED_CALLBACK) + CALLBACK_PATH
            sign_in_url, request.session[ATTEMPT] = chatgpt.begin(user, callback)
        elif action in CHANGES:
            messages.success(request, CHANGES[action](request))
            return redirect("agent_settings")
        elif request.method == "POST":
            raise BadInput("unknown action")
    context = {
        "refusal": refusal.message,
        "agents": [
            (agent, catalogue.obstacle_to_running(name, user))
            for name, agent in catalogue.agents().items()
        ],
        "preferences": AgentPreferences.objects.filter(owner=user).first(),
        "efforts": AgentPreferences.Effort.choices,
        "skills": Skill.objects.filter(owner=user).defer("files"),
        "servers": McpServer.objects.filter(owner=user),
        "plan": ChatGptPlan.objects.filter(owner=user).first(),
        "sign_in_url": sign_in_url,
        "pastes_address": ATTEMPT in request.session and not returns_here,
    }
    return render(request, "sessions/agents.html", context, status=refusal.status)
