"""Giving each request an id, and logging it and the tasks that it leads to under that id."""

import logging
import re
import time
import uuid
from collections.abc import Callable
from typing import Any

from celery import Task, signals
from django.dispatch import receiver
from django.http import HttpRequest, HttpResponse

from admin_policy.signin.requests import PROBES
from crabfleet.operations import request_times
from sessions.endings import session_ended
from sessions.models import Session
from sessions.reports import session_started
from sessions.wire import logs

logger = logging.getLogger(__name__)

HEADER = "X-Request-ID"
USABLE_ID = re.compile(r"[A-Za-z0-9_-]{8,64}")
METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")

Handler = Callable[[HttpRequest], HttpResponse]


def traced_requests(get_response: Handler) -> Handler:
    """A route is logged, and not its path or query, either of which may hold a secret."""

    def middleware(request: HttpRequest) -> HttpResponse:
        given, began = request.headers.get(HEADER, ""), time.monotonic()
        request_id = given if USABLE_ID.fullmatch(given) else uuid.uuid4().hex
        with logs.about(request_id=request_id, **_session_in(request.path_info)):
            response = get_response(request)
            seconds, status, kind = time.monotonic() - began, response.status_code, _kind(request)
            logger.log(
                logging.DEBUG if kind in ("host", "probe") else logging.INFO,
                "%s /%s",
                request.method if request.method in METHODS else "OTHER",
                request.resolver_match.route if request.resolver_match else "…",
                extra={"facts": {"status": status, "ms": round(1000 * seconds)}},
            )
        request_times.note(kind, status, seconds)
        response[HEADER] = request_id
        return response

    return middleware


def _kind(request: HttpRequest) -> str:
    if request.path_info in PROBES:
        return "probe"
    first, _, _ = request.path_info.removeprefix("/").partition("/")
    return {"api": "api", "internal": "host"}.get(first, "page")


def _session_in(text: str) -> dict[str, str]:
    return {"session_id": named[0]} if (named := logs.SESSION_KEY.search(text)) else {}


@signals.setup_logging.connect
def keep_our_logging(**kwargs: Any) -> None:
    """With a receiver here, Celery adds no handlers of its own."""


@signals.worker_ready.connect
@signals.beat_init.connect
def log_start(**kwargs: Any) -> None:
    logger.info("Started")


@signals.before_task_publish.connect
def pass_on_context(headers: dict[str, Any], **kwargs: Any) -> None:
    headers["log_context"] = dict(logs.context.get({}))


@signals.task_prerun.connect
def take_up_context(task: "Task[Any, Any]", args: Any, **kwargs: Any) -> None:
    inherited = task.request.get("log_context") or {}
    logs.context.set({**inherited, **_session_in(str(args)), "task": task.name})


@signals.task_postrun.connect
def log_task(state: str, **kwargs: Any) -> None:
    is_routine = "request_id" not in logs.context.get({})
    logger.log(logging.DEBUG if is_routine else logging.INFO, "Task ended: %s", state.lower())
    logs.context.set({})


@receiver([session_started, session_ended])
def log_session(session: Session, **kwargs: Any) -> None:
    logger.info("%s is %s", session, session.status)
