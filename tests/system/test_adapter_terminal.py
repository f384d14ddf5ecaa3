"""An adapter's terminal, through a real keeper."""

import pytest

from tests.support.adapter import TOKEN, Adapter
from tests.support.server import Server
from tests.support.terminal import ERROR, EVENT, RESIZE, u32
from tests.support.waiting import until

pytestmark = pytest.mark.slow
SUBSCRIBED = (EVENT, {"type": "subscribed", "canInput": True})


def test_viewers_share_one_socket_that_can_fail_without_ending_the_session(tmp_path, source):
    with Adapter() as adapter, Server(tmp_path, **adapter.settings) as server:
        adapter.first_status = "ready"
        key = server.open_session(server.enable(source), runtime="crabbox", command="bash")
        until(lambda: server.session(key)["status"] == "ready", server.logs)

        with server.terminal(key) as first, server.terminal(key) as second:
            assert first.subscribe() == second.subscribe() == SUBSCRIBED
            (socket,) = adapter.sockets
            assert socket.headers["Authorization"] == f"Bearer {TOKEN}"
            assert socket.headers["X-Crabbox-Session"] == key
            first.type("hello")
            first.send(RESIZE, u32(77, 22))
            assert "welcome" in second.expect("HELLO")
            until(lambda: {"type": "resize", "cols": 77, "rows": 22} in socket.commands, "the size")
            until(
                lambda: sum(each.get("bytes", 0) for each in socket.commands) == socket.sent, "acks"
            )

            socket.send('{"type": "input-accepted"}')
            socket.send('{"type": "notice", "message": "moved to https://secret.test/x"}')
            assert second.reply() == (EVENT, {"type": "notice", "message": "moved to [connection]"})
            socket.close(4001, "lease cbx_lease77 lost")
            closed = {"type": "closed", "code": 4001, "reason": "lease [workspace] lost"}
            assert second.reply() == (EVENT, closed)
            assert server.session(key)["status"] == "detached"

            adapter.terminal_statuses.append(307)
            kind, refusal = second.subscribe()
            assert (kind, len(adapter.sockets)) == (ERROR, 1)
            assert refusal["error"].startswith("terminal unavailable")

        assert server.message(key, "with nobody watching").is_success
        until(lambda: "WITH NOBODY WATCHING" in server.transcript(key), "the answer")
        adapter.workspaces[f"acme-{key.lower()}"] = "stopped"
        server.act_on_session(key, "stop")
        assert server.ended(key)["status"] == "stopped"
        until(lambda: not server.keepers(key), "its keeper to leave")
        until(lambda: "HELLO" in server.transcript(key), "its last screen")
        assert not server.files_holding(TOKEN)
        assert "Traceback" not in server.logs()
