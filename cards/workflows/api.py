from admin_policy.json_api import Shape, api_router
from admin_policy.repos import access_repo
from admin_policy.signin.requests import SignedInRequest
from cards.workflows.library import templates_for

router = api_router("cards")


class WorkflowOut(Shape):
    name: str
    description: str
    hint: str
    read_only: bool
    problem: str


class WorkflowsOut(Shape):
    workflows: list[WorkflowOut]


@router.get("", response=WorkflowsOut)
def list_workflows(request: SignedInRequest, repo: str = "") -> WorkflowsOut:
    """The built-in ones, and the repo's own if one is named."""
    templates = templates_for(access_repo(repo) if repo else None)
    return WorkflowsOut(
        workflows=[WorkflowOut(**vars(templates[name])) for name in sorted(templates)]
    )
