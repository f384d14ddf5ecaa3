"""What a session's sandbox has, and what it lacks."""

from io import BytesIO

from pydantic import ValidationError

from admin_policy.errors import Refusal
from admin_policy.json_api import Shape
from admin_policy.repos import github_token
from sessions import catalogue, errands
from sessions.agents import AGENTS, DEFAULT_AGENT
from sessions.models import Session
from sessions.wire.places import guest_program

SECONDS = 20


class Tool(Shape):
    name: str
    present: bool
    path: str | None
    version: str | None


class Checkout(Shape):
    branch: str
    head: str
    origin: str
    changed_files: int


class Findings(Shape):
    image_version: str
    cwd: str
    checkout: Checkout
    tools: list[Tool]


class GitHubFacts(Shape):
    repo: str | None
    has_token: bool


class CodexFacts(Shape):
    ready: bool
    problem: str | None


class Diagnostics(Findings):
    available: bool = True
    github: GitHubFacts
    codex: CodexFacts
    missing: list[str]


class NoDiagnostics(Shape):
    available: bool = False
    reason: str


def diagnose(session: Session) -> Diagnostics | NoDiagnostics:
    output, repo = BytesIO(), session.workspace.repo
    agents = [DEFAULT_AGENT, *({session.agent} & AGENTS.keys())]
    try:
        argv = guest_program("diagnostics", *agents)
        errands.run(session, argv, output=output, seconds=SECONDS).check("looking")
        findings = Findings.model_validate_json(output.read())
        has_token = bool(github_token(repo, session.owner)[0])
    except Refusal as refusal:
        return NoDiagnostics(reason=str(refusal))
    except ValidationError:
        return NoDiagnostics(reason="the sandbox's answer could not be read")
    problem = catalogue.obstacle_to_running(DEFAULT_AGENT, session.owner)
    return Diagnostics(
        **dict(findings),
        github=GitHubFacts(repo=repo.github_name or None, has_token=has_token),
        codex=CodexFacts(ready=not problem, problem=problem or None),
        missing=[tool.name for tool in findings.tools if not tool.present],
    )
