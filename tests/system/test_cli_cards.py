"""Choosing between attempts, and naming things as people do."""

import pytest

from tests.support.cli import crabfleet
from tests.support.model import run, say


@pytest.mark.slow
def test_an_attempt_is_read_before_it_is_picked(server, repo, model, tmp_path):
    cli = crabfleet(tmp_path / "home", CRABFLEET_DATA_DIR=str(server.data))
    work = "git branch --show-current > branch; mkdir __pycache__; touch __pycache__/a.pyc"
    prompt = model.script(run(work), say("Noted."))
    options = ["--mode=best-of-n", "--attempts=2", "--repo", repo.partition("/")[2]]
    number = cli.facts("card", "new", *options, "--wait", prompt)["card"].removeprefix("CY-")

    assert "--attempt N" in cli.run("card", "diff", number).stderr
    first, second = (cli("card", "diff", number, "--attempt", each) for each in "12")
    assert first != second
    assert "__pycache__" not in first
    assert cli.refusal("card", "diff", number, "--attempt=3")[0] == 4
    assert "pick an attempt first" in cli.refusal("card", "approve", number)[1]

    cli("card", "act", number, "pick", "2", "--wait")
    assert cli("card", "diff", number) == second
    assert cli.facts("card", "approve", number, "--wait")["delivery"] == f"pushed to {repo}"


@pytest.mark.slow
def test_a_long_list_says_that_it_is_cut(server, repo, tmp_path):
    cli = crabfleet(tmp_path / "home", CRABFLEET_DATA_DIR=str(server.data))
    oldest, *_ = [
        server.call("POST", "/api/cards", repo=repo, prompt="Chore")["card"]["id"]
        for _ in range(101)
    ]
    server.act(oldest, "move", lane="Done")

    cut = cli.run("card", "list", repo)
    assert (len(cut.stdout.splitlines()), "--all" in cut.stderr) == (100, True)
    assert len(cli("card", "list", repo, "--all").splitlines()) == 101
    assert cli("card", "list", repo, "--lane=done").split()[0] == oldest
    server.act(oldest, "archive")
    assert cli.json("card", "list", repo)["more"] is False
