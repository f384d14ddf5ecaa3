import pytest
from playwright.sync_api import expect

from tests.support.model import Pause, run, say
from tests.support.openai_auth import OpenAiAuth
from tests.support.server import Server

pytestmark = pytest.mark.slow


def test_five_sessions_share_one_central_refresh(page, tmp_path, model, source):
    with (
        OpenAiAuth(model.keys) as auth,
        Server(tmp_path, OPENAI_BASE_URL=f"{model.url}/v1", **auth.settings) as server,
    ):
        page.goto(server.link)
        page.wait_for_url("**/app")
        page.goto(f"{server.url}/app/settings/agents")
        page.get_by_role("button", name="Sign in with ChatGPT").click()
        page.get_by_role("link", name="Continue to OpenAI").click()
        expect(page.locator("main")).to_contain_text("on the plan of me@example.test")
        repo, pauses = server.enable(source), [Pause(run("touch a")) for _ in range(5)]
        prompts = [model.script(pause, say("Done.")) for pause in pauses]
        keys = [server.start_card(repo, prompt) for prompt in prompts]
        for pause in pauses:
            pause.wait()

        past = "refresh_at = '2020-01-01 00:00:00', expires_at = '2020-01-01 00:05:00'"
        server.in_database(f"UPDATE fleet_sessions_chatgptplan SET {past}")
        for pause in pauses:
            pause.release()
        cards = [server.settled(key) for key in keys]

        assert [card["run"]["status"] for card in cards] == ["review"] * 5
        assert len(auth.refreshes) == 1
        assert {model.requests_about(prompt)[0]["key"] for prompt in prompts} == {auth.issued[0]}
        assert {model.requests_about(prompt)[-1]["key"] for prompt in prompts} == {auth.issued[1]}
        assert server.files_holding("plan-access-", "plan-refresh-") == []
