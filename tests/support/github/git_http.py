"""Clone, fetch and push: `git http-backend` behind a token."""

import email
import re
import subprocess
from urllib.parse import urlencode

from tests.support.environment import clean_environment
from tests.support.github import bare

GIT_PATH = re.compile(r"/([^/]+/[^/]+?)(?:\.git)?/(info/refs|git-upload-pack|git-receive-pack)")


def serve_git(github, request):
    name, endpoint = GIT_PATH.fullmatch(request.path).groups()
    repo, account = github.repos.get(name.lower()), github.accounts.get(request.token)
    if account is None:
        return 401, "text/plain", b"", {"WWW-Authenticate": 'Basic realm="GitHub"'}
    if repo is None:
        return 404, "text/plain", b"Repository not found.\n", {}
    writing = "git-receive-pack" in (endpoint, request.query.get("service"))
    if writing and request.token in repo.read_only_for:
        denial = f"Permission to {repo.name}.git denied to {account.login}.\n"
        return 403, "text/plain", denial.encode(), {}
    if endpoint == "git-receive-pack":
        return receive_push(github, repo, request)
    if endpoint == "info/refs":
        with github.lock:
            repo.follow_branches()  # A test may have changed the bare repo directly.
    return run_backend(repo, endpoint, request)


def receive_push(github, repo, request):
    with github.lock:
        before = bare.tips(repo.path)
        reply = run_backend(repo, "git-receive-pack", request)
        moved = dict(bare.tips(repo.path).items() - before.items())
        builds = [(repo, sha) for sha in moved.values()]
        for base in github.repos.values():
            for pull in base.pulls.values():
                if pull.head_repo is repo and pull.state == "open":
                    pull.follow_branches()
                    # A fork's pull request is built by the repo that it is offered to.
                    if base is not repo and pull.head_branch in moved:
                        builds.append((base, pull.head_sha))
    for builder, sha in builds:
        if builder.ci:
            builder.ci(sha)
    return reply


def run_backend(repo, endpoint, request):
    environment = clean_environment(
        GIT_PROJECT_ROOT=str(repo.path.parent),
        GIT_HTTP_EXPORT_ALL="1",
        GIT_PROTOCOL=request.headers.get("Git-Protocol", ""),
        HTTP_CONTENT_ENCODING=request.headers.get("Content-Encoding", ""),
        CONTENT_TYPE=request.headers.get("Content-Type", ""),
        REMOTE_USER="tester",
        REQUEST_METHOD=request.method,
        PATH_INFO=f"/{repo.path.name}/{endpoint}",
        QUERY_STRING=urlencode(request.query),
    )
    backend = subprocess.run(
        ["git", "http-backend"], env=environment, input=request.body, capture_output=True
    )
    head, _, content = backend.stdout.partition(b"\r\n\r\n")
    headers = email.message_from_bytes(head)
    return int(headers.get("Status", "200")[:3]), headers.get("Content-Type", ""), content, {}
