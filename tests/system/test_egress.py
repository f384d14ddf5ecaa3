"""The tools of a working day, used from inside a sandbox."""

import json
import os
import shutil
from pathlib import Path

import pytest

from tests.support.github import TOKEN
from tests.support.http import QuietHandler, StandIn
from tests.support.model import run, say
from tests.support.repos import branches, commit, git, make_repo
from tests.support.server import Server
from tests.support.waiting import until

WORK = "echo {0} > {0}.txt && git add -A && git commit -qm {0}"
UV = Path(__file__).parents[2] / ".tools/uv"


class Echo(QuietHandler):
    def do_POST(self):
        seen = {"path": self.path, "body": self.body().decode(), "headers": dict(self.headers)}
        self.answer(200, "application/json", json.dumps(seen).encode())


def test_a_host_is_refused_with_an_explanation_until_an_owner_names_it(server, repo, shell):
    with StandIn(Echo) as service:
        host = f"localhost:{service.server_port}"
        post = f"curl -s --noproxy '' -d hello http://{host}/echo"
        assert "is not one of this repo's hosts" in shell.run(post)[0]

        server.change_repo(repo, hosts=f"HTTP://{host}/ # staging")
        assert "it has a private or local address" in shell.run(post)[0]

        server.change_repo(repo, hosts=f"{host}\r\n127.0.0.0/8")
        assert json.loads(shell.run(post)[0])["body"] == "hello"

    # Tools say little of a refused tunnel, so the terminal says it for them.
    printed = shell.run("curl -s https://blocked.invalid; sleep .3")[0]
    assert "Crabfleet refused https://blocked.invalid" in printed
    until(lambda: len(server.session(shell.session)["refusals"]) == 3, "the refusals")
    assert "https://blocked.invalid" in server.api.get(f"/app/sessions/{shell.session}").text


def test_a_remote_mcp_servers_secret_is_added_outside(server, repo):
    person = server.as_person("mcp-user")
    with StandIn(Echo) as service:
        entry = {"url": f"{service.url}/mcp?key=in-url", "headers": {"X-Key": "mcp-canary"}}
        person.submit(
            "/app/settings/agents", action="add_servers", servers=json.dumps({"docs": entry})
        )
        server.change_repo(repo, hosts="127.0.0.1")
        with person.shell(repo) as shell:
            address = shell.run("grep -o 'http.*/mcp/docs' /etc/codex/config.toml")[0]
            assert server.files_holding("mcp-canary", "in-url") == []
            seen = json.loads(shell.run(f"curl -s -d ping {address}")[0])
    person.stop_everything()

    assert (seen["path"], seen["headers"]["X-Key"]) == ("/mcp?key=in-url", "mcp-canary")


def test_a_repos_variables_reach_its_commands_as_typed(server, repo):
    server.change_repo(repo, variables="# Ours\r\nexport GREETING = 'a $b' # why\r\nEMPTY=\r\n")
    with server.shell(repo) as shell:
        assert shell.run('echo "$GREETING|${EMPTY-unset}"')[0] == "a $b|"


@pytest.mark.slow
def test_a_package_cache_is_one_persons_in_one_repo(server, repo, tmp_path, registry):
    install = "npm install --silent --prefer-offline --no-audit --prefix /tmp/app shellfish | cat"
    with server.shell(repo) as first:
        first.run(install, seconds=120)
    asked = len(registry.requests)

    with server.shell(repo) as second:
        second.run(install, seconds=120)
        assert second.run("ls /tmp/app/node_modules")[0] == "shellfish"
    assert [each for each in registry.requests[asked:] if "shellfish" in each[1]] == []
    colleague = server.as_person("colleague")
    for who, where in [(colleague, repo), (server, server.enable(make_repo(tmp_path / "other")))]:
        with who.shell(where) as shell:
            assert shell.run("ls /cache")[0] == ""
    colleague.stop_everything()


def test_a_crabbox_fetches_and_pushes_branches_but_never_the_default_or_a_tag(source, shell):
    git(source, "branch", "colleagues")
    git(source, "checkout", "--quiet", "--detach")
    git(source, "branch", "--force", "colleagues", commit(source, {"theirs.txt": "x"}))
    git(source, "checkout", "--quiet", "main")
    main = commit(source, {"newer.txt": "x"})

    assert shell.run("git pull -q && ls newer.txt") == ("newer.txt", 0)
    git(source, "tag", "released", main)
    git(source, "update-ref", "refs/pull/2/head", main)
    assert shell.run("git fetch -q --tags && git fetch -q origin pull/2/head && git -P tag") == (
        "released",
        0,
    )
    assert shell.run(f"git switch -qc feature && {WORK.format('a')} && git push -q")[1] == 0
    assert shell.run("git commit -q --amend -m b && git push -q --force")[1] == 0
    assert git(source, "log", "-1", "--format=%s", "feature") == "b"
    ci = f"mkdir -p .github/workflows && cd .github/workflows && {WORK.format('ci')}"
    for command, reason in {
        "git push origin HEAD:main": "cannot push to the default branch",
        "git tag v1 && git push origin v1": "only branches can be pushed",
        "git push --force origin HEAD:colleagues": "would discard commits",
        "git push origin :colleagues": "would discard commits",
        f"({ci}) && git push": "changes CI configuration",
        "git revert --no-edit HEAD && git push": "changes CI configuration",
    }.items():
        printed, status = shell.run(command)
        assert (reason in printed, status) == (True, 1), printed
    assert shell.run("git push -q origin :feature")[1] == 0

    assert (git(source, "rev-parse", "main"), git(source, "tag")) == (main, "released")
    assert branches(source) == ["colleagues", "main"]
    assert git(source, "ls-tree", "--name-only", "colleagues", "theirs.txt") == "theirs.txt"


def test_a_cards_run_pushes_only_its_own_branch_and_is_still_delivered(server, hub, model):
    push = f"{WORK.format('a')}; git push origin HEAD:another 2>&1 | tail -3; git push -q"
    card = server.settled(server.start_card(hub.name, model.script(run(push), say("Pushed."))))
    branch = card["run"]["branch"]

    assert branches(hub.path) == [branch, "main"]
    assert "can push only to its own branch" in server.transcript(card["run"]["sessionId"])
    server.act(card["id"], "approve")
    assert [pull.head_branch for pull in hub.pulls.values()] == [branch]


def test_gh_works_for_the_sessions_repo_alone_and_cannot_merge(server, hub, github, tmp_path):
    secret = github.publish(f"{hub.name}-secret", make_repo(tmp_path / "secret"))
    server.call("POST", "/api/admin/repos", repo=secret.name)
    with server.shell(hub.name) as shell:
        shell.run("export GH_PAGER=cat NO_COLOR=1")
        opened = (
            f"git switch -qc fix && {WORK.format('a')} && git push -q && gh pr create -t Fix -b ."
        )
        assert f"/{hub.name}/pull/1" in shell.run(f"{opened} | cat")[0]
        assert "Fix" in shell.run("gh pr list | cat")[0]
        assert "Fix" in shell.run("gh api repos/{owner}/{repo}/pulls/1 -q .title | cat")[0]

        before = len(github.requests)
        onward = "{viewer{repositories(first:9){nodes{name}}}}"
        for command in (
            "gh api -X PUT repos/{owner}/{repo}/pulls/1/merge",
            "gh api -X PATCH repos/{owner}/{repo} -f private=false",
            "gh api repos/{owner}/{repo}/hooks",
            f"gh api repos/{secret.name}/issues",
            f"gh pr list -R {secret.name}",
            f"gh api graphql -f query='{onward}'",
        ):
            assert "Crabfleet refused a call to GitHub" in shell.run(f"{command} | cat")[0], command
        assert shell.run(f"git clone -q https://github.com/{secret.name} /tmp/stolen")[1] == 128
        asked = [path for _, path, _ in github.requests[before:]]  # Other tests' cards are polled.
        assert [path for path in asked if hub.name in path or not path.startswith("/repos/")] == []
        assert "mergePullRequest is not among" in shell.run("gh pr merge 1 --squash | cat")[0]
        assert TOKEN not in shell.run("env; gh auth token; git config --list | cat")[0]

    assert hub.pulls[1].state == "open"


@pytest.mark.slow
def test_a_private_submodule_comes_once_an_owner_allows_it(server, source, repo, tmp_path, model):
    library = make_repo(source.with_name(f"{source.name}-lib"), {"lib.txt": "shared\n"})
    git(source, "-c", "protocol.file.allow=always", "submodule", "add", f"../{library.name}", "lib")
    git(source, "commit", "--quiet", "--message", "Add the library")
    readable = server.repo_id(server.enable(library))
    refused = server.settled(server.start_card(repo, model.script(say("Went on without it."))))
    assert refused["run"]["summary"] == "Went on without it."
    assert "cannot read that repo" in server.session(refused["run"]["sessionId"])["refusals"][0]

    server.change_repo(repo, readable_repos=readable)
    card = server.settled(server.start_card(repo, model.script(run("cp lib/lib.txt copy.txt"))))

    assert "+shared" in card["changes"]["patch"]
    assert "submodule" not in server.api.get(f"/app/cards/{card['id']}").text


@pytest.mark.slow
def test_large_files_come_down_and_go_back_up(server, source, model):
    git(source, "lfs", "install", "--local")
    git(source, "lfs", "track", "*.bin")
    commit(source, {"old.bin": "old and large"})
    repo = server.enable(source)

    def stored(branch, name):
        oid = git(source, "show", f"{branch}:{name}").partition("sha256:")[2][:64]
        return (source / ".git/lfs/objects" / oid[:2] / oid[2:4] / oid).read_text()

    with server.shell(repo) as shell:
        assert shell.run("cat old.bin; git status --short")[0] == "old and large"
        push = (
            "git switch -qc art && echo pushed > a.bin && git add . && git commit -qm a && git push"
        )
        printed, status = shell.run(push)
        assert status == 0, printed
    card = server.settled(server.start_card(repo, model.script(run("echo saved > b.bin"))))
    server.act(card["id"], "approve")

    assert stored("art", "a.bin") == "pushed\n"
    assert stored(card["run"]["branch"], "b.bin") == "saved\n"


@pytest.mark.slow
def test_a_toolchain_in_the_servers_home_is_offered_and_then_mounted(tmp_path, source, registry):
    versions = tmp_path / "home/.nvm/versions/node/v99.0.0/bin"
    versions.mkdir(parents=True)
    (versions / "node").write_text("#!/bin/sh\necho v99\n")
    (versions / "node").chmod(0o755)
    (tmp_path / "home/.nvm/token").touch()
    (tmp_path / "home/bin").mkdir()
    shutil.copy(UV, tmp_path / "home/bin/uv")
    path = f"{tmp_path}/home/bin:{os.environ['PATH']}"
    with Server(tmp_path, PATH=path, **registry.settings) as server:
        page = "/admin/fleet_sessions/toolchain/"
        assert str(versions.parent) in server.api.get(page).text
        rows = {"form-TOTAL_FORMS": 2, "form-INITIAL_FORMS": 2, "_save": "Save"}
        for number in range(2):
            rows |= {f"form-{number}-id": number + 1, f"form-{number}-mounted": "on"}
        assert server.submit(page, **rows).status_code == 302

        with server.shell(server.enable(source)) as shell:
            assert shell.run("node")[0] == "v99"
            assert shell.run(f"touch {versions}/x || ls {tmp_path}/home/.nvm/token")[1] == 2
            use = "uv run -q --with shellfish python -c 'from shellfish import *; print(KIND)'"
            assert shell.run(use)[0].endswith("from pip")
