"""Cards that run, through the API."""

import json

import pytest

from tests.support.model import KEY, Refuse, run, say, user_messages
from tests.support.repos import branches, commit, git, make_repo
from tests.support.server import paths


def test_success_no_change_and_failure_are_told_apart(server, repo, model):
    changed = server.start_card(repo, model.script(run("echo x > new.txt"), say("Made it.")))
    unchanged = server.start_card(repo, model.script(say("I cannot help with that.")))
    failed = server.start_card(
        repo, model.script(run("echo x > half.txt"), Refuse(400, "Not allowed."))
    )

    def verdict(key):
        card = server.settled(key)
        fields = [card["run"][name] for name in ("status", "outcome", "summary", "error")]
        return card["lane"], *fields, paths(card)

    assert verdict(changed) == ("Human Review", "review", "changed", "Made it.", None, ["new.txt"])
    assert verdict(unchanged) == (
        "Human Review",
        "review",
        "no_change",
        "I cannot help with that.",
        None,
        [],
    )
    assert verdict(failed) == ("Human Review", "failed", "failed", "", "Not allowed.", ["half.txt"])
    assert server.keepers() == []


@pytest.mark.parametrize("status", [401, 402, 403])
def test_a_model_that_refuses_is_quoted_without_the_key(server, repo, model, status):
    prompt = model.script(Refuse(status, f"No quota is left on {KEY}."))

    card = server.settled(server.start_card(repo, prompt))

    assert (
        card["run"]["error"]
        == f"The model provider refused the request ({status}): No quota is left on [key]."
    )
    assert card["prompt"] == prompt


def test_an_unknown_branch_is_named_and_can_be_corrected(server, source, repo, model):
    git(source, "switch", "--quiet", "--create", "release")
    commit(source, {"release.txt": "1\n"})
    key = server.start_card(repo, model.script(run("cp release.txt copy.txt")), branch="relaese")

    assert "no branch “relaese” (it has main, release)" in server.settled(key)["run"]["error"]

    server.call("PATCH", f"/api/cards/{key}", branch="release")
    server.act(key, "retry")
    assert paths(server.settled(key)) == ["copy.txt"]


def test_a_remote_that_has_gone_is_named(server, source, repo):
    source.rename(source.with_name("moved"))

    error = server.settled(server.start_card(repo, "Anything"))["run"]["error"]

    assert str(source) in error
    assert "No such file or directory" in error


def test_each_card_starts_from_the_default_branch_at_its_tip(server, model, github, tmp_path):
    source = make_repo(tmp_path / "project", branch="develop")
    bare = github.publish("acme/develop-only", source).path
    git(bare, "symbolic-ref", "HEAD", "refs/heads/master")
    server.call("POST", "/api/admin/repos", repo="Acme/Develop-Only")
    server.settled(server.start_card("acme/develop-only", model.script(say("Warm the mirror."))))
    tip = commit(source, {"later.txt": "new\n"})
    git(source, "push", "--quiet", bare, "develop")

    card = server.settled(server.start_card("acme/develop-only", model.script(run("rm later.txt"))))
    server.act(card["id"], "approve")

    assert card["changes"]["files"] == [
        {"path": "later.txt", "status": "deleted", "additions": 0, "deletions": 1}
    ]
    assert git(bare, "rev-parse", f"{card['run']['branch']}^") == tip
    assert server.session(card["run"]["sessionId"])["branch"] == "develop"


def test_ssh_remotes_use_the_server_users_own_set_up(server, source, model):
    ssh = server.home / "stand-in-ssh"
    ssh.write_text('#!/bin/sh\nfor last; do :; done\nexec sh -c "$last"\n')
    ssh.chmod(0o755)
    (server.home / ".gitconfig").write_text(
        f"[core]\nsshCommand = {ssh}\n[ssh]\nvariant = simple\n"
    )
    server.call(
        "POST", "/api/admin/repos", repo="team/over-ssh", cloneUrl=f"git@git.example.test:{source}"
    )

    card = server.settled(server.start_card("team/over-ssh", model.script(run("touch made"))))
    server.act(card["id"], "approve")

    assert card["run"]["branch"] in branches(source)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("echo a > a; git add a; git commit -qm Mine; echo b > b", ["a", "b"]),
        ("git switch -qc elsewhere; echo a > a", ["a"]),
        ("git switch -q --detach; echo a > a; touch .git/index.lock", ["a"]),
        ("mv .git /tmp; echo a > a", ["a"]),
        (
            "git init -q app; git init -q app/inner; touch app/a app/inner/b",
            ["app/a", "app/inner/b"],
        ),
        ("echo a > a; git add a; git commit -qm Mine; git switch -q main; echo b > b", ["a", "b"]),
        ("git init -q x; cd x; touch a; git add a; git commit -qm A; cd ..; git add x", ["x/a"]),
        ("mkdir shut; echo a > shut/a; echo b > b; chmod 000 b shut", ["b", "shut/a"]),
        ("echo built > .gitignore; touch built", [".gitignore"]),
        (
            "touch a; mkdir -p .git/hooks; cd .git/hooks; ln -s /bin/false pre-commit",
            ["a"],
        ),
        ("setsid sh -c 'while :; do date > a; done' >/dev/null 2>&1 & sleep 0.3", ["a"]),
    ],
)
def test_work_is_committed_however_the_agent_leaves_it(
    server, source, repo, model, command, expected
):
    card = server.settled(server.start_card(repo, model.script(run(command))))
    server.act(card["id"], "approve")

    assert git(source, "diff", "--name-only", "main", card["run"]["branch"]).split() == expected
    assert paths(card) == expected


def test_work_that_is_not_in_the_changes_is_kept_and_named(server, source, repo, model):
    git(source, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},lib")
    (source / "lib").mkdir()
    commit(source, {".gitmodules": '[submodule "lib"]\npath = lib\nurl = ../lib\n'})
    command = """
        touch first; git add first; git commit -qm First
        git switch -qc other main; touch second; git add second; git commit -qm Second
        git switch -qd; git commit -qm Tagged --allow-empty; git tag kept; git switch -q other
        git worktree add -q ~/side -b side; touch ~/side/unsaved
        touch stashed; git stash -qu; touch lib/inside
    """

    card = server.settled(server.start_card(repo, model.script(run(command))))

    assert paths(card) == ["second"]
    left = ["the branch replaced-", "a git stash", "files in the submodule lib", "the tag kept"]
    for words in [*left, "the worktree /home/crab/side"]:
        assert words in card["changes"]["note"]
        assert words in server.api.get(f"/app/cards/{card['id']}").text
    saved = [
        git(each, "log", "--all", "--name-only", "--format=")
        for each in server.data.glob("workspaces/*/saved.git")
    ]
    assert any({"first", "stashed"} <= set(files.split()) for files in saved)


def test_an_unfinished_rebase_loses_no_commit(server, repo, model):
    command = """
        git switch -qc theirs; echo theirs > README.md; git commit -qam Theirs; git switch -q -
        echo mine > README.md; git commit -qam Mine
        touch later; git add later; git commit -qm Later
        git rebase theirs
    """

    changes = server.settled(server.start_card(repo, model.script(run(command))))["changes"]

    assert [file["path"] for file in changes["files"]] == ["README.md", "later"]
    assert "<<<<" not in changes["patch"]
    assert "unfinished-rebase" in changes["note"]


def test_an_untouched_file_with_the_wrong_line_ends_is_no_change(server, source, repo, model):
    commit(source, {"run.bat": "one\r\ntwo\r\n"})
    (source / ".gitattributes").write_text("*.bat text eol=crlf\n")
    git(source, "add", ".gitattributes")
    git(source, "commit", "--quiet", "--message", "Attributes")

    card = server.settled(server.start_card(repo, model.script(run("touch run.bat"))))

    assert card["run"]["outcome"] == "no_change"


def test_a_sha256_repo_whose_default_branch_was_renamed_works(server, model, tmp_path):
    git(tmp_path, "init", "--quiet", "--object-format=sha256", "--initial-branch=master", "wide")
    commit(tmp_path / "wide", {"old": ""})
    repo = server.enable(tmp_path / "wide")
    git(tmp_path / "wide", "branch", "--move", "trunk")

    card = server.settled(server.start_card(repo, model.script(run("touch new"))))
    server.act(card["id"], "approve")

    assert git(tmp_path / "wide", "diff", "--name-only", "trunk", card["run"]["branch"]) == "new"


def test_a_passing_rate_limit_is_waited_out(server, repo, model):
    limited = Refuse(429, "Rate limit reached. Try again in 1s.", then=say("Got through."))

    assert (
        server.settled(server.start_card(repo, model.script(limited)))["run"]["summary"]
        == "Got through."
    )


def test_a_follow_up_that_failed_is_sent_again_by_continuing(server, repo, model):
    key = server.settled(server.start_card(repo, model.script(run("touch one"))))["id"]
    server.act(
        key, "follow_up", message=model.script(Refuse(400, "Not now.", then=run("touch two")))
    )
    assert server.settled(key)["run"]["status"] == "failed"

    server.act(key, "follow_up")

    assert paths(server.settled(key)) == ["one", "two"]


@pytest.mark.parametrize("taken", ["{branch}", "crabfleet"])
def test_a_first_push_finds_a_free_name_and_later_ones_keep_it(server, source, repo, model, taken):
    card = server.settled(server.start_card(repo, model.script(run("touch one"))))
    taken = taken.format(branch=card["run"]["branch"])
    git(source, "branch", taken)

    branch = server.act(card["id"], "approve")["run"]["branch"]
    assert git(source, "diff", "--name-only", "main", branch) == "one"
    server.act(card["id"], "follow_up", message=model.script(run("git rm -q one")))
    assert server.settled(card["id"])["changes"]["note"] == ""
    server.act(card["id"], "approve")

    assert git(source, "diff", "main", branch) == ""  # Undoing pushed work is pushed too.
    assert (len(branches(source)), git(source, "rev-parse", taken)) == (
        3,
        git(source, "rev-parse", "main"),
    )


def test_a_crabboxs_commits_are_found_on_the_branch_it_left(server, source, repo):
    with server.shell(repo) as shell:
        shell.type(
            "git switch -qc idea; touch a; git add a; git commit -qm A; git switch -q main; exit\r"
        )
        server.ended(shell.session)

    server.act_on_session(shell.session, "push")

    assert git(source, "diff", "--name-only", "main", f"crabfleet/{shell.session.lower()}") == "a"


def test_a_shallow_repo_works(server, source, model, tmp_path):
    commit(source, {"second.txt": "2\n"})
    git(tmp_path, "clone", "--quiet", "--depth=1", f"file://{source}", "shallow")

    card = server.settled(
        server.start_card(server.enable(tmp_path / "shallow"), model.script(run("touch a")))
    )
    server.act(card["id"], "approve")

    assert git(tmp_path / "shallow", "diff", "--name-only", "main", card["run"]["branch"]) == "a"


@pytest.mark.slow
def test_a_huge_change_has_true_totals_and_loads_on_demand(server, repo, model):
    command = (
        "mkdir many; for n in $(seq 3000); do echo $n > many/$n; done; seq 2700000 > big.lock;"
        "seq 15000 | sed 's/$/ is a line of middling length/' > middling.txt;"
        "git mv greet.py 'héllo \"you\".py'"
    )
    card = server.settled(server.start_card(repo, model.script(run(command))))
    diff = f"/app/sessions/{card['run']['sessionId']}/diff"

    assert card["changes"]["totals"] == {"files": 3003, "additions": 2_718_000, "deletions": 0}
    assert card["changes"]["truncated"]
    assert {
        "path": 'héllo "you".py',
        "oldPath": "greet.py",
        "status": "renamed",
        "additions": 0,
        "deletions": 0,
    } in card["changes"]["files"]
    first_page = server.api.get(f"{diff}/from/0").text
    assert "2,803 files left" in first_page
    assert "Renamed, with no other change" in first_page
    assert "Show its next lines" in server.api.get(f"{diff}/file/0").text
    middling = f"{diff}/file/{paths(card).index('middling.txt')}"
    assert "15000 is a line" in server.api.get(f"{middling}?line=14000").text


def test_a_prompt_of_a_megabyte_reaches_the_model_whole(server, repo, model):
    words = model.script(say("Read it."))
    prompt = f"{words}\n" + "é$(x) `y`\n" * 90_000 + "the end"

    assert server.settled(server.start_card(repo, prompt))["run"]["summary"] == "Read it."
    assert json.dumps(prompt) in user_messages(model.requests_about(words)[0])[-1]
