"""As much of the GraphQL API as `gh` needs to list, view and open pull requests.

Unlike the REST API, it is checked against no description. A field that it lacks is null.
"""

import json

import graphql

from tests.support.github.api import JSON


def serve_graphql(github, request):
    body = json.loads(request.body)
    definitions = graphql.parse(body["query"]).definitions
    fragments = {
        each.name.value: each for each in definitions if each.kind == "fragment_definition"
    }
    [operation] = [each for each in definitions if each.kind == "operation_definition"]
    by_id = {f"R_{repo.id}": repo for repo in github.repos.values()}

    def select(value, node):
        if isinstance(value, list):
            return [select(item, node) for item in value]
        if value is None or node.selection_set is None:
            return value
        result = {}
        for each in node.selection_set.selections:
            if each.kind != "field":
                result |= select(
                    value, fragments[each.name.value] if "spread" in each.kind else each
                )
                continue
            field = value.get(each.name.value)
            if callable(field):
                given = {
                    argument.name.value: graphql.value_from_ast_untyped(
                        argument.value, body.get("variables")
                    )
                    for argument in each.arguments or ()
                }
                field = field(**given)
            result[(each.alias or each.name).value] = select(field, each)
        return result

    def create_pull(input):
        repo = by_id[input["repositoryId"]]
        pull = repo.add_pull(input["title"], input["headRefName"], base=input["baseRefName"])
        return {"pullRequest": pull_shape(repo, pull)}

    root = {
        "viewer": {"login": github.accounts[request.token].login},
        "repository": lambda owner, name: repo_shape(github.repos[f"{owner}/{name}"]),
        "node": lambda id: repo_shape(by_id[id]) if id in by_id else None,
        "createPullRequest": create_pull,
    }
    return 200, JSON, json.dumps({"data": select(root, operation)}).encode(), {}


def repo_shape(repo):
    pulls = {number: pull_shape(repo, pull) for number, pull in repo.pulls.items()}
    return {
        "id": f"R_{repo.id}",
        "name": repo.name.partition("/")[2],
        "nameWithOwner": repo.name,
        "owner": {"login": repo.owner},
        "viewerPermission": "WRITE",
        "defaultBranchRef": {"name": repo.default_branch},
        "pullRequests": {"nodes": list(pulls.values()), "totalCount": len(pulls)},
        "pullRequest": lambda number: pulls[number],
    }


def pull_shape(repo, pull):
    return {
        "id": f"PR_{pull.number}",
        "number": pull.number,
        "title": pull.title,
        "state": pull.state.upper(),
        "url": f"https://github.com/{repo.name}/pull/{pull.number}",
        "headRefName": pull.head_branch,
        "baseRefName": pull.base_branch,
        "mergeStateStatus": "CLEAN",
    }
