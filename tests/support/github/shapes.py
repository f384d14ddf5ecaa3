"""The fields of GitHub's JSON that carry meaning. The description supplies the rest."""

import zlib

from tests.support.github.issues import Pull


def user(github, login):
    known = (account.id for account in list(github.accounts.values()) if account.login == login)
    kind = "Bot" if login.endswith("[bot]") else "User"
    return {"login": login, "id": next(known, zlib.crc32(login.encode())), "type": kind}


def repository(repo):
    return {
        "id": repo.id,
        "name": repo.name.partition("/")[2],
        "full_name": repo.name,
        "owner": user(repo.github, repo.owner),
        "private": True,
        "url": repo.api_url,
        "html_url": repo.url,
        "clone_url": f"{repo.url}.git",
        "default_branch": repo.default_branch,
    }


def issue_or_pull(item):
    page = "pull" if isinstance(item, Pull) else "issues"
    return {
        "id": item.id,
        "number": item.number,
        "title": item.title,
        "body": item.body or None,
        "state": item.state,
        "user": user(item.repo.github, item.author),
        "author_association": "MEMBER",
        "labels": [{"name": label} for label in item.labels],
        "html_url": f"{item.repo.url}/{page}/{item.number}",
        "created_at": item.created_at,
        "updated_at": item.closed_at or item.created_at,
        "closed_at": item.closed_at,
    }


def issue(item):
    shape = issue_or_pull(item) | {
        "url": f"{item.repo.api_url}/issues/{item.number}",
        "repository_url": item.repo.api_url,
        "comments_url": f"{item.repo.api_url}/issues/{item.number}/comments",
        "comments": len(item.comments),
    }
    if isinstance(item, Pull):
        summary = pull_summary(item)
        shape["pull_request"] = {name: summary[name] for name in ("url", "html_url", "merged_at")}
    return shape


def branch(repo, name, sha):
    return {
        "label": f"{repo.owner}:{name}",
        "ref": name,
        "sha": sha,
        "repo": repository(repo),
        "user": user(repo.github, repo.owner),
    }


def pull_summary(item):
    return issue_or_pull(item) | {
        "url": f"{item.repo.api_url}/pulls/{item.number}",
        "draft": item.draft,
        "head": branch(item.head_repo, item.head_branch, item.head_sha),
        "base": branch(item.repo, item.base_branch, item.base_sha),
        "merged_at": item.closed_at if item.merged else None,
        "merge_commit_sha": item.merge_sha,
    }


def pull(item):
    state = item.mergeable_state()
    return pull_summary(item) | {
        "merged": item.merged,
        "mergeable": None if state == "unknown" else state != "dirty",
        "mergeable_state": state,
        "maintainer_can_modify": item.maintainer_can_modify,
        "comments": len(item.comments),
        "review_comments": len(item.line_comments),
    }


def remark(github, item):
    return {
        "id": item.id,
        "user": user(github, item.login),
        "body": item.body,
        "author_association": item.association,
    }


def comment(github, item):
    return remark(github, item) | {"created_at": item.created_at, "updated_at": item.created_at}


def review(github, item):
    verdict = {"state": item.state, "commit_id": item.commit, "submitted_at": item.created_at}
    return remark(github, item) | verdict


def line_comment(github, item):
    return comment(github, item) | {
        "path": item.path,
        "line": item.line,
        "original_line": item.line,
        "side": "RIGHT",
        "commit_id": item.commit,
        "original_commit_id": item.commit,
    }


def check_run(repo, check):
    page = f"{repo.url}/actions/runs/{check.id}/job/{check.id}"
    return {
        "id": check.id,
        "name": check.name,
        "head_sha": check.sha,
        "status": "completed" if check.conclusion else "in_progress",
        "conclusion": check.conclusion,
        "started_at": check.created_at,
        "completed_at": check.created_at if check.conclusion else None,
        "html_url": page,
        "details_url": page,
        "app": {"slug": "github-actions", "name": "GitHub Actions"},
    }


def status(item):
    return {
        "id": item.id,
        "context": item.context,
        "state": item.state,
        "description": item.description or None,
        "created_at": item.created_at,
        "updated_at": item.created_at,
    }
