"""Holding a GraphQL request to one repo, although the token can see many.

A field with subfields leads from one object to another. Only listed ones may be followed: those
that stay inside the repo, and those that step outside to a person or another repo, from where
there is no way on.
"""

import re
from dataclasses import dataclass, field
from typing import Any

import graphql
from graphql import FieldNode, FragmentDefinitionNode, OperationDefinitionNode, SelectionSetNode

MAX_TOKENS, MAX_FIELDS, MAX_NODE_IDS, MAX_SEARCH = 10_000, 20_000, 10, 1000
LISTS = {"nodes", "edges", "node", "pageInfo"}
INSIDE = LISTS | {
    *("pullRequest", "pullRequests", "issue", "issues", "issueOrPullRequest", "commentEdge"),
    *("comments", "reviews", "latestReviews", "reviewThreads", "reviewRequests", "files"),
    *("commits", "commit", "mergeCommit", "potentialMergeCommit", "statusCheckRollup", "contexts"),
    *("checkRunCountsByState", "statusContextCountsByState", "checkSuite", "workflowRun"),
    *("workflow", "labels", "milestone", "milestones", "reactionGroups", "autoMergeRequest"),
    *("defaultBranchRef", "baseRef", "ref", "refs", "target", "compare", "releases", "release"),
    *("issueTemplates", "pullRequestTemplates", "issueType", "subIssuesSummary"),
}
OUTSIDE = {
    *("viewer", "owner", "author", "authors", "user", "users", "assignees", "assignedActors"),
    *("requestedReviewer", "mergedBy", "enabledBy", "organization", "parent", "repository"),
    *("headRepository", "headRepositoryOwner", "baseRepository", "defaultBranchRef"),
    *("branchProtectionRule", "closingIssuesReferences", "closedByPullRequestsReferences"),
    *("projectCards", "projectItems", "project", "column", "fieldValueByName"),
    *("subIssues", "blockedBy", "blocking"),
}
# All that may be read of a person, or of something in another repo.
OUTSIDE_FACTS = {
    *("__typename", "id", "databaseId", "login", "name", "nameWithOwner", "slug", "email", "url"),
    *("number", "title", "optionId", "totalCount", "hasNextPage", "endCursor", "isPrivate"),
    *("viewerPermission", "hasIssuesEnabled", "hasWikiEnabled", "description", "sshUrl"),
    *("requiresStrictStatusChecks", "requiredApprovingReviewCount", "state"),
}
SECRETS = {"tempCloneToken"}
# Each with the input that says what it acts on.
MUTATIONS = {
    "createPullRequest": "repositoryId",
    "createIssue": "repositoryId",
    "addComment": "subjectId",
}
PLAIN_INPUTS = {"title", "body", "baseRefName", "headRefName", "draft", "maintainerCanModify"}


class NotAllowed(Exception):
    pass


@dataclass
class Scope:
    writes: bool = False
    node_ids: set[str] = field(default_factory=set)
    """These must turn out to be in the repo."""


def inspect(query: str, variables: dict[str, Any], repo: str) -> Scope:
    try:
        definitions = graphql.parse(query, max_tokens=MAX_TOKENS).definitions
    except graphql.GraphQLError as error:
        raise ValueError from error
    return _Inspection(definitions, variables, repo).scope


def _is_search_within(terms: str, repo: str) -> bool:
    """gh searches to filter a list. Its `repo:` has to stand alone, and hold for every term."""
    bare = re.sub(r'"[^"\\]*"', "phrase", terms[:MAX_SEARCH].lower())
    outermost = re.sub(r"\([^()]*\)", "group", bare)
    return (
        len(terms) <= MAX_SEARCH
        and f"repo:{repo}" in outermost.split(" ")
        and re.findall(r"\b(?:repo|org|user|owner):", bare) == ["repo:"]
        and not re.search(r'[()"\\]|\b(?:or|not)\b', outermost)
        and not re.search(r'["\\]', bare)
    )


class _Inspection:
    def __init__(self, definitions: Any, variables: dict[str, Any], repo: str) -> None:
        self.scope, self._repo, self._visited = Scope(), repo, 0
        fragments = [each for each in definitions if isinstance(each, FragmentDefinitionNode)]
        self._fragments = {each.name.value: each.selection_set for each in fragments}
        operations = [each for each in definitions if isinstance(each, OperationDefinitionNode)]
        if len(operations) != 1 or len(self._fragments) != len(fragments):
            raise ValueError
        defaults = {
            each.variable.name.value: graphql.value_from_ast_untyped(each.default_value)
            for each in operations[0].variable_definitions or ()
            if each.default_value
        }
        self._variables = defaults | variables
        for root in self._fields(operations[0].selection_set):
            self._check_root(root, operations[0].operation.value)
        if len(self.scope.node_ids) > MAX_NODE_IDS:
            raise NotAllowed(f"one request may name at most {MAX_NODE_IDS} objects")

    def _check_root(self, root: FieldNode, operation: str) -> None:
        name = root.name.value
        given = {
            each.name.value: graphql.value_from_ast_untyped(each.value, self._variables)
            for each in root.arguments or ()
        }
        if len(given) != len(root.arguments or ()):
            raise ValueError
        match operation, name, given:
            case "query", "__type" | "__typename", _:
                return
            case "query", "repository", {"owner": str(owner), "name": str(repo)}:
                if f"{owner}/{repo}".lower() != self._repo:
                    raise NotAllowed(f"this session can use only {self._repo}")
            case "query", "node", {"id": str(node_id)}:
                self.scope.node_ids.add(node_id)
            case "query", "search", {"query": str(terms), "type": "ISSUE" | "ISSUE_ADVANCED"}:
                if not _is_search_within(terms, self._repo):
                    raise NotAllowed(f"a search must be held to repo:{self._repo}, with no OR")
            case "query", "viewer", _:
                pass
            case "mutation", _, {"input": dict(inputs)} if name in MUTATIONS:
                if any(inputs[each] for each in inputs.keys() - PLAIN_INPUTS - {MUTATIONS[name]}):
                    raise NotAllowed(f"{name} can be given only a title, a body and branches")
                self.scope.writes = True
                self.scope.node_ids.add(str(inputs[MUTATIONS[name]]))
            case _:
                raise NotAllowed(f"{name} is not among the calls that a sandbox may make")
        self._check_fields(root, inside=name != "viewer")

    def _check_fields(self, parent: FieldNode, *, inside: bool) -> None:
        for child in self._fields(parent.selection_set):
            name = child.name.value
            if child.selection_set is None:
                allowed = name not in SECRETS if inside else name in OUTSIDE_FACTS
            else:
                allowed = name in OUTSIDE or name in (INSIDE if inside else LISTS)
                self._check_fields(child, inside=inside and name in INSIDE)
            looks_up = name in ("repository", "organization", "project") and child.arguments
            if looks_up or not allowed:
                raise NotAllowed(f"a sandbox may not read {parent.name.value}.{name}")

    def _fields(self, selections: SelectionSetNode | None) -> list[FieldNode]:
        fields: list[FieldNode] = []
        for each in selections.selections if selections else ():
            self._visited += 1
            if self._visited > MAX_FIELDS:
                raise NotAllowed("the request is too large")
            if isinstance(each, FieldNode):
                fields.append(each)
            elif isinstance(each, graphql.InlineFragmentNode):
                fields += self._fields(each.selection_set)
            elif isinstance(each, graphql.FragmentSpreadNode):
                fields += self._fields(self._fragments[each.name.value])
        return fields
