"""A session's checkpoints, diagnostics and tools, as dialogs, and its archive's files."""

from django.core.files.storage import default_storage
from django.http import FileResponse, HttpResponse
from django.views.decorators.cache import never_cache

from admin_policy.errors import NotFound
from admin_policy.pages import catching_refusal, render_form
from admin_policy.signin.requests import SignedInRequest
from sessions import archive, checkpoints, diagnostics, repo_tools
from sessions.access import Access, access_session


@never_cache
def checkpoints_dialog(request: SignedInRequest, key: str) -> HttpResponse:
    """It stays open, showing the result of each change."""
    session, user = access_session(request.user, key, need=Access.MANAGE), request.user
    context: dict[str, object] = {"session": session}
    with catching_refusal() as refusal:
        if chosen := request.POST.get("restore"):
            restored = checkpoints.restore(session, chosen, actor=user)
            context["news"] = (
                f"Restored {restored}. What was there before is the newest checkpoint."
            )
        elif chosen := request.POST.get("delete"):
            checkpoints.delete(session, chosen, actor=user)
        elif request.method == "POST":
            checkpoints.create(session, actor=user, note=request.POST.get("note"))
    context["refusal"] = refusal.message
    context["checkpoints"] = checkpoints.checkpoints_of(session)
    return render_form(request, "sessions/checkpoints.html", context)


@never_cache
def diagnostics_dialog(request: SignedInRequest, key: str) -> HttpResponse:
    session = access_session(request.user, key, need=Access.CONTROL)
    context = {"session": session, "findings": diagnostics.diagnose(session)}
    return render_form(request, "sessions/diagnostics.html", context)


@never_cache
def tools_dialog(request: SignedInRequest, key: str) -> HttpResponse:
    session, user = access_session(request.user, key, need=Access.CONTROL), request.user
    context: dict[str, object] = {"session": session}
    with catching_refusal() as refusal:
        context["status"] = repo_tools.overview(session)
        if request.method == "POST":
            name, arguments = request.POST.get("tool"), request.POST.get("arguments")
            context["result"] = repo_tools.run_tool(session, name, arguments, actor=user)
    context["refusal"] = refusal.message
    return render_form(request, "sessions/tools.html", context)


@never_cache
def archived_file(request: SignedInRequest, key: str, name: str) -> FileResponse:
    session = access_session(request.user, key, need=Access.WATCH)
    if name not in archive.HISTORY or not default_storage.exists(session.stored_as(name)):
        raise NotFound("the session's archive has no such file")
    file = default_storage.open(session.stored_as(name))
    return FileResponse(file, as_attachment=True, filename=f"{session}-{name}")
