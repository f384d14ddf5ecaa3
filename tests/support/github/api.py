"""What all REST operations share: tokens, rate limits, ETags and checking by the description."""

import hashlib
import json
import math
import time

from tests.support.github.call import Call
from tests.support.github.description import completed, mismatches, schema_for
from tests.support.github.refusals import Refusal, found
from tests.support.github.routes import find_route

JSON = "application/json; charset=utf-8"
HOURLY_LIMIT = 5000


def serve_api(github, request):
    route, parameters = find_route(request.method, request.path)
    call = Call(github, request.token, request.path, request.query, parameters, None)
    limited = call.account is not None and time.time() < github.limited_until
    try:
        if call.account is None:
            raise Refusal(401, "Bad credentials" if call.token else "Requires authentication")
        if limited:
            raise Refusal(403, f"API rate limit exceeded for user ID {call.account.id}.")
        status = found(route).status
        if request.method != "GET":
            admit_write(call, route, request.body)
        with github.lock:
            content = route.respond(call)
        content = completed(content, schema_for(route.method, route.template, status))
    except Refusal as refusal:
        status, content = refusal.status, refusal.content

    headers = call.reply_headers | rate_limit_headers(github, limited)
    if status == 302:
        return status, "text/html", b"", headers
    if route:
        github.violations.extend(mismatches(route.method, route.template, status, content))
    body = json.dumps(content).encode()
    if (request.method, status) == ("GET", 200):
        headers["ETag"] = tag = f'W/"{hashlib.sha256(body).hexdigest()}"'
        if tag.removeprefix("W/") in request.headers.get("If-None-Match", ""):
            return 304, JSON, b"", headers
    return status, JSON, body, headers


def admit_write(call, route, body):
    try:
        call.body = json.loads(body or "null")
    except ValueError:
        call.github.violations.append(f"{route.method} {route.template} request: not JSON")
        raise Refusal(400, "Problems parsing JSON") from None
    if problems := mismatches(route.method, route.template, None, call.body):
        call.github.violations.extend(problems)
        raise Refusal(422, "Invalid request.")
    if call.token in call.repo.read_only_for:
        raise Refusal(403, "Resource not accessible by personal access token")


def rate_limit_headers(github, limited):
    used = HOURLY_LIMIT if limited else 1
    return {
        "X-RateLimit-Limit": HOURLY_LIMIT,
        "X-RateLimit-Remaining": HOURLY_LIMIT - used,
        "X-RateLimit-Used": used,
        "X-RateLimit-Reset": math.ceil(github.limited_until if limited else time.time() + 3600),
        "X-RateLimit-Resource": "core",
    }
