"""An empty repo in the data directory, for a Forge to build in."""

import secrets
from functools import partial
from pathlib import Path

from django.conf import settings
from django.db import transaction

from admin_policy import feed
from admin_policy.audit import record_audit
from admin_policy.git import git
from admin_policy.models import Repo, User

BRANCH = "main"


def create_repo(*, actor: User) -> Repo:
    """Everyone sees the names of repos, so its name says nothing of the app."""
    name = f"app-{secrets.token_hex(4)}"
    path = settings.DATA_DIR.folder("apps") / f"{name}.git"
    transaction.on_commit(partial(_initialise, path, actor))
    repo = Repo.objects.create(name=f"forge/{name}", clone_url=str(path), default_branch=BRANCH)
    record_audit("repo.created", actor=actor, target=repo)
    feed.announce(feed.CONFIG)
    return repo


def _initialise(path: Path, actor: User) -> None:
    git("init", "--quiet", "--bare", "--template=", f"--initial-branch={BRANCH}", str(path))
    author = dict(zip(["user.name", "user.email"], actor.git_author, strict=True))
    tree = git("mktree", repository=path).strip()
    first = git("commit-tree", "--no-gpg-sign", "-m", "Begin", tree, repository=path, config=author)
    git("update-ref", f"refs/heads/{BRANCH}", first.strip(), repository=path)
