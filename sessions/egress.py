"""What the gateway is told about a session: where it may go, and with which secrets."""

from urllib.parse import urlsplit

from django.conf import settings

from admin_policy.encryption import unseal
from admin_policy.git import Remote
from admin_policy.models import Credential, Repo
from admin_policy.repos import github_token
from admin_policy.sandbox_settings import parse_hosts
from sessions import chatgpt, mcp_servers, spending
from sessions.agent_tokens import sandbox_token
from sessions.agents import DEFAULT_AGENT
from sessions.agents.providers import OPENAI, PROVIDERS
from sessions.models import Session
from sessions.wire.orders import Egress, GitAccess, GitHubAccess, ModelAccess, PushAccess
from sessions.wire.places import GATEWAY, PLACEHOLDER


def egress_for(session: Session) -> Egress:
    """Raises Unavailable if a secret cannot be read."""
    repo = session.workspace.repo
    hosts, networks = parse_hosts(repo.hosts)
    token = ""
    if repo.github_name and repo.enabled:
        given = unseal((session.patron or session).sealed_github_token)
        token = given or github_token(repo, session.owner)[0]
    return Egress(
        models=_models(session),
        registry_mirrors=settings.REGISTRY_MIRRORS,
        pause_reason=spending.pause_reason(session),
        agent_token=sandbox_token(session),
        hosts=hosts,
        networks=networks,
        repos={
            address: GitAccess(
                mirror=str(each.pk), remote=each.remote(), usual_branch=each.usual_branch
            )
            for each in _readable(repo)
            for address in _addresses(each)
        },
        push=_push(session, Remote(repo.clone_url, token) if token else repo.remote()),
        github=_github(session, token),
        mcp_servers=mcp_servers.servers_of(session.owner)[1],
    )


def origin_for(repo: Repo) -> str:
    """The repo's address in a sandbox. `gh` knows a repo by it."""
    if repo.github_name:
        return f"https://{_github_host()}/{repo.github_name}.git"
    return f"{GATEWAY}/git/{repo.name}.git"


def git_aliases(repo: Repo) -> dict[str, str]:
    """A submodule names a repo by its real address. A sandbox has no SSH."""
    github = f"https://{_github_host()}/"
    elsewhere = [each for each in _readable(repo) if not (each.github_name or each.is_local)]
    return {
        f"git@{_github_host()}:": github,
        f"ssh://git@{_github_host()}/": github,
        **{each.clone_url.removesuffix(".git"): f"{GATEWAY}/git/{each.name}" for each in elsewhere},
    }


def gh_variables(repo: Repo) -> dict[str, str]:
    tokens = dict.fromkeys(["GH_TOKEN", "GH_ENTERPRISE_TOKEN"], PLACEHOLDER)
    return {"GH_HOST": _github_host(), **tokens} if repo.github_name else {}


def _models(session: Session) -> dict[str, ModelAccess]:
    models = {
        name: ModelAccess(url=getattr(settings, provider.url_variable), key=key)
        for name, provider in PROVIDERS.items()
        if (key := Credential.value_of(Credential.Kind(provider.key_variable), session.owner))
    }
    plan = chatgpt.access_for(session.owner) if session.agent == DEFAULT_AGENT else None
    return models | ({OPENAI.name: plan} if plan else {})


def _readable(repo: Repo) -> list[Repo]:
    return [repo, *repo.readable_repos.filter(enabled=True)]


def _addresses(repo: Repo) -> list[str]:
    on_github = [f"{_github_host()}/{repo.github_name}"] if repo.github_name else []
    return [f"/git/{repo.name}", *on_github]


def _push(session: Session, remote: Remote) -> PushAccess:
    workspace, refusal = session.workspace, ""
    if (session.patron or session).workspace.start_ref:
        refusal = "work on a pull request is pushed to it when its card is delivered"
    if not (workspace.repo.enabled and session.owner.is_maintainer):
        refusal = "the repo is disabled, or the session's owner is no longer a maintainer"
    return PushAccess(
        remote=remote,
        only_branch="" if _is_for_a_person(session) else workspace.branch,
        last_pushed=workspace.pushed_commit,
        refusal=refusal,
    )


def _github(session: Session, token: str) -> GitHubAccess | None:
    if not (name := session.workspace.repo.github_name):
        return None
    host = _github_host()
    has_api_host = host == "github.com" or host.endswith(".ghe.com")
    return GitHubAccess(
        api_address=f"api.{host}" if has_api_host else f"{host}/api",
        api_url=settings.GITHUB_API_URL,
        repo=name,
        token=token,
        may_write=_is_for_a_person(session) and session.owner.is_maintainer,
    )


def _is_for_a_person(session: Session) -> bool:
    """A child of a card's run has no more rights than the run."""
    return bool((session.patron or session).command)


def _github_host() -> str:
    """`gh` insists on HTTPS and the usual port, so any other GitHub goes by the usual name."""
    site = urlsplit(settings.GITHUB_SERVER_URL)
    return site.netloc if site.scheme == "https" and not site.port else "github.com"
