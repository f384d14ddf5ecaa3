"""Several web processes on one port, under many requests at once."""

from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest

from tests.support.model import Pause, say
from tests.support.server import Server

pytestmark = pytest.mark.slow


def test_fifty_starts_at_once_never_pass_the_cap(tmp_path, model, source):
    with Server(tmp_path, CRABFLEET_WEB_PROCESSES="3", **model.settings) as server:
        server.call("PUT", "/api/admin/policy", cap=3)
        card = {"repo": server.enable(source), "prompt": model.script(held := Pause(say("Done.")))}

        def write_and_start(_):
            with httpx.Client(headers=server.api.headers, timeout=90, trust_env=False) as client:
                cards = f"{server.url}/api/cards"
                key = client.post(cards, json=card).raise_for_status().json()["card"]["id"]
                client.post(f"{cards}/{key}/actions", json={"action": "start"}).raise_for_status()

        with ThreadPoolExecutor(50) as people:
            list(people.map(write_and_start, range(50)))

        children = psutil.Process(server.process.pid).children()
        assert sum("crabfleet.webserver" in each.cmdline() for each in children) == 3
        assert server.in_database("SELECT count(*) FROM fleet_sessions_session") == [(3,)]
        queued = "SELECT count(*) FROM cards_run WHERE status = 'queued'"
        assert server.in_database(queued) == [(47,)]
        assert "locked" not in server.logs()
        assert "Traceback" not in server.logs()
    held.release()
