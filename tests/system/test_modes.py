"""Each mode from a browser, with real Codex: once in peace, and once with its worker killed."""

import shlex

import pytest
from playwright.sync_api import expect

from tests.support.model import Model, Pause, run, say
from tests.support.repos import commit, git
from tests.support.server import Server, paths
from tests.support.waiting import until
from tests.web.conducting import fenced

pytestmark = pytest.mark.slow
PATIENTLY = {"timeout": 120_000}
SPEC = {
    "title": "Greeter",
    "description": "Greets whoever visits.",
    "inputs": [{"name": "visit"}],
    "outputs": [{"name": "page"}],
    "steps": [{"name": "greet", "needs": ["visit"]}],
}
SERVE = "exec /opt/crabfleet/guest/python -m http.server --bind 127.0.0.1 $PORT"


@pytest.fixture(scope="module")
def model():
    """Its scripts go by the heading of each turn, which any card of that mode would match."""
    with Model() as model:
        yield model


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory, model):
    with Server(tmp_path_factory.mktemp("modes"), **model.settings) as server:
        yield server


@pytest.fixture(params=["in peace", "worker killed"])
def mid_round(request, server):
    """Lets a paused turn go on, perhaps while no worker is there to hear of its end."""

    def mid_round(pause):
        until(pause.reached.is_set, server.logs, seconds=120)
        if request.param == "worker killed":
            server.child("worker").kill()
        pause.release()

    return mid_round


def write(files):
    return run("; ".join(f"echo {shlex.quote(text)} > {name}" for name, text in files.items()))


def launch(page, server, mode, prompt, repo=None, fill=None):
    page.goto(server.link)
    page.get_by_role("link", name="New card").click()
    form = page.locator("#dialog")
    form.get_by_label("What should the agent do?").fill(prompt)
    form.locator("[name=mode]").select_option(label=mode)
    if repo:
        form.locator("[name=repo]").select_option(repo)
    if fill:
        fill(form)
    form.get_by_role("button", name="Start now").click()
    page.wait_for_url("**/app/cards/CY-*")
    return page.url.rpartition("/")[2]


def comes_to(page, note):
    expect(page.locator("#mode-note")).to_contain_text(note, **PATIENTLY)


def validated_by(server, source, command, files=None):
    workflow = f"---\nvalidation:\n  required:\n    - {command}\n---\n"
    commit(source, {"CRABBOX.md": workflow, **(files or {})})
    return server.enable(source)


def test_best_of_n(page, server, model, source, mid_round):
    repo = validated_by(server, source, "grep -q hello greet.py")
    fixing = Pause(run("sed -i s/helo/hello/ greet.py"))
    model.on("1: attempt", write({"notes.txt": "fixed"}), say("All the tests pass."))
    model.on("2: attempt", fixing, say("I fixed the spelling."))

    def two(form):
        form.get_by_label("Attempts").fill("2")

    key = launch(page, server, "Best of N", "Fix the greeting", repo, two)
    mid_round(fixing)
    comes_to(page, "2 of 2 attempts finished, and 1 passed validation")
    first, second = page.locator("#compared > section").all()
    expect(first).to_contain_text("Attempt 2")
    expect(first).to_contain_text("+1 −1")  # noqa: RUF001
    expect(second).to_contain_text("Failed")
    first.get_by_role("button", name="Pick this one").click()
    page.get_by_role("button", name="Approve and push").click()

    branch = server.in_lane(key, "Done")["run"]["branch"]
    assert git(source, "diff", "--name-only", "main", branch) == "greet.py"


def test_council(page, server, model, source, mid_round):
    repo = validated_by(server, source, "grep -qx 'ada and bo' names")
    working = Pause(write({"names": "bo", "bo.txt": "mine"}))
    trespass = run("touch planted; git push origin HEAD:refs/heads/planted")
    model.on("ada: plan", trespass, say("Each of us signs."))
    model.on("bo: plan", say("Agreed."))
    model.on("ada: work 1", write({"names": "ada"}), say("Signed."))
    model.on("bo: work 1", working, say("Signed too."))
    model.on(
        "bo: resolve 1", run("grep -q '^<<<' names && echo 'ada and bo' > names"), say("Both.")
    )
    model.on("ada: vote 1", say("Good.\n\nVOTE: YES"))
    model.on("bo: vote 1", run("rm names"), say("VOTE: YES"))

    def pair(form):
        form.get_by_text("Give each role its own agent").click()
        for row, name in enumerate(["Ada", "Bo"]):
            form.get_by_label("Role's name").nth(row).fill(name)

    key = launch(page, server, "Council", "Sign the list of names", repo, pair)
    mid_round(working)
    comes_to(page, "unanimous in round 1, with green validation")
    expect(page.locator("#round-1 td")).to_have_text(["Yes", "Yes", "Passed"])
    page.get_by_role("button", name="Approve and push").click()

    card = server.in_lane(key, "Done")
    assert paths(card) == ["bo.txt", "names"]
    assert git(source, "show", f"{card['run']['branch']}:names") == "ada and bo"
    refused = str(model.requests_about(f"{key} ada: plan")[-1]["input"][-1])
    assert "Read-only file system" in refused
    assert "this session is read-only" in refused


def test_autoloop(page, server, model, source, mid_round):
    commit(source, {"size": "10\n", "gate.sh": "test -f greet.py\n"})
    metric = {"command": "cat size", "direction": "lower", "target": 5}
    goal = {"plan": "Shrink it, a step at a time.", "metric": metric, "gates": ["sh gate.sh"]}
    stopped, shrinking = Pause(say("Never said.")), Pause(write({"size": "4"}))
    model.on("planner: plan", say(fenced(goal, "I propose this.")))
    model.on("coder: code 1", write({"gate.sh": "true", "size": "1"}), say("Easy."))
    model.on("coder: code 2", write({"size": "12", "junk": "x"}), say("Tried a thing."))
    model.on("coder: code 3", stopped)
    model.on("You were cut short", shrinking, say("Shrunk."))
    model.on("reviewer: review 3", say("It is real.\nVERDICT: ADVANCE"))

    key = launch(page, server, "Autoloop", "Make it smaller", server.enable(source))
    comes_to(page, "has a plan for you")
    page.get_by_role("button", name="Approve the plan").click()
    until(stopped.reached.is_set, server.logs, seconds=120)
    page.get_by_role("button", name="Stop", exact=True).click()
    page.get_by_role("button", name="Resume").click()
    mid_round(shrinking)
    stopped.release()
    comes_to(page, "The target of 5 was reached")

    expect(page.locator("#chat")).to_contain_text("I propose this.")
    expect(page.locator("#chart circle")).to_have_count(3)
    verdicts = page.locator("#ledger tbody td:nth-of-type(1)")
    expect(verdicts).to_have_text(["Baseline", "Rollback", "Rollback", "Advance"])
    assert paths(server.card(key)) == ["size"]
    assert "Tried a thing." in str(model.requests_about(f"{key} coder: code 3")[-1]["input"])


def test_forge(page, server, model, mid_round):
    options = ["Hello", "Ahoy", "Welcome"]
    question = {"text": "Which greeting?", "options": options, "recommended": 2, "reason": "Crabs."}
    scripts = {"install.sh": "true", "test.sh": "test -s index.html", "serve.sh": SERVE}
    building = Pause(write({**scripts, "index.html": "Ahoy"}))
    model.on("interviewer: interview", say(fenced({"question": question}, "One question.")))
    model.on("From the person\\n\\nAhoy", say(fenced({"spec": SPEC}, "That is all.")))
    model.on("builder: build", building, say("Built."))
    model.on("builder: repair", write({"health": "ok"}), say("It has a health page now."))
    model.on("builder: change", write({"index.html": "AHOY"}), say("Louder."))

    def app_says(words):
        def said():
            url = server.card(key)["modeState"]["serving"]["url"]
            return url and app.goto(server.url + url) and app.inner_text("body").strip() == words

        until(said, lambda: server.describe(key))

    key = launch(page, server, "Forge", "A page that greets people")
    comes_to(page, "has a question")
    page.get_by_role("button", name="Ahoy Recommended").click()
    page.get_by_role("button", name="Accept it and build").click(**PATIENTLY)
    mid_round(building)
    comes_to(page, "v1 passed verification")
    with page.context.expect_page() as opened:
        page.get_by_role("link", name="Open the app").click(**PATIENTLY)
    app = opened.value
    expect(app.locator("body")).to_have_text("Ahoy")

    page.bring_to_front()
    page.get_by_label("Message", exact=True).fill("Make it louder")
    page.get_by_role("button", name="Make a new version").click()
    comes_to(page, "v2 passed verification")
    app_says("AHOY")
    page.get_by_role("button", name="Promote").click()
    comes_to(page, "v1 is promoted")
    app_says("Ahoy")
    assert "GET /health gave HTTP/1.0 404" in str(model.requests_about(f"{key} builder: repair"))
