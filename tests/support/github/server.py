"""The server, and the controls that a test has over it."""

import base64
import hmac
import json
import re
import threading
import time
import traceback
import uuid
from collections import namedtuple
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from tests.support.github.accounts import TOKEN, Account
from tests.support.github.api import JSON, serve_api
from tests.support.github.git_http import GIT_PATH, serve_git
from tests.support.github.graph import serve_graphql
from tests.support.github.repo import Repo
from tests.support.http import QuietHandler, StandIn

Request = namedtuple("Request", "method path query headers token body")
Intercept = namedtuple("Intercept", "method path_regex before after")
GIT_PROBE = b"0000"  # Git posts this ahead of a large push, to try its credentials.


class GitHub(StandIn):
    request_queue_size = 128

    def __init__(self, root, host="127.0.0.1"):
        super().__init__(Handler, host)
        self.root = Path(root)
        self.settings = {
            "GITHUB_SERVER_URL": self.url,
            "GITHUB_API_URL": self.url,
            "GITHUB_TOKEN": TOKEN,
        }
        # By token, which is also the code that is exchanged for it.
        self.accounts = {TOKEN: Account(1_000_000, "server-bot")}
        self.trouble = None  # (part of a path, status, content type, body, headers)
        self.requests, self.violations, self.intercepts = [], [], []
        self.repos, self.downloads = {}, {}
        self.limited_until = 0
        self.lock = threading.RLock()  # Never held while a test's own callable runs.

    def __exit__(self, *exception):
        super().__exit__(*exception)
        assert not self.violations, "\n".join(self.violations)

    def publish(self, name, source):
        with self.lock:
            repo = self.repos[name.lower()] = Repo(self, name, source)
        return repo

    def rate_limit(self, seconds):
        self.limited_until = time.time() + seconds

    def intercept(self, method, path_regex, before=None, after=None):
        """Run these once, around the next matching request's effect and ahead of its reply."""
        with self.lock:
            self.intercepts.append(Intercept(method, path_regex, before, after))

    def webhook(self, event, payload, secret):
        body = json.dumps(payload).encode()
        return body, {
            "Content-Type": "application/json",
            "X-GitHub-Event": event,
            "X-GitHub-Delivery": str(uuid.uuid4()),
            "X-Hub-Signature": "sha1=" + hmac.digest(secret.encode(), body, "sha1").hex(),
            "X-Hub-Signature-256": "sha256=" + hmac.digest(secret.encode(), body, "sha256").hex(),
        }

    def take_intercept(self, request):
        with self.lock:
            for each in self.intercepts if request.body != GIT_PROBE else []:
                if each.method == request.method and re.search(each.path_regex, request.path):
                    self.intercepts.remove(each)
                    return each.before, each.after
        return None, None

    def serve(self, request):
        before, after = self.take_intercept(request)
        if before:
            before()
        reply = self.dispatch(request)
        if after:
            after()
        return reply

    def dispatch(self, request):
        if GIT_PATH.fullmatch(request.path):
            return serve_git(self, request)
        if request.path in self.downloads:
            return 200, "text/plain; charset=utf-8", self.downloads[request.path].encode(), {}
        if (request.method, request.path) == ("POST", "/login/oauth/access_token"):
            code = dict(parse_qsl(request.body.decode())).get("code")
            known = code in self.accounts
            content = {"access_token": code} if known else {"error": "bad_verification_code"}
            return 200, JSON, json.dumps(content).encode(), {}
        if request.path == "/graphql":
            return serve_graphql(self, request)
        return serve_api(self, request)


class Handler(QuietHandler):
    def do_GET(self):
        github, address, token = self.server, urlsplit(self.path), self.token()
        query = dict(parse_qsl(address.query))
        request = Request(self.command, address.path, query, self.headers, token, self.body())
        github.requests.append((request.method, request.path, token))
        if (trouble := github.trouble) and trouble[0] in self.path:
            self.answer(*trouble[1:4], **trouble[4])
            return
        try:
            status, content_type, body, headers = github.serve(request)
        except ConnectionAbortedError:
            self.close_connection = True
            return
        except Exception:
            # A fault here, or in a test's callable, would otherwise pass for an outage.
            github.violations.append(traceback.format_exc())
            status, content_type, body, headers = 500, "text/plain", b"", {}
        self.answer(status, content_type, body, **headers)

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

    def token(self):
        scheme, _, credentials = self.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "basic":
            return credentials or None
        name, _, password = base64.b64decode(credentials).decode().partition(":")
        return password or name
