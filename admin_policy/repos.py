"""Enabling, finding and disabling repos."""

import re
import time
from pathlib import Path

from django.core.exceptions import ValidationError
from django.db import transaction

from admin_policy import feed
from admin_policy.addresses import REPO_NAME, normalise_name, parse_address
from admin_policy.audit import record_audit
from admin_policy.encryption import seal, unseal
from admin_policy.errors import BadInput, Conflict, Forbidden, NotFound
from admin_policy.git import GitError
from admin_policy.inputs import clean_line
from admin_policy.models import Credential, Repo, Role, User
from admin_policy.sandbox_settings import parse_image

MAX_NAME = 2000
MAX_TOKEN = 4000


def access_repo(name: str | None) -> Repo:
    wanted = normalise_name(clean_line(name, "repo", MAX_NAME, required=True))
    repo = Repo.objects.filter(name=wanted).first()
    if repo is None:
        raise Forbidden(f"repo blocked by allowlist: {wanted}")
    require_enabled(repo)
    return repo


def preferred_repo() -> str | None:
    return Repo.objects.offered().values_list("name", flat=True).first()


def repo_at(addresses: list[str]) -> Repo | None:
    """The enabled repo that a checkout is, or was cloned from, given its path and its remotes."""
    offered = list(Repo.objects.offered())
    for address in addresses:
        if repo := next(
            (each for each in offered if _place(each.clone_url) == _place(address)), None
        ):
            return repo
    return None


def _place(address: str) -> str:
    """The same for all the ways to write one repo's address."""
    if address.startswith("/"):
        return address.rstrip("/")
    without_login = re.sub(r"^(\w+://)?([^/@]*@)?", "", address.lower())
    return re.sub(r":(\d+/)?", "/", without_login, count=1).rstrip("/").removesuffix(".git")


def require_enabled(repo: Repo) -> None:
    if not repo.enabled:
        raise Forbidden(f"repo blocked by allowlist: {repo}")


def github_token(repo: Repo, user: User) -> tuple[str, str]:
    """The token to call GitHub with on a person's behalf, and whose it is."""
    if not repo.github_name:
        return "", ""
    if user.sealed_github_token:
        return unseal(user.sealed_github_token), f"{user}'s"
    own = unseal(repo.sealed_token).rpartition(":")[2]
    return own or Credential.value_of(Credential.Kind.GITHUB), "the server's"


def draft_repo(source: str, *, clone_url: str = "", token: str = "") -> Repo:
    """The repo that this input describes, not yet saved. It has been read successfully.

    `source` is a name, URL or path. Given a `clone_url`, it is only the name, and may be empty.
    """
    source, clone_url = source.strip(), clone_url.strip()
    if not source and not clone_url:
        raise BadInput("repo is required")
    address = parse_address(clone_url or source)
    name = normalise_name(source) if source and clone_url else address.name
    if not REPO_NAME.fullmatch(name):
        raise BadInput("repo must be owner/name, of letters, digits, dots, dashes and underscores")

    repo = Repo.objects.filter(name=name).first() or Repo(name=name, clone_url=address.url)
    only_named = not clone_url and normalise_name(source) == name
    if not only_named and normalise_name(repo.clone_url) != normalise_name(address.url):
        if not (source and clone_url):
            raise Conflict(
                f"{name} already stands for {repo.clone_url}; give this one another name"
            )
        # The old address's token must not be sent to the new one.
        repo.clone_url, repo.sealed_token, repo.default_branch = address.url, "", ""
    repo.enabled = True
    set_token(repo, token or address.login)
    check_readable(repo)
    return repo


def set_token(repo: Repo, token: str) -> None:
    if token := clean_line(token, "token", MAX_TOKEN):
        repo.sealed_token = seal(token)


def set_image(repo: Repo, text: str, *, pull_again: bool = False) -> None:
    """Repos that name one image have one revision of it, so that a machine keeps one copy."""
    try:
        repo.image = parse_image(text)
    except ValidationError as error:
        raise BadInput(error.message) from error
    in_use = Repo.objects.filter(image=repo.image).values_list("image_revision", flat=True).first()
    revision = in_use if in_use and not pull_again else time.time_ns()
    repo.image_revision = revision if repo.image else 0


def check_readable(repo: Repo, chosen_branch: str = "") -> None:
    """Also settles the default branch."""
    try:
        branches = repo.remote().branches()
        if repo.is_local and _is_partial_clone(Path(repo.clone_url)):
            raise GitError("it is a partial clone, which lacks files; enable its remote instead")
        local_choice = (chosen_branch, repo.default_branch) if repo.is_local else ()
        repo.default_branch = branches.choose(*local_choice)
    except GitError as error:
        raise BadInput(f"cannot use {repo.clone_url}: {error}") from error


def _is_partial_clone(path: Path) -> bool:
    return any([*path.glob("objects/pack/*.promisor"), *path.glob(".git/objects/pack/*.promisor")])


@transaction.atomic
def save_repo(repo: Repo, *, actor: User) -> None:
    actor.require_role(Role.OWNER)
    before = Repo.objects.filter(name=repo.name).first() or Repo()
    repo.pk = repo.pk or before.pk
    repo.save()
    if (repo.image, repo.image_revision) != (before.image, before.image_revision):
        Repo.objects.filter(image=repo.image).update(image_revision=repo.image_revision)
        record_audit("repo.image_chosen", actor=actor, target=repo, detail=repo.image or "none")
    action = "repo.enabled" if repo.enabled else "repo.disabled"
    record_audit(action, actor=actor, target=repo, detail=repo.clone_url)
    feed.announce(feed.CONFIG)


def enable_repo(
    source: str,
    *,
    actor: User,
    clone_url: str = "",
    token: str = "",
    image: str | None = None,
    pull_again: bool = False,
) -> Repo:
    """With no `image`, a repo keeps the one that it has."""
    actor.require_role(Role.OWNER)
    repo = draft_repo(source, clone_url=clone_url, token=token)
    set_image(repo, repo.image if image is None else image, pull_again=pull_again)
    save_repo(repo, actor=actor)
    return repo


def disable_repo(name: str, *, actor: User) -> None:
    actor.require_role(Role.OWNER)
    repo = Repo.objects.filter(name=normalise_name(name)).first()
    if repo is None:
        raise NotFound("repo not found")
    repo.enabled = False
    save_repo(repo, actor=actor)
