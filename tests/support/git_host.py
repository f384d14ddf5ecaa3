"""A stand-in for a git host with private repos: `git http-backend` behind a token."""

import base64
import email
import subprocess

from tests.support.environment import clean_environment
from tests.support.http import QuietHandler, StandIn
from tests.support.repos import git

TOKEN = "ghp_canary4b1d8e6f2a"


class GitHost(StandIn):
    def __init__(self, root):
        super().__init__(Handler)
        self.root = root

    def publish(self, name, source):
        bare = self.root / f"{name}.git"
        git(source, "clone", "--quiet", "--bare", ".", bare)
        return bare


class Handler(QuietHandler):
    def do_GET(self):
        body = self.body()
        login = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic "))
        if not login.endswith(f":{TOKEN}".encode()):
            self.answer(401, "text/plain", b"", **{"WWW-Authenticate": 'Basic realm="git"'})
            return
        path, _, query = self.path.partition("?")
        environment = clean_environment(
            GIT_PROJECT_ROOT=str(self.server.root),
            GIT_HTTP_EXPORT_ALL="1",
            GIT_PROTOCOL=self.headers.get("Git-Protocol", ""),
            HTTP_CONTENT_ENCODING=self.headers.get("Content-Encoding", ""),
            CONTENT_TYPE=self.headers.get("Content-Type", ""),
            REMOTE_USER="tester",
            REQUEST_METHOD=self.command,
            PATH_INFO=path,
            QUERY_STRING=query,
        )
        backend = subprocess.run(
            ["git", "http-backend"], env=environment, input=body, capture_output=True
        )
        head, _, content = backend.stdout.partition(b"\r\n\r\n")
        headers = email.message_from_bytes(head)
        self.answer(int(headers.get("Status", "200")[:3]), headers.get("Content-Type", ""), content)

    do_POST = do_GET
