"""The main job, as a person does it in a browser. Only the model is scripted."""

from playwright.sync_api import expect

from tests.support.browser import expect_terminal, terminal_text
from tests.support.model import KEY, Pause, patch, run, say, user_messages
from tests.support.repos import git
from tests.support.server import Server

FIX = """*** Begin Patch
*** Update File: greet.py
@@
-    return "helo"
+    return "hello"
*** End Patch
"""


def test_a_card_goes_from_an_empty_server_to_a_pushed_branch(page, model, source, tmp_path):
    thinking = Pause(patch(FIX))
    model.on("Fix the greeting", run("cat greet.py"), thinking, say("I fixed the **spelling**."))
    model.on("Add a test too", run("echo 'import greet' > test_greet.py"), say("Added a test."))
    model.on("What does greet do", say("It says hello to you."))
    (source / "greet.py").write_text("unsaved work in the user's own checkout\n")

    with Server(tmp_path, OPENAI_BASE_URL=model.settings["OPENAI_BASE_URL"]) as server:
        page.goto(server.link)
        page.get_by_role("link", name="Get started").click()
        page.get_by_label("Key", exact=True).fill(KEY)
        page.get_by_role("button", name="Save key").click()
        expect(page.get_by_text("Sandboxes never see it")).to_be_visible()
        page.get_by_label("GitHub name, git URL, or path").fill(str(source))
        page.get_by_role("button", name="Enable").click()
        page.get_by_label("What should the agent do?").fill("Fix the greeting")
        page.get_by_role("button", name="Start now").click()
        page.wait_for_url("**/app/cards/CY-101")
        expect_terminal(page, '$ cat greet.py\n  def greet():\n      return "helo"')
        assert '"type"' not in terminal_text(page)
        expect(page.get_by_text("Watching · read-only")).to_be_visible()

        thinking.wait()
        page.get_by_label("Message to the agent").fill("Add a test too")
        server.interrupt()
        assert "1 session and the host are still running" in server.output
        expect(page.locator("#offline")).to_be_visible()
        server.start()
        expect(page.get_by_text("Watching · read-only")).to_be_visible()
        thinking.release()

        expect(page.locator("h1")).to_contain_text("Ready for review")
        expect(page.locator("#summary strong")).to_have_text("spelling")
        expect(page.locator("tr.added")).to_have_text('return "hello"')
        assert thinking.arrivals == 1  # Not even the reply that was on its way was lost.

        page.get_by_role("button", name="Send follow-up").click()
        expect(page.locator("#summary")).to_contain_text("Added a test.")
        expect(page.locator(".file .path")).to_have_text(["greet.py", "test_greet.py"])
        conversation = user_messages(model.requests_about("Add a test too")[0])
        assert any("Fix the greeting" in message for message in conversation[:-1])

        page.get_by_role("button", name="Approve and push").click()
        expect(page.locator("#pushed")).to_contain_text("crabfleet/cy-101-fix-the-greeting")
        branch = "crabfleet/cy-101-fix-the-greeting"
        assert '"hello"' in git(source, "show", f"{branch}:greet.py")
        assert (
            git(source, "log", "--format=%s", f"main..{branch}")
            == "Add a test too\nFix the greeting"
        )
        assert git(source, "status", "--short", "--branch") == "## main\n M greet.py"
        assert (source / "greet.py").read_text().startswith("unsaved work")

        page.get_by_role("link", name="New crabbox").click()
        page.get_by_role("button", name="Open crabbox").click()
        page.wait_for_url("**/app/sessions/IS-*")
        expect_terminal(page, "Ask Codex")
        page.keyboard.type("What does greet do", delay=20)
        page.keyboard.press("Shift+Enter")
        page.keyboard.type("in short?", delay=20)
        expect_terminal(page, "in short?")
        page.wait_for_timeout(300)  # Codex takes an Enter right after other keys for a paste.
        page.keyboard.press("Enter")
        expect_terminal(page, "It says hello to you.")
        [request] = model.requests_about("What does greet do")
        assert "What does greet do\\nin short?" in user_messages(request)[-1]

        page.get_by_role("link", name="New crabbox").click()
        page.locator("[name=agent]").select_option("Shell")
        page.get_by_role("button", name="Open crabbox").click()
        expect(page.locator("h1")).to_contain_text("bash in")
        expect_terminal(page, "/workspace $")
        page.keyboard.type("KEPT=yes; echo $((6 * 7))\n")
        expect_terminal(page, "42")
        server.interrupt()
        server.start()
        expect(page.locator("crab-terminal[typing]")).to_be_visible()
        expect_terminal(page, "42")
        page.keyboard.type("echo kept-$KEPT\n")
        expect_terminal(page, "kept-yes")
