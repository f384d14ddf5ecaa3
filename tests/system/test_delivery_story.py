"""From an issue to a merged pull request, in a browser."""

from playwright.sync_api import expect

from tests.support.model import run, say, user_messages
from tests.support.repos import commit, git

WORKFLOW = "---\nmerge:\n  default_policy: fix_until_green_and_merge\n---\nKeep changes small.\n"
FAILURE = "AssertionError: 'hello' != 'Hello'"


def test_an_issue_is_merged_after_one_red_round(page, server, github, source, model):
    commit(source, {"CRABBOX.md": WORKFLOW})
    hub = github.publish("acme/greeter", source)
    server.call("POST", "/api/admin/repos", repo=hub.name)
    remark = model.script(run("sed -i s/helo/hello/ greet.py"), say("Fixed the typo."))
    issue = hub.add_issue("The greeting is misspelt", "It says helo.", comments=[("ann", remark)])
    model.on(FAILURE, run("sed -i s/hello/Hello/ greet.py"), say("Capitalised it."))
    built = []

    def build(sha):
        green = "Hello" in git(hub.path, "show", f"{sha}:greet.py")
        built.append((sha, green))
        hub.set_check(sha, "tests", "success" if green else "failure", "" if green else FAILURE)
        hub.set_status(sha, "licence", "success")

    hub.ci = build

    page.goto(server.link)
    page.get_by_role("searchbox").fill(f"{hub.url}/issues/{issue.number}")
    preview = page.locator("#previews")
    expect(preview).to_contain_text("The greeting is misspelt")
    preview.get_by_role("button", name="Start now").click()

    expect(page.locator("#merged")).to_have_text("Merged into main.", timeout=90_000)
    expect(page.locator("#card-facts")).to_contain_text("1 repair")
    expect(page.locator("#card-facts")).to_contain_text("With the server's token")
    expect(page.locator("#checks li")).to_have_text(["tests Passed", "licence Passed"])
    expect(page.get_by_label("Lane")).to_have_value("Done")
    [pull] = hub.pulls.values()
    assert [green for _, green in built] == [False, True]
    assert (pull.merged, pull.head_sha, issue.state) == (True, built[-1][0], "closed")
    assert "Capitalised it." in pull.body
    assert '"Hello"' in git(hub.path, "show", "main:greet.py")
    first_message = user_messages(model.requests_about(remark)[0])[-1]
    assert "Keep changes small." in first_message
    assert "It says helo." in first_message
