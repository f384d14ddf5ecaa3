"""Replaying, downloading and searching recordings."""

from django.http import HttpResponse, StreamingHttpResponse
from django.shortcuts import get_object_or_404, render
from django.utils.http import content_disposition_header
from django.views.decorators.cache import never_cache

from admin_policy.errors import NotFound
from admin_policy.signin.requests import SignedInRequest
from sessions import recordings
from sessions.access import Access, access_session


def replay_page(request: SignedInRequest, key: str, chapter: int | None = None) -> HttpResponse:
    """With a chapter, it opens where the words in `q` appear there."""
    session = access_session(request.user, key, need=Access.WATCH)
    opening = chapter and get_object_or_404(session.chapters, pk=chapter)
    context = {
        "session": session,
        "chapters": list(session.chapters.values("id", "starts", "ends")),
        "moment": recordings.moment_of(opening, request.GET.get("q", "")) if opening else None,
    }
    return render(request, "sessions/replay.html", context)


@never_cache
def chapter_events(request: SignedInRequest, key: str, chapter: int) -> HttpResponse:
    session = access_session(request.user, key, need=Access.WATCH)
    content = recordings.read(get_object_or_404(session.chapters, pk=chapter))
    return HttpResponse(content, "application/x-ndjson", headers={"Content-Encoding": "gzip"})


@never_cache
def download(request: SignedInRequest, key: str) -> StreamingHttpResponse:
    session = access_session(request.user, key, need=Access.WATCH)
    if not (chapters := list(session.chapters.all())):
        raise NotFound("this session has no recording")
    saved_as = {"Content-Disposition": content_disposition_header(True, f"{session}.cast")}
    return StreamingHttpResponse(
        recordings.as_asciicast(chapters), "application/x-asciicast", headers=saved_as
    )


def search_page(request: SignedInRequest) -> HttpResponse:
    query = request.GET.get("q", "").strip()
    hits = recordings.search(request.user, query) if query else []
    context = {"query": query, "hits": hits, "is_cut": len(hits) == recordings.MAX_HITS}
    return render(request, "sessions/search.html", context)
